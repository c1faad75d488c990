package witness

import (
	"bytes"
	"crypto/ed25519"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/fxamacker/cbor/v2"
	"github.com/transparency-dev/merkle/proof"
	"github.com/transparency-dev/merkle/rfc6962"
)

// The receipt profiles. A receipt has the wide one if it uses anything that upstream's verifier refuses.
const (
	ProfileUpstream = "upstream"
	ProfileWide     = "wide"
)

// ReceiptWindow is how long after a checkpoint's timestamp a witness may sign its receipt.
const ReceiptWindow = 30 * 24 * time.Hour

// COSE header labels, CWT claim keys, and the values that the profiles fix.
const (
	labelAlgorithm int64 = 1
	labelKeyID     int64 = 4
	labelClaims    int64 = 15
	labelStructure int64 = 395
	labelProofs    int64 = 396
	labelPublicLog int64 = 397
	labelGrade     int64 = -65537
	labelInclusion int64 = -1

	claimIssuer   int64 = 1
	claimSubject  int64 = 2
	claimIssuedAt int64 = 6

	algorithmEdDSA   int64 = -8
	structureRFC9162 int64 = 1

	tagSign1    = 0xd2 // CBOR tag 18, in its shortest form
	maxTreeSize = 1 << 62
)

// receipt is a COSE_Sign1 inclusion receipt of a supported profile. Nothing in it is authenticated yet.
type receipt struct {
	protected, signature []byte // as received

	size, index uint64 // not signed
	path        [][]byte

	// What the receipt leaves out is the zero value.
	issuedAt                      int64
	grade, keyID, issuer, subject string
	publicLog                     bool
}

func (r *receipt) profile() string {
	if r.keyID != "" || r.issuer != "" || r.subject != "" || r.publicLog {
		return ProfileWide
	}
	return ProfileUpstream
}

func parseReceipt(encoded []byte) (*receipt, error) {
	if len(encoded) == 0 || encoded[0] != tagSign1 {
		return nil, errors.New("the receipt is not a tagged COSE_Sign1")
	}
	items, err := decodeStrictly[[]any]("the receipt", encoded[1:])
	if err != nil {
		return nil, err
	}
	if len(items) != 4 {
		return nil, errors.New("the receipt does not have four parts")
	}
	if items[2] != nil {
		return nil, errors.New("the receipt has an attached payload")
	}
	r := &receipt{}
	r.protected, _ = items[0].([]byte)
	if r.signature, _ = items[3].([]byte); len(r.signature) != ed25519.SignatureSize {
		return nil, errors.New("the receipt's signature is not 64 bytes")
	}
	if err := r.readProtected(); err != nil {
		return nil, err
	}
	unprotected, _ := items[1].(header)
	return r, r.readUnprotected(unprotected)
}

func (r *receipt) readProtected() error {
	signed, err := decodeStrictly[header]("the protected header", r.protected)
	if err != nil {
		return err
	}
	if signed[labelAlgorithm] != algorithmEdDSA {
		return errors.New("the algorithm is not EdDSA")
	}
	if signed[labelStructure] != structureRFC9162 {
		return errors.New("the tree is not RFC 9162 SHA-256")
	}
	if err := errors.Join(
		only("signed header", signed, labelAlgorithm, labelStructure, labelClaims, labelGrade, labelKeyID),
		optional[string](signed, labelGrade, "the signed grade", &r.grade),
		optional[[]byte](signed, labelKeyID, "kid", &r.keyID),
	); err != nil {
		return err
	}
	if _, present := signed[labelClaims]; !present {
		return nil
	}
	claims, _ := signed[labelClaims].(header)
	if r.issuedAt, _ = claims[claimIssuedAt].(int64); r.issuedAt <= 0 {
		return errors.New("the claims lack a positive integer iat")
	}
	return errors.Join(
		only("claim", claims, claimIssuedAt, claimIssuer, claimSubject),
		optional[string](claims, claimIssuer, "iss", &r.issuer),
		optional[string](claims, claimSubject, "sub", &r.subject),
	)
}

func (r *receipt) readUnprotected(unprotected header) error {
	if err := only("unprotected header", unprotected, labelProofs, labelPublicLog); err != nil {
		return err
	}
	_, r.publicLog = unprotected[labelPublicLog]
	kinds, _ := unprotected[labelProofs].(header)
	proofs, _ := kinds[labelInclusion].([]any)
	if len(kinds) != 1 || len(proofs) != 1 {
		return errors.New("the receipt must hold exactly one inclusion proof")
	}
	encoded, _ := proofs[0].([]byte)
	parts, err := decodeStrictly[[]any]("the inclusion proof", encoded)
	if err != nil {
		return err
	}
	malformed := errors.New("the inclusion proof is not a tree size, a leaf index below it, and a list of hashes")
	if len(parts) != 3 {
		return malformed
	}
	size, _ := parts[0].(int64)
	index, isIndex := parts[1].(int64)
	nodes, isList := parts[2].([]any)
	if !isIndex || !isList || index < 0 || index >= size || size > maxTreeSize {
		return malformed
	}
	r.size, r.index = uint64(size), uint64(index)
	for _, node := range nodes {
		hash, _ := node.([]byte)
		if len(hash) != sha256.Size {
			return malformed
		}
		r.path = append(r.path, hash)
	}
	return nil
}

// checkNames holds the wide profile's kid, sub and iss against the pins and the entry.
func (r *receipt) checkNames(t trust, entry Hash) error {
	switch {
	case r.keyID != "" && r.keyID != t.keyID():
		return fmt.Errorf("%w: kid is %q, and the pinned key's id is %s", errOtherKey, r.keyID, t.keyID())
	case r.subject != "" && r.subject != entry.String():
		return errors.New("sub names another entry")
	case r.issuer == "", r.issuer == t.issuer:
	case t.issuer != "":
		return fmt.Errorf("iss is %q, not the pinned issuer", r.issuer)
	// A witness may be reached under another host name than that of its did:web, so only a pin can fix the name.
	case r.issuer != t.keyID() && !isDIDWeb(r.issuer):
		return fmt.Errorf("iss is %q, neither a did:web name nor the pinned key's id", r.issuer)
	}
	return nil
}

func isDIDWeb(name string) bool {
	host, found := strings.CutPrefix(name, "did:web:")
	_, err := url.PathUnescape(host)
	return found && host != "" && err == nil && !strings.ContainsAny(host, " /?#@")
}

var (
	errOtherKey = errors.New("the receipt is not signed by the pinned witness key")
	errBadPath  = errors.New("the audit path does not fit the leaf index and tree size")
	errTime     = errors.New("the signed time is outside the receipt window")
)

func (r *receipt) checkTime(stamped time.Time) error {
	switch {
	case r.issuedAt == 0:
	case r.issuedAt < stamped.Unix():
		return fmt.Errorf("%w: iat is before the checkpoint's timestamp", errTime)
	case r.issuedAt > stamped.Add(ReceiptWindow).Unix():
		return fmt.Errorf("%w: iat is over 30 days after the checkpoint's timestamp", errTime)
	}
	return nil
}

func leafHash(entry Hash) Hash { return Hash(rfc6962.DefaultHasher.HashLeaf(entry[:])) }

// authenticate returns the root that holds the entry, if the key signed it.
func (r *receipt) authenticate(entry Hash, key ed25519.PublicKey) (Hash, error) {
	leaf := leafHash(entry)
	root, err := proof.RootFromInclusionProof(rfc6962.DefaultHasher, r.index, r.size, leaf[:], r.path)
	if err != nil {
		return Hash{}, errBadPath
	}
	message, err := cbor.Marshal([]any{"Signature1", r.protected, []byte{}, root})
	if err != nil || !ed25519.Verify(key, message, r.signature) {
		return Hash{}, fmt.Errorf("%w, or its proof is of another entry or was altered", errOtherKey)
	}
	return Hash(root), nil
}

// header is a decoded CBOR map, whose integer keys are int64.
type header = map[any]any

func only(what string, h header, allowed ...any) error {
	var unknown []string
	for label := range maps.Keys(h) {
		if !slices.Contains(allowed, label) {
			unknown = append(unknown, fmt.Sprint(label))
		}
	}
	if len(unknown) > 0 {
		return fmt.Errorf("%s %s is in neither profile", what, slices.Min(unknown))
	}
	return nil
}

func optional[T string | []byte](h header, label int64, name string, into *string) error {
	value, present := h[label]
	typed, _ := value.(T)
	if present && len(typed) == 0 {
		return fmt.Errorf("%s is empty, or of the wrong type", name)
	}
	*into = string(typed)
	return nil
}

// The options are constants, so building the modes cannot fail.
var (
	noUndefined, _   = cbor.NewSimpleValueRegistryFromDefaults(cbor.WithRejectedSimpleValue(23))
	strictDecoder, _ = cbor.DecOptions{
		DupMapKey: cbor.DupMapKeyEnforcedAPF, IndefLength: cbor.IndefLengthForbidden, TagsMd: cbor.TagsForbidden,
		IntDec: cbor.IntDecConvertSignedOrFail, SimpleValues: noUndefined,
	}.DecMode()
)

// decodeStrictly reads one CBOR item in its shortest form. Map keys may come in any order.
func decodeStrictly[T any](what string, encoded []byte) (typed T, err error) {
	var value any
	if err := strictDecoder.Unmarshal(encoded, &value); err != nil {
		return typed, fmt.Errorf("%s is not strict CBOR: %s", what, strings.TrimPrefix(err.Error(), "cbor: "))
	}
	// Order does not affect length, and the encoder writes shortest forms.
	var shortest bytes.Buffer
	if err := cbor.MarshalToBuffer(value, &shortest); err != nil || shortest.Len() != len(encoded) {
		return typed, fmt.Errorf("%s is not in CBOR's shortest form", what)
	}
	typed, ok := value.(T)
	if !ok {
		return typed, fmt.Errorf("%s has the wrong CBOR type", what)
	}
	return typed, nil
}
