// Package rekorv2 runs the real Rekor v2 server, on files and with no antispam, so that a repeat makes a second leaf.
package rekorv2

import (
	"context"
	"crypto"
	"crypto/ed25519"
	"crypto/sha256"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

// Origin is the name in the log's checkpoints.
const Origin = "tiles.invalid"

// TrustedRoot returns a root that pins a log of that origin.
func TrustedRoot(key crypto.PublicKey) []byte {
	der, _ := x509.MarshalPKIXPublicKey(key) // it fails only for a type of key that it does not know
	id := sha256.Sum256(der)
	if key, ok := key.(ed25519.PublicKey); ok {
		id = sha256.Sum256(append([]byte(Origin+"\n\x01"), key...))
	}
	type object = map[string]any
	root, _ := json.Marshal(object{"tlogs": []object{{
		"baseUrl": "https://" + Origin, "logId": object{"keyId": id[:]},
		"publicKey": object{"rawBytes": der, "validFor": object{"start": "2020-01-01T00:00:00Z"}},
	}}})
	return root
}

// Server passes writes to the program, and serves its tiles under /api/v2.
type Server struct {
	http.Handler
	checkpoint string
	stop       context.CancelFunc
	ended      chan struct{}
}

// Start runs the POSIX server of rekor-tiles in an empty folder, and returns once it has signed a checkpoint.
func Start(ctx context.Context, program, dir string, key crypto.Signer) (*Server, error) {
	keyFile, storage := filepath.Join(dir, "key.pem"), filepath.Join(dir, "log")
	ports, err := freePorts(3)
	if err = errors.Join(err, writeKey(keyFile, key), os.Mkdir(storage, 0o700)); err != nil {
		return nil, err
	}
	s := &Server{checkpoint: filepath.Join(storage, "checkpoint"), ended: make(chan struct{})}
	ctx, s.stop = context.WithCancel(ctx)
	process := exec.CommandContext(ctx, program, "serve", "--hostname="+Origin, "--storage-dir="+storage, "--signer-filepath="+keyFile,
		"--checkpoint-interval=200ms", "--http-address=127.0.0.1", "--grpc-address=127.0.0.1",
		"--http-port="+ports[0], "--http-metrics-port="+ports[1], "--grpc-port="+ports[2])
	var output strings.Builder
	process.Stdout, process.Stderr = &output, &output
	if err := process.Start(); err != nil {
		s.stop()
		return nil, err
	}
	go func() { _ = process.Wait(); close(s.ended) }()

	address := &url.URL{Scheme: "http", Host: "127.0.0.1:" + ports[0]}
	for !s.healthy(address) {
		select {
		case <-s.ended:
			s.stop()
			return nil, fmt.Errorf("the Rekor v2 server ended:\n%s", &output)
		case <-time.After(20 * time.Millisecond):
		}
	}
	front := http.NewServeMux()
	front.Handle("POST /", httputil.NewSingleHostReverseProxy(address))
	front.Handle("GET /api/v2/", http.StripPrefix("/api/v2", http.FileServer(http.Dir(storage))))
	s.Handler = front
	return s, nil
}

// Close ends the program.
func (s *Server) Close() {
	s.stop()
	<-s.ended
}

// Leaves is the size in the latest checkpoint, or -1 if there is none.
func (s *Server) Leaves() int {
	note, _ := os.ReadFile(s.checkpoint)
	leaves := -1
	_, _ = fmt.Sscanf(string(note), Origin+"\n%d\n", &leaves)
	return leaves
}

func (s *Server) healthy(address *url.URL) bool {
	response, err := http.Get(address.JoinPath("healthz").String())
	if err != nil {
		return false
	}
	defer response.Body.Close()
	return response.StatusCode == http.StatusOK && s.Leaves() >= 0
}

func writeKey(path string, key crypto.Signer) error {
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return err
	}
	return os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der}), 0o600)
}

func freePorts(n int) ([]string, error) {
	ports := make([]string, n)
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports[i] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
