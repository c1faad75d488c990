package witness

import (
	"crypto/ed25519"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"io"
	"maps"
	"net/http"
)

const (
	contentType = "application/cll-checkpoint+json"
	maxBody     = 65536
)

type body = map[string]any

func (w *Witness) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range map[string]func(*http.Request) (int, body){
		"POST /checkpoints":          w.submit,
		"GET /checkpoints/{log...}":  w.readLog,
		"GET /v1/inclusion/{digest}": w.readInclusion,
		"GET /.well-known/did.json":  w.publishKey,
	} {
		mux.HandleFunc(pattern, func(out http.ResponseWriter, r *http.Request) {
			status, answer := handle(r)
			out.Header().Set("Content-Type", "application/json")
			out.WriteHeader(status)
			_ = json.NewEncoder(out).Encode(answer)
		})
	}
	return mux
}

func refuse(status int, detail string) (int, body) { return status, body{"detail": detail} }

func (w *Witness) submit(r *http.Request) (int, body) {
	checkpoint, _ := io.ReadAll(r.Body)
	if len(checkpoint) > maxBody {
		return refuse(http.StatusRequestEntityTooLarge, "the checkpoint is too large")
	}
	fields, err := decodeFields(checkpoint)
	if err != nil || r.Header.Get("Content-Type") != contentType {
		return refuse(http.StatusBadRequest, "not a JSON checkpoint")
	}
	for _, name := range signedFields {
		if fields[name] == nil {
			return refuse(http.StatusBadRequest, "the checkpoint lacks "+name)
		}
	}
	logID, _ := fields["log_id"].(string)
	w.mu.Lock()
	key, _ := hex.DecodeString(w.enrolled[logID])
	w.mu.Unlock()
	if len(key) == 0 {
		return refuse(http.StatusBadRequest, "this log is not enrolled")
	}
	spelling, _ := fields["signature"].(string)
	signature, _ := hex.DecodeString(spelling)
	digest := signingDigest(fields)
	if !ed25519.Verify(key, []byte(digest), signature) {
		return refuse(http.StatusUnauthorized, "the signature fails under the enrolled key")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.latest[logID] = fields
	return http.StatusOK, w.register(digest).acknowledgement()
}

func (e *entry) answer() body {
	return body{"receipt_b64": e.receipt, "entry_hash": hex.EncodeToString(e.hash), "leaf_index": e.index, "tree_size": e.size}
}

func (e *entry) acknowledgement() body {
	answer := e.answer()
	answer["entry_hash_scheme"], answer["grade"] = "legacy", grade
	return answer
}

func (w *Witness) readLog(r *http.Request) (int, body) {
	w.mu.Lock()
	defer w.mu.Unlock()
	fields := w.latest[r.PathValue("log")]
	if fields == nil {
		return refuse(http.StatusNotFound, "this log was never seen")
	}
	answer := body{"log_id": fields["log_id"], "equivocations": []any{}}
	if e := w.stored[signingDigest(fields)]; e != nil && w.options.Profile != Wide {
		maps.Copy(answer, e.acknowledgement())
		for _, name := range []string{"mmr_size", "root", "prev_size", "prev_root", "key_id", "timestamp"} {
			answer[name] = fields[name]
		}
	}
	return http.StatusOK, answer
}

func (w *Witness) readInclusion(r *http.Request) (int, body) {
	digest := r.PathValue("digest")
	if raw, err := hex.DecodeString(digest); err != nil || len(raw) != 32 {
		return refuse(http.StatusBadRequest, "the digest must be 64 hex digits")
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	e := w.stored[digest]
	if e == nil {
		return refuse(http.StatusNotFound, "no stored receipt")
	}
	path := []string{}
	for _, node := range e.path {
		path = append(path, hex.EncodeToString(node))
	}
	answer := e.answer()
	maps.Copy(answer, body{"capsule_id": digest, "leaf_hash": hex.EncodeToString(e.leaf), "root_hash": hex.EncodeToString(e.root), "audit_path": path})
	return http.StatusOK, answer
}

func (w *Witness) publishKey(*http.Request) (int, body) {
	w.mu.Lock()
	defer w.mu.Unlock()
	jwk := body{"kty": "OKP", "crv": "Ed25519", "x": base64.RawURLEncoding.EncodeToString(w.key.Public().(ed25519.PublicKey))}
	return http.StatusOK, body{"id": Issuer, "verificationMethod": []body{{"id": Issuer + "#" + w.keyID(), "type": "JsonWebKey2020", "publicKeyJwk": jwk}}}
}
