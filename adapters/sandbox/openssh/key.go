// Package openssh runs the installed OpenSSH client with a throwaway key, and none of the user's own settings.
package openssh

import (
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"

	"golang.org/x/crypto/ssh"
)

// Key is a client's key pair.
type Key struct {
	// Public is the key as authorized_keys lists it, with no options and no comment.
	Public      string
	Fingerprint string
	path        string
}

// NewKey makes a key, and keeps its private half in dir.
func NewKey(dir string) (*Key, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	wire, err := ssh.NewPublicKey(public)
	if err != nil {
		return nil, err
	}
	block, err := ssh.MarshalPrivateKey(private, "")
	if err != nil {
		return nil, err
	}
	file, err := os.CreateTemp(dir, "id_ed25519_")
	if err != nil {
		return nil, err
	}
	defer file.Close()
	key := &Key{strings.TrimSpace(string(ssh.MarshalAuthorizedKey(wire))), ssh.FingerprintSHA256(wire), file.Name()}
	return key, pem.Encode(file, block)
}

// Command returns ssh, ready to log in at the address. It takes any host key. Flags go before the host, and command after it.
func (k *Key) Command(ctx context.Context, address string, flags []string, command ...string) *exec.Cmd {
	host, port, _ := net.SplitHostPort(address) // ssh itself reports a bad one
	return exec.CommandContext(ctx, "ssh", slices.Concat(flags, []string{
		"-F", os.DevNull, "-i", k.path, "-p", port, "-o", "IdentitiesOnly=yes", "-o", "IdentityAgent=none", "-o", "BatchMode=yes",
		"-o", "StrictHostKeyChecking=no", "-o", "UserKnownHostsFile=" + os.DevNull, "-o", "LogLevel=ERROR", "--", host,
	}, command)...)
}
