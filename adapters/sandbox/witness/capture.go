package witness

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/indoubt/indoubt/adapters/webclient"
)

// Capture makes a claimed row's three requests and fills its evidence directory. It returns the
// row's error text, which is empty if all three succeed with one receipt. It does not verify that receipt.
func (j *Journal) Capture(ctx context.Context, id string) (failure string, err error) {
	var checkpoint, policyText []byte
	var directory string
	var policy Policy
	row := j.DB.QueryRowContext(ctx, `SELECT checkpoint, policy, evidence FROM submissions WHERE id = ?`, id)
	if err := row.Scan(&checkpoint, &policyText, &directory); err != nil {
		return "", err
	}
	if _, err := decodeFields(checkpoint); err != nil || json.Unmarshal(policyText, &policy) != nil {
		return "JSONDecodeError: Expecting value: line 1 column 1 (char 0)", nil
	}
	if base, err := url.Parse(policy.WitnessBase); err != nil || !webclient.IsLoopback(base.Hostname()) {
		return "", errors.New("the sandbox contacts only loopback")
	}
	client, err := webclient.New(policy.WitnessBase, webclient.Options{})
	if err != nil {
		return "", err
	}
	c := capture{client: client, files: map[string][]byte{"checkpoint-1.json": checkpoint}}
	receipts := []string{
		c.ask(ctx, "witness-post.json", webclient.Request{Method: http.MethodPost, Path: "/checkpoints", ContentType: contentType, Body: checkpoint}),
		c.ask(ctx, "witness-readback.json", webclient.Request{Method: http.MethodGet, Path: "/checkpoints/" + policy.LogID}),
		c.ask(ctx, "witness-inclusion.json", webclient.Request{Method: http.MethodGet, Path: "/v1/inclusion/" + Digest(checkpoint)}),
	}
	identical := receipts[0] != "" && receipts[0] == receipts[1] && receipts[0] == receipts[2]
	if !identical {
		failure = "capture exit 1"
	}
	c.files["verification.json"] = []byte(dumps(body{"verified": receipts[0] != ""}))
	c.files["capture-manifest.json"] = []byte(dumps(body{
		"request_sha256": fmt.Sprintf("%x", sha256.Sum256(checkpoint)), "checkpoint_signing_digest": Digest(checkpoint),
		"expected_log_id": policy.LogID, "witness_key_hex": policy.WitnessKey,
		"receipt_bytes_identical_across_responses": identical, "events": c.events,
	}))
	return failure, c.save(directory)
}

type capture struct {
	client *webclient.Client
	files  map[string][]byte
	events []body
}

// ask records one exchange, and returns the receipt in a successful answer.
func (c *capture) ask(ctx context.Context, file string, request webclient.Request) (receipt string) {
	event := body{
		"method": request.Method, "url": c.client.Origin() + request.Path, "status": nil,
		"response_file": file, "captured_at": time.Now().UTC().Format(time.RFC3339Nano),
	}
	c.events = append(c.events, event)
	response, err := c.client.Do(ctx, request)
	if err != nil {
		event["error"] = err.Error()
		return ""
	}
	c.files[file] = response.Body
	event["status"], event["sha256"] = response.Status, fmt.Sprintf("%x", sha256.Sum256(response.Body))
	if fields, _ := decodeFields(response.Body); response.Status == http.StatusOK {
		receipt, _ = fields["receipt_b64"].(string)
	}
	return receipt
}

func (c *capture) save(directory string) error {
	var sums []byte
	for _, name := range slices.Sorted(maps.Keys(c.files)) {
		sums = fmt.Appendf(sums, "%x  %s\n", sha256.Sum256(c.files[name]), name)
		if err := os.WriteFile(filepath.Join(directory, name), c.files[name], 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(directory, "SHA256SUMS"), sums, 0o644)
}
