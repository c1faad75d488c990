// Package wallet keeps signing keys in a folder, in go-ethereum's encrypted keystore format.
// Addresses can be listed without the passphrase.
package wallet

import (
	"bytes"
	"crypto/ecdsa"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/ethereum/go-ethereum/accounts/keystore"
	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"github.com/google/uuid"

	"github.com/indoubt/indoubt/adapters/durable"
	"github.com/indoubt/indoubt/adapters/setting"
	"github.com/indoubt/indoubt/core/problem"
	"github.com/indoubt/indoubt/core/text"
)

// Folder is one target's keys. They all have the same passphrase.
type Folder struct {
	Path string
	// Light makes new keys quick to unlock, and quick to crack. It is for keys that guard nothing.
	Light bool
}

// Entry is a key's file.
type Entry struct {
	Address common.Address
	File    string
}

// keyFileName is how Add, and go-ethereum, name a key's file.
var keyFileName = regexp.MustCompile(`(?i)^([0-9a-f]{40}\.json|UTC--.*--[0-9a-f]{40})$`)

// List returns the keys in order of address. It passes over other files, unless one is named
// as a key is: a wallet that went missing in silence would leave its transactions unwatched.
func (f Folder) List() ([]Entry, error) {
	files, err := os.ReadDir(f.Path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, problem.BadInput("cannot read the keystore: %w", err)
	}
	var entries []Entry
	for _, file := range files {
		if file.IsDir() || strings.HasPrefix(file.Name(), ".") {
			continue
		}
		path := filepath.Join(f.Path, file.Name())
		content, err := setting.Path(path).ReadText()
		if err != nil {
			return nil, err
		}
		var key struct{ Address string }
		if json.Unmarshal(content, &key) == nil && common.IsHexAddress(key.Address) {
			entries = append(entries, Entry{common.HexToAddress(key.Address), path})
		} else if keyFileName.MatchString(file.Name()) {
			return nil, problem.BadInput("the key file %s is damaged", path).Then("restore it from a backup, or move it out of that folder")
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return a.Address.Cmp(b.Address) })
	return slices.CompactFunc(entries, func(a, b Entry) bool { return a.Address == b.Address }), nil
}

// Unlock decrypts the key.
func (e Entry) Unlock(passphrase string) (*ecdsa.PrivateKey, error) {
	content, err := setting.Path(e.File).ReadText()
	if err != nil {
		return nil, err
	}
	key, err := decrypt(content, passphrase)
	if err != nil {
		return nil, fmt.Errorf("wallet %s: %w", e.Address, err)
	}
	if crypto.PubkeyToAddress(key.PublicKey) != e.Address {
		return nil, problem.BadInput("%s holds the key of another address than it names", e.File)
	}
	return key, nil
}

// ParseKey reads a private key in hex, or a keystore file, for which it asks for the passphrase.
// No error quotes the input.
func ParseKey(input []byte, passphrase func() (string, error)) (*ecdsa.PrivateKey, error) {
	input, err := text.Decode(input)
	if input = bytes.TrimSpace(input); err == nil && bytes.HasPrefix(input, []byte("{")) {
		phrase, err := passphrase()
		if err != nil {
			return nil, err
		}
		return decrypt(input, phrase)
	}
	key, err := crypto.HexToECDSA(strings.TrimPrefix(strings.ToLower(string(input)), "0x"))
	if err != nil {
		return nil, problem.BadInput("that is not a private key").Then("give 64 hex digits, or a keystore file")
	}
	return key, nil
}

// Bounds on a file's own demands, at four times go-ethereum's standard.
const (
	maxScryptWork = 4 * keystore.StandardScryptN * 8
	maxRounds     = 10_000_000
)

func decrypt(content []byte, passphrase string) (key *ecdsa.PrivateKey, err error) {
	malformed := problem.BadInput("the keystore file is malformed, or asks for more work than the limit")
	var file struct {
		Crypto struct {
			KDFParams struct{ N, R, P, C, DKLen float64 }
		}
	}
	err = json.Unmarshal(content, &file)
	if kdf := file.Crypto.KDFParams; err != nil || kdf.N*kdf.R*kdf.P > maxScryptWork || kdf.C > maxRounds || kdf.DKLen > 64 {
		return nil, malformed
	}
	defer func() {
		if recover() != nil { // go-ethereum asserts the types and lengths of the file's parameters
			key, err = nil, malformed
		}
	}()
	decrypted, err := keystore.DecryptKey(content, passphrase)
	if errors.Is(err, keystore.ErrDecrypt) {
		return nil, problem.BadInput("wrong passphrase").Then("type the one that the key was saved with, or set INDOUBT_PASSPHRASE to it")
	} else if err != nil {
		return nil, malformed
	}
	return decrypted.PrivateKey, nil
}

// Add encrypts the key into the folder. It reports false, and changes nothing, if the key is already there.
func (f Folder) Add(key *ecdsa.PrivateKey, passphrase string) (added bool, err error) {
	if passphrase == "" {
		return false, problem.BadInput("the passphrase is empty").Then("type one, or set INDOUBT_PASSPHRASE")
	}
	entries, err := f.List()
	if err != nil {
		return false, err
	}
	if len(entries) > 0 {
		if _, err := entries[0].Unlock(passphrase); err != nil {
			return false, fmt.Errorf("all wallets of a target share one passphrase: %w", err)
		}
	}
	address := crypto.PubkeyToAddress(key.PublicKey)
	if slices.ContainsFunc(entries, func(e Entry) bool { return e.Address == address }) {
		return false, nil
	}
	n, p := keystore.StandardScryptN, keystore.StandardScryptP
	if f.Light {
		n, p = 2, 1
	}
	encrypted, err := keystore.EncryptKey(&keystore.Key{Id: uuid.New(), Address: address, PrivateKey: key}, passphrase, n, p)
	if err == nil {
		err = durable.Write(filepath.Join(f.Path, fmt.Sprintf("%x.json", address)), encrypted, 0o600)
	}
	return err == nil, err
}

// Retire takes a key out of use, and puts it back if confirm then fails. The file moves to
// the subfolder "removed", whose path is returned: it may be the only copy of a key that holds funds.
func (f Folder) Retire(e Entry, confirm func() error) (keptAt string, err error) {
	keptAt = filepath.Join(f.Path, "removed", filepath.Base(e.File))
	if err := os.MkdirAll(filepath.Dir(keptAt), 0o700); err != nil {
		return "", err
	}
	if err := os.Rename(e.File, keptAt); err != nil {
		return "", err
	}
	if err := confirm(); err != nil {
		return "", errors.Join(err, os.Rename(keptAt, e.File))
	}
	return keptAt, nil
}
