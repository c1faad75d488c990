// Package rekor is a Rekor v1 for tests, benchmarks and the demo. It keeps real
// Merkle trees, signs for real, counts its leaves, and can be made to misbehave.
package rekor

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/transparency-dev/merkle/rfc6962"
	"github.com/transparency-dev/merkle/testonly"
)

// Host is the name in the log's checkpoints and trusted root, wherever it listens.
const Host = "rekor.sandbox.invalid"

const firstTreeID = 1_000_000_007

// Log is a Rekor v1 server. It is safe for concurrent use.
type Log struct {
	routes http.Handler
	signer *Signer
	id     [sha256.Size]byte

	host atomic.Value // string

	mu     sync.Mutex
	shards []*shard // the last is active
	skew   time.Duration
	search map[string][]*leaf
	leaves map[string]int // by envelope hash
}

type shard struct {
	id     int64
	offset uint64 // the length of all earlier shards
	leaves []*leaf
	byUUID map[string]*leaf
	tree   *testonly.Tree
}

type leaf struct {
	canonical
	uuid     string
	shard    *shard
	position uint64
	time     int64
}

// Entry says where a leaf is.
type Entry struct {
	UUID  string // 64 hex digits
	ID    string // the tree ID, then the UUID
	Index int64  // across shards
}

// New returns an empty log with a key of its own.
func New() *Log {
	l := &Log{signer: NewSigner(), search: map[string][]*leaf{}, leaves: map[string]int{}}
	l.id = sha256.Sum256(l.signer.der)
	l.shards = []*shard{newShard(firstTreeID, 0)}
	l.routes = l.newRoutes()
	l.Rename(Host)
	return l
}

// Rename changes the name in the log's checkpoints, as a move to another machine does by default.
func (l *Log) Rename(host string) { l.host.Store(host) }

func newShard(id int64, offset uint64) *shard {
	return &shard{id: id, offset: offset, byUUID: map[string]*leaf{}, tree: testonly.New(rfc6962.DefaultHasher)}
}

// TrustedRoot returns a Sigstore trusted root that lists this log.
func (l *Log) TrustedRoot() []byte {
	return must(json.MarshalIndent(object{
		"mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
		"tlogs": []object{{
			"baseUrl":       "https://" + Host,
			"hashAlgorithm": "SHA2_256",
			"logId":         object{"keyId": l.id[:]},
			"publicKey": object{
				"rawBytes": l.signer.der, "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": object{"start": "2020-01-01T00:00:00Z"},
			},
		}},
	}, "", "  "))
}

// PublicKey returns the log's key as PEM.
func (l *Log) PublicKey() []byte { return l.signer.PEM() }

// Add logs an envelope as a client does that waits for its answer.
func (l *Log) Add(envelope, verifier []byte) (Entry, error) { return l.add(envelope, verifier, true) }

// AddUnindexed logs an envelope as a client does that hangs up early: search never finds it.
func (l *Log) AddUnindexed(envelope, verifier []byte) (Entry, error) {
	return l.add(envelope, verifier, false)
}

func (l *Log) add(envelope, verifier []byte, indexed bool) (Entry, error) {
	content, err := canonicalize(Proposal(envelope, verifier))
	if err != nil {
		return Entry{}, err
	}
	added, isNew := l.sequence(content)
	if isNew && indexed {
		l.index(added)
	}
	return added.entry(), nil
}

// sequence de-duplicates within the active shard only.
func (l *Log) sequence(content canonical) (added *leaf, isNew bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	added = newLeaf(content)
	if known := l.active().byUUID[added.uuid]; known != nil {
		return known, false
	}
	added.time = time.Now().Add(l.skew).Unix()
	l.active().append(added)
	l.leaves[added.envelope]++
	return added, true
}

func newLeaf(content canonical) *leaf {
	return &leaf{canonical: content, uuid: hex.EncodeToString(rfc6962.DefaultHasher.HashLeaf(content.body))}
}

func (s *shard) append(next *leaf) {
	next.shard, next.position = s, uint64(len(s.leaves))
	s.leaves = append(s.leaves, next)
	s.byUUID[next.uuid] = next
	s.tree.AppendData(next.body)
}

func (l *Log) index(added *leaf) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, key := range added.keys {
		l.search[key] = append(l.search[key], added)
	}
}

func (l *Log) active() *shard { return l.shards[len(l.shards)-1] }

func (f *leaf) entry() Entry {
	return Entry{UUID: f.uuid, ID: entryID(f.shard.id, f.uuid), Index: int64(f.shard.offset + f.position)}
}

func entryID(tree int64, uuid string) string { return fmt.Sprintf("%016x%s", tree, uuid) }

// Leaves counts the leaves that were ever made for exactly these envelope bytes.
func (l *Log) Leaves(envelope []byte) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.leaves[hexHash(envelope)]
}

// Size counts the leaves of all shards.
func (l *Log) Size() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return int(l.active().offset) + len(l.active().leaves)
}

// Rotate freezes the active shard and opens a new one.
func (l *Log) Rotate() {
	l.mu.Lock()
	defer l.mu.Unlock()
	last := l.active()
	l.shards = append(l.shards, newShard(last.id+1, last.offset+last.tree.Size()))
}

// Skew sets the log's clock off by that much, for the entries that follow.
func (l *Log) Skew(offset time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.skew = offset
}

// Tamper replaces the active shard's leaf at that position, and signs the forked tree from then on.
func (l *Log) Tamper(position int) {
	l.rewrite(func(leaves []*leaf) []*leaf {
		old := leaves[position]
		leaves[position] = newLeaf(canonical{body: fmt.Appendf(nil, `{"replaces":%q}`, old.uuid)})
		leaves[position].time = old.time
		return leaves
	})
}

// Truncate rolls the active shard back to that size.
func (l *Log) Truncate(size int) { l.rewrite(func(leaves []*leaf) []*leaf { return leaves[:size] }) }

func (l *Log) rewrite(change func([]*leaf) []*leaf) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.active()
	forked := newShard(old.id, old.offset)
	for _, kept := range change(slices.Clone(old.leaves)) {
		copied := *kept
		forked.append(&copied)
	}
	l.shards[len(l.shards)-1] = forked
}

// head is a shard's state at one moment, so that it can be signed outside the lock.
type head struct {
	tree int64
	size uint64
	root []byte
}

func (s *shard) head() head { return head{s.id, s.tree.Size(), s.tree.Hash()} }

func (l *Log) checkpoint(h head) string {
	host := l.host.Load()
	note := fmt.Sprintf("%s - %d\n%d\n%s\n", host, h.tree, h.size, base64.StdEncoding.EncodeToString(h.root))
	signature := slices.Concat(l.id[:4], l.signer.sign([]byte(note)))
	return fmt.Sprintf("%s\n\u2014 %s %s\n", note, host, base64.StdEncoding.EncodeToString(signature))
}
