package witness

import (
	"bytes"
	"crypto/ed25519"
	"crypto/x509"
	"encoding/hex"
	"encoding/json"
	"encoding/pem"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/indoubt/indoubt/adapters/adaptertest"
)

func readVector(t *testing.T, into any, path ...string) []byte {
	t.Helper()
	file, err := os.ReadFile(adaptertest.Vector(t, append([]string{"witness", "scitt-cose"}, path...)...))
	if err == nil && into != nil {
		err = json.Unmarshal(file, into)
	}
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func unhex(spelling string) []byte {
	decoded, _ := hex.DecodeString(strings.ReplaceAll(spelling, " ", ""))
	return decoded
}

// judge returns the check that a receipt fails, or its root.
func judge(encoded []byte, entry string, key ed25519.PublicKey) string {
	r, err := parseReceipt(encoded)
	if err != nil {
		return CheckProfile
	}
	root, err := r.authenticate(Hash(unhex(entry)), key)
	if err != nil {
		return CheckInclusion
	}
	return root.String()
}

func TestReceiptOnlyVectors(t *testing.T) {
	for folder, failing := range map[string]string{"valid-eddsa": "", "fail-tampered-path": CheckInclusion, "fail-unsupported-vds": CheckProfile} {
		var expected struct {
			Entry string `json:"leaf_entry"`
			Root  string `json:"reconstructed_root"`
		}
		readVector(t, &expected, folder, "expected.json")
		block, _ := pem.Decode(readVector(t, nil, folder, "log-key.pub"))
		key, err := x509.ParsePKIXPublicKey(block.Bytes)
		if err != nil {
			t.Fatal(err)
		}
		if got := judge(readVector(t, nil, folder, "receipt.cose"), expected.Entry, key.(ed25519.PublicKey)); got != failing+expected.Root {
			t.Errorf("%s: got %s", folder, got)
		}
	}

	var excerpt struct {
		Entry string `json:"entry_hash_hex"`
		Key   string `json:"authority_public_key_hex"`
		Cases []struct {
			Name    string
			Accept  bool
			Receipt []byte `json:"receipt_b64"`
		}
	}
	if readVector(t, &excerpt, "receipt-cases.json"); len(excerpt.Cases) == 0 {
		t.Fatal("no cases")
	}
	for _, c := range excerpt.Cases {
		if got := judge(c.Receipt, excerpt.Entry, unhex(excerpt.Key)); (got != CheckProfile && got != CheckInclusion) != c.Accept {
			t.Errorf("%s: got %s", c.Name, got)
		}
	}
}

// wellFormed is a receipt for the only leaf of a tree, with a blank signature.
var wellFormed = "d2 84 47 a2 01 27 19018b 01 a1 19018c a1 20 81 44 83 01 00 80 f6 5840" + strings.Repeat("00", 64) + " "

func TestReceiptsMustBeStrictCBOR(t *testing.T) {
	if _, err := parseReceipt(unhex(wellFormed)); err != nil {
		t.Fatal(err)
	}
	for name, edit := range map[string][2]string{
		"no tag":               {"d2 84", "84"},
		"another tag":          {"d2 84", "d1 84"},
		"a long array head":    {"d2 84", "d2 9804"},
		"a long integer":       {"47 a2 01 27", "48 a2 1801 27"},
		"a long proof integer": {"44 83 01", "45 83 1801"},
		"a repeated key":       {"47 a2 01 27", "49 a3 01 27 01 27"},
		"an indefinite list":   {"44 83 01 00 80", "45 83 01 00 9fff"},
		"a float size":         {"44 83 01", "46 83 f93c00"},
		"an inner tag":         {"44 83 01", "46 83 c24101"},
		"undefined for null":   {"f6", "f7"},
		"an attached payload":  {"f6", "40"},
		"an empty header":      {"47 a2 01 27 19018b 01", "40"},
		"no proof":             {"81 44 83 01 00 80", "80"},
		"two proofs":           {"81 44 83 01 00 80", "82 4483010080 4483010080"},
		"a consistency proof":  {"a1 20 81", "a2 21 80 20 81"},
		"an index past size":   {"83 01 00", "83 01 01"},
		"a negative index":     {"83 01 00", "83 01 20"},
		"a size past 2^62":     {"44 83 01", "4c 83 1b4000000000000001"},
		"a short node":         {"44 83 01 00 80", "46 83 02 00 81 4100"},
		"a short signature":    {"584000", "583f"},
		"trailing bytes":       {"0000 ", "000000"},
	} {
		if !strings.Contains(wellFormed, edit[0]) {
			t.Fatalf("%s edits nothing", name)
		}
		if _, err := parseReceipt(unhex(strings.Replace(wellFormed, edit[0], edit[1], 1))); err == nil {
			t.Errorf("a receipt with %s was accepted", name)
		}
	}
}

func FuzzParseReceipt(f *testing.F) {
	f.Add(unhex(wellFormed))
	f.Add(unhex(strings.Replace(wellFormed, "47 a2 01 27", "52 a4 04 4161 0f a3 06 01 01 6161 02 6162 01 27", 1)))
	key := ed25519.NewKeyFromSeed(bytes.Repeat([]byte{1}, ed25519.SeedSize)).Public().(ed25519.PublicKey)
	f.Fuzz(func(t *testing.T, encoded []byte) {
		if got := judge(encoded, strings.Repeat("00", 32), key); !slices.Contains([]string{CheckProfile, CheckInclusion}, got) {
			t.Errorf("a receipt that nobody signed has root %s", got)
		}
	})
}
