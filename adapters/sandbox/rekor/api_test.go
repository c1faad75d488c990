package rekor_test

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/rekor"
)

type answer struct {
	status int
	header http.Header
	body   []byte
}

func call(t *testing.T, url string, post []byte) answer {
	t.Helper()
	method := http.MethodGet
	if post != nil {
		method = http.MethodPost
	}
	request, _ := http.NewRequestWithContext(t.Context(), method, url, bytes.NewReader(post))
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return answer{response.StatusCode, response.Header, body}
}

func fields(raw []byte) []string {
	var object map[string]json.RawMessage
	_ = json.Unmarshal(raw, &object) // anything else has no fields
	return slices.Sorted(maps.Keys(object))
}

// The same expectations hold for a real Rekor v1, when INDOUBT_TEST_REKOR_V1 has the URL of a throwaway one.
func TestAnswersAsRekorDoes(t *testing.T) {
	server := httptest.NewServer(rekor.New())
	defer server.Close()
	t.Run("sandbox", func(t *testing.T) { exercise(t, server.URL) })
	if url := os.Getenv("INDOUBT_TEST_REKOR_V1"); url != "" {
		t.Run("real", func(t *testing.T) { exercise(t, url) })
	}
}

func exercise(t *testing.T, url string) {
	signer, payload := rekor.NewSigner(), []byte(rand.Text())
	envelope := signer.Envelope(payload)
	created := call(t, url+"/api/v1/log/entries", rekor.Proposal(envelope, signer.PEM()))
	var byID map[string]struct {
		Body         []byte
		LogIndex     int
		Verification json.RawMessage
	}
	if err := json.Unmarshal(created.body, &byID); err != nil || created.status != http.StatusCreated {
		t.Fatalf("create: %d %s", created.status, created.body)
	}
	id := created.header.Get("ETag")
	entry, location := byID[id], "/api/v1/log/entries/"+id
	leaf := sha256.Sum256(append([]byte{0}, entry.Body...))
	if len(id) != 80 || id[16:] != hex.EncodeToString(leaf[:]) || created.header.Get("Location") != location {
		t.Fatalf("the entry has ID %q and headers %v", id, created.header)
	}
	if got := fields(entry.Verification); !slices.Equal(got, []string{"inclusionProof", "signedEntryTimestamp"}) {
		t.Errorf("verification has %v", got)
	}
	if again := call(t, url+"/api/v1/log/entries", rekor.Proposal(envelope, signer.PEM())); again.status != http.StatusConflict || again.header.Get("Location") != location {
		t.Errorf("the same bytes again: %d at %q", again.status, again.header.Get("Location"))
	}

	stranger, size := rekor.NewSigner(), entry.LogIndex+2
	for _, c := range []struct {
		name, path string
		post       []byte
		status     int
	}{
		{"one more newline", "/log/entries", rekor.Proposal(append(envelope, '\n'), signer.PEM()), 201},
		{"wrong verifier", "/log/entries", rekor.Proposal(envelope, stranger.PEM()), 400},
		{"byte-order mark", "/log/entries", rekor.Proposal(append([]byte("\ufeff"), envelope...), signer.PEM()), 400},
		{"oversize", "/log/entries", rekor.Proposal(signer.Envelope(make([]byte, 7<<20)), signer.PEM()), 500},
		{"by ID", "/log/entries/" + id, nil, 200},
		{"by UUID", "/log/entries/" + id[16:], nil, 200},
		{"by index", fmt.Sprint("/log/entries?logIndex=", entry.LogIndex), nil, 200},
		{"unknown UUID", "/log/entries/" + strings.Repeat("ab", 32), nil, 404},
		{"malformed UUID", "/log/entries/abc", nil, 422},
		{"past the end", fmt.Sprint("/log/entries?logIndex=", size), nil, 404},
		{"consistency", fmt.Sprint("/log/proof?firstSize=1&lastSize=", size), nil, 200},
		{"consistency past the end", fmt.Sprint("/log/proof?firstSize=1&lastSize=", size+1), nil, 400},
		{"consistency from nothing", "/log/proof?firstSize=0&lastSize=1", nil, 422},
	} {
		if got := call(t, url+"/api/v1"+c.path, c.post); got.status != c.status {
			t.Errorf("%s: %d %.200s, want %d", c.name, got.status, got.body, c.status)
		}
	}
	if got := fields(call(t, url+"/api/v1/log", nil).body); !slices.Equal(got, []string{"inactiveShards", "rootHash", "signedTreeHead", "treeID", "treeSize"}) {
		t.Errorf("the log's description has %v", got)
	}

	// The real index is written in the background, with no event to wait for.
	for _, hashed := range [][]byte{payload, envelope} {
		query := fmt.Appendf(nil, `{"hash":"sha256:%x"}`, sha256.Sum256(hashed))
		for try := 0; !bytes.Contains(call(t, url+"/api/v1/index/retrieve", query).body, []byte(id)); try++ {
			if try == 50 {
				t.Fatalf("search does not find the entry by the hash of %.20s", hashed)
			}
			time.Sleep(20 * time.Millisecond)
		}
	}
}
