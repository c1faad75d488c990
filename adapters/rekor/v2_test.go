package rekor_test

import (
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"

	"github.com/indoubt/indoubt/adapters/rekor"
	"github.com/indoubt/indoubt/adapters/rekor/record"
	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/rekorv2"
	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/port"
)

// tileLog is the read side of a v2 log, at sizes and with faults that the real server
// would take too long to reach. Its tiles come from another library than the product's.
type tileLog struct {
	signer note.Signer
	mu     sync.Mutex
	bodies [][]byte
	stored []tlog.Hash
}

func onTiles(t *testing.T, c rekor.Config) (*rig, *tileLog) {
	seed := []byte(rand.Text() + rand.Text())[:ed25519.SeedSize]
	private, _, _ := note.GenerateKey(bytes.NewReader(seed), rekorv2.Origin)
	log := &tileLog{signer: must(note.NewSigner(private))}
	return newRig(t, must(fault.Serve(log)), rekorv2.TrustedRoot(ed25519.NewKeyFromSeed(seed).Public()), c), log
}

func (l *tileLog) ReadHashes(indexes []int64) ([]tlog.Hash, error) {
	hashes := make([]tlog.Hash, len(indexes))
	for i, index := range indexes {
		hashes[i] = l.stored[index]
	}
	return hashes, nil
}

func (l *tileLog) add(body []byte) (index string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.stored = append(l.stored, must(tlog.StoredHashes(int64(len(l.bodies)), body, l))...)
	l.bodies = append(l.bodies, body)
	return fmt.Sprint(len(l.bodies) - 1)
}

func (l *tileLog) fill(n int) {
	for i := range n {
		l.add(fmt.Appendf(nil, `{"filler":%d}`, i))
	}
}

func (l *tileLog) log(r *rig, envelope []byte) (index string) {
	return l.add(must(record.Propose(2, must(record.ParseEnvelope(envelope)), must(record.ParseVerifiers(r.signer.PEM())))).Body)
}

func (l *tileLog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	size, path := int64(len(l.bodies)), strings.TrimPrefix(r.URL.Path, "/api/v2/")
	if path == "checkpoint" {
		_, _ = w.Write(must(note.Sign(&note.Note{Text: fmt.Sprintf("%s\n%d\n%s\n", rekorv2.Origin, size, must(tlog.TreeHash(size, l)))}, l.signer)))
		return
	}
	tile, err := tlog.ParseTilePath(strings.NewReplacer("tile/entries/", "tile/8/data/", "tile/", "tile/8/").Replace(path))
	if have := size>>(8*max(tile.L, 0)) - tile.N*256; err != nil || int64(tile.W) > have || tile.W < 256 && have >= 256 {
		http.NotFound(w, r) // a partial tile is gone once the full one exists
	} else if tile.L >= 0 {
		_, _ = w.Write(must(tlog.ReadTileData(tile, l)))
	} else {
		zipped := gzip.NewWriter(w)
		for _, body := range l.bodies[tile.N*256:][:tile.W] {
			_, _ = zipped.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(body))), body...))
		}
		zipped.Close()
	}
}

func TestV2ScanResumesWhereItsLimitStoppedIt(t *testing.T) {
	r, log := onTiles(t, rekor.Config{ScanLimit: 1000})
	log.fill(65_000)
	s := r.job()
	log.fill(2500)
	index := log.log(r, s.Payload)
	log.fill(700)
	var v job.Verdict
	var evidence []job.Evidence
	for _, want := range []string{"64000 up to 66000", "64000 up to 67000", "at index " + index} {
		if v, evidence = r.readback(s, evidence...); !strings.Contains(v.Summary, want) {
			t.Fatalf("want %q in: %s", want, v.Summary)
		}
	}
	if r.Sender.(port.Resender).CannotDuplicate(s, r.prepare()) {
		t.Error("v2 never promises a single leaf")
	}
}

func TestV2ScansFromEachAttempt(t *testing.T) {
	r, log := onTiles(t, rekor.Config{ScanLimit: 300})
	s := r.job()
	log.fill(3000)
	s.Attempts = append(s.Attempts, job.Attempt{Claims: r.prepare()})
	log.log(r, s.Payload)
	log.fill(3000)
	v, _ := r.readback(s)
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
}

func TestV2FindsACopyFromBeforeTheSend(t *testing.T) {
	r, log := onTiles(t, rekor.Config{})
	s := r.job()
	log.log(r, s.Payload)
	log.fill(600)
	s.Attempts[0].Claims = r.prepare()
	v, _ := r.readback(s)
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
}

func TestV2ConflictIsProvenAtItsIndex(t *testing.T) {
	r, log := onTiles(t, rekor.Config{ScanLimit: 1})
	s := r.job()
	log.fill(7)
	index := log.log(r, s.Payload)
	log.fill(900)
	s.Attempts[0].Claims = r.prepare()
	for want, conflict := range map[string]fault.Fault{
		"index 7.":     fault.Status(409, `{"code":6,"message":"exists"}`, "x-log-index", index),
		"at index 7":   fault.Status(409, `{"code":6,"message":"an equivalent entry exists with index `+index+`"}`),
		"not show it ": fault.Status(409, `{"code":6}`, "x-log-index", "300"),
	} {
		r.proxy.Next(1, creates, conflict)
		if v := r.Prover.Verify(s, r.send(s).Evidence); !strings.Contains(v.Summary, want) {
			t.Errorf("want %q in: %s", want, v.Summary)
		}
	}
}

func TestV2OneScanServesManyBatches(t *testing.T) {
	r, log := onTiles(t, rekor.Config{ScanLimit: 2560})
	old := r.envelope()
	oldIndex := log.log(r, old)
	log.fill(5000)
	recent := r.envelope()
	log.log(r, recent)
	log.fill(630)
	inquiries := []port.Inquiry{{Subject: attached(recent)}, {Subject: attached(old, "index", oldIndex)}, {Subject: attached(old)}}
	for range 200 {
		inquiries = append(inquiries, port.Inquiry{Subject: attached(r.envelope())})
	}
	for _, bundles := range []int{11, 13} { // the second time, only the two that have a wanted entry
		for i, result := range r.Prover.Fetch(t.Context(), inquiries) {
			if v := r.Prover.Verify(inquiries[i].Subject, result.Value); result.Err != nil || v.Is(job.Landed) != (i < 3) {
				t.Fatalf("job %d: %v %s", i, result.Err, v.Summary)
			}
		}
		if got := r.proxy.Count("GET", "/api/v2/tile/entries"); got != bundles {
			t.Errorf("%d bundles were read, want %d", got, bundles)
		}
	}
	v, _ := r.readback(attached(old))
	wantVerdict(t, v, job.Unproven, job.OutcomeNotFound)
}

func TestV2FallsBackToTheFullTile(t *testing.T) {
	r, log := onTiles(t, rekor.Config{})
	envelope := r.envelope()
	log.log(r, envelope)
	r.proxy.Always(fault.Path("checkpoint"), fault.Stale())
	r.prepare()
	log.fill(300)
	v, _ := r.readback(attached(envelope))
	wantVerdict(t, v, job.Landed, job.OutcomeVerified)
}

func TestV2DamagedTilesAreNotAMiss(t *testing.T) {
	for _, path := range []string{"tile/0/001", "tile/1/", "tile/entries/001"} {
		r, log := onTiles(t, rekor.Config{})
		log.fill(600)
		r.proxy.Always(fault.Path(path), fault.Rewrite(func(_ fault.Request, response *fault.Response) { response.Body[40]++ }))
		if got := r.Prover.Fetch(t.Context(), []port.Inquiry{{Subject: attached(r.envelope())}})[0]; got.Err == nil || got.Value != nil {
			t.Errorf("%s: %+v", path, got)
		}
	}
}

func TestV2Recheck(t *testing.T) {
	r, log := onTiles(t, rekor.Config{})
	s := r.job()
	log.fill(300)
	log.log(r, s.Payload)
	_, known := r.readback(s)
	log.fill(300)
	wantVerdict(t, r.recheck(port.Inquiry{Subject: s, Known: known}).Value.Verdict, job.Landed, job.OutcomeVerified)

	bodies := log.bodies
	bodies[3], log.bodies, log.stored = []byte("rewritten"), nil, nil
	for _, body := range bodies {
		log.add(body)
	}
	wantVerdict(t, r.recheck(port.Inquiry{Subject: s, Known: known}).Value.Verdict, job.Conflict, job.OutcomeInconsistent)
}
