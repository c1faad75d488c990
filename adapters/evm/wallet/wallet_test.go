package wallet_test

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/crypto"

	"github.com/indoubt/indoubt/adapters/evm/wallet"
)

const hexKey = "00000000000000000000000000000000000000000000000000000000000abcde"

func says(phrase string) func() (string, error) { return func() (string, error) { return phrase, nil } }

// saved returns a folder with one key, and that key's file.
func saved(tb testing.TB) (wallet.Folder, wallet.Entry, []byte) {
	folder := wallet.Folder{Path: filepath.Join(tb.TempDir(), "keys"), Light: true}
	key, _ := crypto.HexToECDSA(hexKey)
	_, addErr := folder.Add(key, "right")
	entries, listErr := folder.List()
	if err := errors.Join(addErr, listErr); err != nil || len(entries) != 1 {
		tb.Fatal(entries, err)
	}
	file, err := os.ReadFile(entries[0].File)
	if err != nil {
		tb.Fatal(err)
	}
	return folder, entries[0], file
}

func TestAKeyIsSavedEncryptedForItsOwnerAlone(t *testing.T) {
	folder, entry, file := saved(t)
	key, err := keystore.DecryptKey(file, "right")
	if info, _ := os.Stat(entry.File); err != nil || key.Address != entry.Address || info.Mode().Perm() != 0o600 || bytes.Contains(file, []byte(hexKey)) {
		t.Fatalf("go-ethereum reads %v, %v", key, err)
	}
	if added, err := folder.Add(key.PrivateKey, "right"); added || err != nil {
		t.Errorf("added twice: %t, %v", added, err)
	}
	other, _ := crypto.GenerateKey()
	for _, passphrase := range []string{"wrong", ""} {
		if _, err := folder.Add(other, passphrase); err == nil || !strings.Contains(err.Error(), "passphrase") {
			t.Errorf("with %q: %v", passphrase, err)
		}
	}
}

func TestKeysAreReadAsPeopleSaveThem(t *testing.T) {
	_, entry, file := saved(t)
	for _, input := range []string{hexKey, "\ufeff0x" + hexKey + "\r\n", " 0X" + strings.ToUpper(hexKey), "\ufeff" + string(file) + "\r\n"} {
		if key, err := wallet.ParseKey([]byte(input), says("right")); err != nil || crypto.PubkeyToAddress(key.PublicKey) != entry.Address {
			t.Errorf("%q: %v", input, err)
		}
	}
	for input, want := range map[string]string{
		hexKey[1:]: "64 hex digits", strings.Repeat("0", 64): "64 hex digits", string(file): "wrong passphrase", "{}": "malformed",
		strings.Replace(string(file), `"n":2`, `"n":1073741824`, 1): "more work", strings.Replace(string(file), `"salt"`, `"pepper"`, 1): "malformed",
	} {
		if _, err := wallet.ParseKey([]byte(input), says("wrong")); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "abcde") {
			t.Errorf("%q: %v", input, err)
		}
	}
}

func TestARetiredKeyIsKeptAndAFailedRetirementUndone(t *testing.T) {
	folder, entry, file := saved(t)
	if _, err := folder.Retire(entry, func() error { return errors.New("in use") }); err == nil {
		t.Error("the failure was lost")
	}
	keptAt, err := folder.Retire(entry, func() error { return nil })
	kept, _ := os.ReadFile(keptAt)
	if left, _ := folder.List(); err != nil || len(left) != 0 || !bytes.Equal(kept, file) {
		t.Errorf("%d left, %v", len(left), err)
	}
}

func TestADamagedKeyFileIsNamedAndOtherFilesArePassedOver(t *testing.T) {
	folder, entry, file := saved(t)
	if err := os.WriteFile(filepath.Join(folder.Path, "notes.json"), []byte("{}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if entries, err := folder.List(); err != nil || len(entries) != 1 {
		t.Fatalf("beside another file: %v, %v", entries, err)
	}
	for _, content := range [][]byte{nil, file[:len(file)/2]} {
		if err := os.WriteFile(entry.File, content, 0o600); err != nil {
			t.Fatal(err)
		}
		if _, err := folder.List(); err == nil || !strings.Contains(err.Error(), entry.File) {
			t.Errorf("cut to %d bytes: %v", len(content), err)
		}
	}
}

func FuzzParseKey(f *testing.F) {
	_, _, file := saved(f)
	f.Add(file)
	f.Add([]byte(hexKey))
	f.Fuzz(func(t *testing.T, input []byte) {
		if key, err := wallet.ParseKey(input, says("right")); (key == nil) == (err == nil) {
			t.Errorf("got %v, %v", key, err)
		}
	})
}
