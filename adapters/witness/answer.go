package witness

import (
	"encoding/base64"
	"encoding/hex"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/indoubt/indoubt/core/job"
	"github.com/indoubt/indoubt/core/text"
)

// The bases of witness evidence. Each is verified by its own rules, so a readback never passes for a submission.
const (
	BasisPost      = "witness-post"      // the answer to POST /checkpoints
	BasisInclusion = "witness-inclusion" // the answer to GET /v1/inclusion/{digest}
	BasisLog       = "witness-log"       // the answer to GET /checkpoints/{log_id}
	BasisReceipt   = "witness-receipt"   // a bare COSE receipt
)

var bases = []string{BasisPost, BasisInclusion, BasisLog, BasisReceipt}

// MaxAnswer is the largest answer or receipt file, in bytes.
const MaxAnswer = 1 << 20

// NewEvidence wraps a witness's answer. One that holds a receipt is kept byte for
// byte; any other can prove nothing, and is kept as safe text.
func NewEvidence(basis, endpoint string, status int, body []byte) job.Evidence {
	if _, err := parseAnswer(basis, body); err != nil {
		body = []byte(text.Safe(string(body)))
	}
	return job.Evidence{Basis: basis, Endpoint: endpoint, Status: status, Body: body}
}

// answer is a receipt with the unsigned fields around it.
type answer struct {
	basis  string
	fields object // nil for a bare receipt
	bare   []byte
}

func parseAnswer(basis string, body []byte) (answer, error) {
	if basis == BasisReceipt {
		return answer{basis: basis, bare: body}, nil
	}
	fields, err := parseObject(body)
	if err == nil && fields.text("receipt_b64") == "" {
		err = errors.New("it holds no receipt")
	}
	return answer{basis: basis, fields: fields}, err
}

// checkBinding requires the answer to be about the checkpoint. A bare receipt is bound by its proof alone.
func (a answer) checkBinding(digest Hash) error {
	scheme, hasScheme := a.fields["entry_hash_scheme"]
	switch {
	case a.basis == BasisReceipt:
	case a.fields.text("entry_hash") != EntryHash(digest).String():
		return errors.New("entry_hash is not this checkpoint's")
	case a.basis == BasisInclusion && a.fields.text("capsule_id") != digest.String():
		return errors.New("capsule_id is not this checkpoint's signing digest")
	case (a.basis != BasisInclusion || hasScheme) && scheme.Str != "legacy":
		return errors.New(`entry_hash_scheme is not "legacy"`)
	}
	return nil
}

func (a answer) receipt() (*receipt, error) {
	if a.basis == BasisReceipt {
		return parseReceipt(a.bare)
	}
	spelling := a.fields.text("receipt_b64")
	encoded, err := base64.StdEncoding.Strict().DecodeString(spelling)
	if err != nil || strings.ContainsAny(spelling, "\r\n") {
		return nil, errors.New("receipt_b64 is not plain base64")
	}
	return parseReceipt(encoded)
}

// checkCoordinates requires whatever the answer repeats from the proof to agree with it.
func (a answer) checkCoordinates(in *job.Inclusion) error {
	disagrees := func(name string) error { return fmt.Errorf("%s disagrees with the receipt's proof", name) }
	path := a.fields["audit_path"]
	switch {
	case a.basis == BasisReceipt:
	case a.fields["leaf_index"].Raw != strconv.FormatUint(in.Index, 10):
		return disagrees("leaf_index")
	case a.fields["tree_size"].Raw != strconv.FormatUint(in.Size, 10):
		return disagrees("tree_size")
	case a.basis != BasisInclusion:
	case a.fields.text("leaf_hash") != in.Leaf:
		return disagrees("leaf_hash")
	case a.fields.text("root_hash") != in.Root:
		return disagrees("root_hash")
	case !path.IsArray() || !slices.EqualFunc(path.Array(), in.Path, func(node gjson.Result, want string) bool { return node.Str == want }):
		return disagrees("audit_path")
	}
	return nil
}

func inclusionOf(r *receipt, entry, root Hash) *job.Inclusion {
	in := &job.Inclusion{Index: r.index, Size: r.size, Leaf: leafHash(entry).String(), Path: []string{}, Root: root.String()}
	for _, node := range r.path {
		in.Path = append(in.Path, hex.EncodeToString(node))
	}
	return in
}

// describeStatus words an answer that is not a success, with the witness's own explanation if it gives one.
func describeStatus(status int, body []byte) string {
	said := strings.TrimSpace(fmt.Sprintf("the witness answered %d %s", status, http.StatusText(status)))
	if fields, err := parseObject(body); err == nil && fields["detail"].Exists() {
		said += ": " + text.Cut(text.Safe(fields["detail"].String()), 200)
	}
	return said
}
