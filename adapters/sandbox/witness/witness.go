// Package witness is a TRACE deployment for tests and the demo: a registry that signs
// checkpoints, a witness that logs them in a real Merkle tree, and a submission journal.
// It shares no code with the product's verifier.
package witness

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"sync"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/transparency-dev/merkle/rfc6962"
	merkle "github.com/transparency-dev/merkle/testonly"

	"github.com/indoubt/indoubt/adapters/sandbox/fault"
)

// Profile is what a witness signs in its receipts.
type Profile int

// The profiles.
const (
	Timed   Profile = iota // upstream's profile, with iat and a grade
	Minimal                // upstream's profile, with neither
	Wide                   // also kid, iss and sub; the log answer then carries no receipt
)

// Issuer is the iss of wide receipts.
const Issuer = "did:web:witness.example"

// Options sets a witness up. The zero value behaves as the real service does.
type Options struct {
	Profile Profile
	// NoDedupe gives a repeated checkpoint a new leaf, so that every duplicate send can be counted.
	NoDedupe bool
	// Edit may change a receipt before it is signed.
	Edit func(*Receipt)
}

// Receipt is the unsigned parts of a COSE receipt.
type Receipt struct {
	Protected   map[int]any
	Unprotected map[int]any
}

// Witness is a running witness. Its proxy gives it a URL, request counts and faults.
type Witness struct {
	*fault.Proxy
	// Registry is enrolled from the start.
	Registry *Registry
	options  Options

	mu       sync.Mutex
	key      ed25519.PrivateKey
	tree     *merkle.Tree
	enrolled map[string]string         // log id to registry key
	stored   map[string]*entry         // by signing digest
	leaves   map[string]int            // by signing digest
	latest   map[string]map[string]any // log id to checkpoint
}

// entry is a leaf with the receipt made when it was logged.
type entry struct {
	hash, leaf, root []byte
	index, size      uint64
	path             [][]byte
	receipt          []byte
}

// Start serves a new witness on loopback. Close stops it.
func Start(options Options) (*Witness, error) {
	w := &Witness{
		Registry: NewRegistry("trace-registry/v1"), options: options, key: newKey(), tree: merkle.New(rfc6962.DefaultHasher),
		enrolled: map[string]string{}, stored: map[string]*entry{}, leaves: map[string]int{}, latest: map[string]map[string]any{},
	}
	w.Enrol(w.Registry)
	var err error
	w.Proxy, err = fault.Serve(w.routes())
	return w, err
}

// Enrol makes the witness accept a registry's checkpoints.
func (w *Witness) Enrol(r *Registry) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.enrolled[r.LogID] = r.Key()
}

// Key returns the witness's current public key in hex.
func (w *Witness) Key() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return publicHex(w.key)
}

// Policy returns the policy for submitting the enrolled registry's checkpoints here.
func (w *Witness) Policy() Policy {
	return Policy{WitnessBase: w.URL(), LogID: w.Registry.LogID, RegistryKey: w.Registry.Key(), WitnessKey: w.Key()}
}

// Rotate signs later receipts with a new key, and returns it.
func (w *Witness) Rotate() string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.key = newKey()
	return publicHex(w.key)
}

// Fork swaps the tree for another with one leaf less, so the next receipt has the
// tree size of the last one and a different root. Stored receipts stay as they are.
func (w *Witness) Fork() {
	w.mu.Lock()
	defer w.mu.Unlock()
	forked := merkle.New(rfc6962.DefaultHasher)
	for range max(w.tree.Size(), 1) - 1 {
		forked.AppendData([]byte(rand.Text()))
	}
	w.tree = forked
}

// Pad logs n entries of other submitters, which Leaves does not count.
func (w *Witness) Pad(n int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for range n {
		w.tree.AppendData([]byte(rand.Text()))
	}
}

// Expire forgets a checkpoint's receipt. Its leaf stays, lookups give 404, and a repeat adds a leaf.
func (w *Witness) Expire(checkpoint []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.stored, Digest(checkpoint))
}

// Log takes a checkpoint without a request, as if someone else had submitted it.
func (w *Witness) Log(checkpoint []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.register(Digest(checkpoint))
}

// Posts counts the POST requests that arrived, whatever became of them.
func (w *Witness) Posts() int { return w.Count("POST", "") }

// Leaves counts the leaves made for checkpoints.
func (w *Witness) Leaves() (total int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range w.leaves {
		total += n
	}
	return total
}

// LeavesOf counts the leaves made for one checkpoint, in any formatting.
func (w *Witness) LeavesOf(checkpoint []byte) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.leaves[Digest(checkpoint)]
}

// Duplicates counts the leaves beyond each checkpoint's first.
func (w *Witness) Duplicates() (total int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, n := range w.leaves {
		total += n - 1
	}
	return total
}

// register needs w.mu.
func (w *Witness) register(digest string) *entry {
	if known := w.stored[digest]; known != nil && !w.options.NoDedupe {
		return known
	}
	raw, _ := hex.DecodeString(digest)
	hash := sha256.Sum256(raw)
	e := &entry{hash: hash[:], index: w.tree.Size(), size: w.tree.Size() + 1}
	w.tree.AppendData(e.hash)
	e.leaf, e.root = w.tree.LeafHash(e.index), w.tree.Hash()
	e.path, _ = w.tree.InclusionProof(e.index, e.size)
	e.receipt = w.sign(e)
	w.stored[digest] = e
	w.leaves[digest]++
	return e
}

const grade = "countersigned-observed"

func (w *Witness) sign(e *entry) []byte {
	r := Receipt{
		Protected:   map[int]any{1: -8, 395: 1},
		Unprotected: map[int]any{396: map[int]any{-1: [][]byte{encode([]any{e.size, e.index, append([][]byte{}, e.path...)})}}},
	}
	claims := map[int]any{6: time.Now().Unix()}
	if w.options.Profile != Minimal {
		r.Protected[15], r.Protected[-65537] = claims, grade
	}
	if w.options.Profile == Wide {
		r.Protected[4] = []byte(w.keyID())
		claims[1], claims[2] = Issuer, hex.EncodeToString(e.hash)
	}
	if w.options.Edit != nil {
		w.options.Edit(&r)
	}
	protected := encode(r.Protected)
	signature := ed25519.Sign(w.key, encode([]any{"Signature1", protected, []byte{}, e.root}))
	return encode(cbor.Tag{Number: 18, Content: []any{protected, r.Unprotected, nil, signature}})
}

func (w *Witness) keyID() string {
	sum := sha256.Sum256(w.key.Public().(ed25519.PublicKey))
	return hex.EncodeToString(sum[:8])
}

// encode writes map keys in no fixed order, which a verifier must accept.
func encode(value any) []byte {
	encoded, err := cbor.Marshal(value)
	if err != nil {
		panic(err)
	}
	return encoded
}
