package rekor

import (
	"encoding/hex"
	"encoding/json"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

const (
	entriesPath = "/api/v1/log/entries"
	maxRequest  = 8 << 20
	uuidDigits  = 64
)

var entryIDPattern = regexp.MustCompile(`^([0-9a-fA-F]{64}|[0-9a-fA-F]{80})$`)

func (l *Log) ServeHTTP(w http.ResponseWriter, r *http.Request) { l.routes.ServeHTTP(w, r) }

func (l *Log) newRoutes() http.Handler {
	routes := http.NewServeMux()
	routes.HandleFunc("POST "+entriesPath, l.create)
	routes.HandleFunc("GET "+entriesPath, l.getByIndex)
	routes.HandleFunc("GET "+entriesPath+"/{id}", l.getByID)
	routes.HandleFunc("POST /api/v1/index/retrieve", l.searchIndex)
	routes.HandleFunc("GET /api/v1/log", l.info)
	routes.HandleFunc("GET /api/v1/log/proof", l.consistency)
	routes.HandleFunc("GET /api/v1/log/publicKey", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(l.PublicKey()) })
	return routes
}

func (l *Log) create(w http.ResponseWriter, r *http.Request) {
	proposal, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxRequest))
	if err != nil {
		refuse(w, http.StatusInternalServerError, err.Error()) // not 413, as on the real server
		return
	}
	content, err := canonicalize(proposal)
	if err != nil {
		refuse(w, http.StatusBadRequest, "error processing entry: "+err.Error())
		return
	}
	added, isNew := l.sequence(content)
	id := added.entry().ID
	w.Header().Set("Location", entriesPath+"/"+id)
	if !isNew {
		refuse(w, http.StatusConflict, "an equivalent entry already exists in the transparency log with UUID "+id)
		return
	}
	if r.Context().Err() != nil {
		return // the leaf has landed, and is never indexed
	}
	l.index(added)
	w.Header().Set("ETag", id)
	l.serveEntry(w, http.StatusCreated, func(s *shard) *leaf {
		if s.id != added.shard.id {
			return nil
		}
		return s.byUUID[added.uuid]
	})
}

func (l *Log) getByID(w http.ResponseWriter, r *http.Request) {
	id := strings.ToLower(r.PathValue("id"))
	if !entryIDPattern.MatchString(id) {
		refuse(w, http.StatusUnprocessableEntity, "entryUUID in path should be 64 or 80 hex digits")
		return
	}
	uuid := id[len(id)-uuidDigits:]
	l.serveEntry(w, http.StatusOK, func(s *shard) *leaf {
		if id != uuid && id != entryID(s.id, uuid) {
			return nil
		}
		return s.byUUID[uuid]
	})
}

func (l *Log) getByIndex(w http.ResponseWriter, r *http.Request) {
	index, err := strconv.ParseUint(r.URL.Query().Get("logIndex"), 10, 63)
	if err != nil {
		refuse(w, http.StatusUnprocessableEntity, "logIndex in query should be a number, 0 or more")
		return
	}
	l.serveEntry(w, http.StatusOK, func(s *shard) *leaf {
		if index < s.offset || index-s.offset >= s.tree.Size() {
			return nil
		}
		return s.leaves[index-s.offset]
	})
}

// serveEntry answers with the first leaf that find returns, under a fresh SET and checkpoint.
func (l *Log) serveEntry(w http.ResponseWriter, status int, find func(*shard) *leaf) {
	found, at, path := l.prove(find)
	if found == nil {
		w.WriteHeader(http.StatusNotFound)
		return
	}
	entry := object{"body": found.body, "integratedTime": found.time, "logID": hex.EncodeToString(l.id[:]), "logIndex": found.entry().Index}
	promise := l.signer.sign(must(json.Marshal(entry)))
	entry["verification"] = object{
		"signedEntryTimestamp": promise,
		"inclusionProof": object{
			"logIndex": found.position, "treeSize": at.size, "rootHash": hex.EncodeToString(at.root),
			"hashes": hexes(path), "checkpoint": l.checkpoint(at),
		},
	}
	answer(w, status, object{found.entry().ID: entry})
}

func (l *Log) prove(find func(*shard) *leaf) (*leaf, head, [][]byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range slices.Backward(l.shards) {
		if found := find(s); found != nil {
			return found, s.head(), must(s.tree.InclusionProof(found.position, s.tree.Size()))
		}
	}
	return nil, head{}, nil
}

func (l *Log) searchIndex(w http.ResponseWriter, r *http.Request) {
	var query struct{ Hash string }
	if err := json.NewDecoder(r.Body).Decode(&query); err != nil {
		refuse(w, http.StatusBadRequest, err.Error())
		return
	}
	ids := []string{}
	l.mu.Lock()
	for _, hit := range l.search["sha256:"+strings.TrimPrefix(strings.ToLower(query.Hash), "sha256:")] {
		ids = append(ids, hit.entry().ID)
	}
	l.mu.Unlock()
	answer(w, http.StatusOK, ids)
}

func (l *Log) info(w http.ResponseWriter, _ *http.Request) {
	var heads []head
	l.mu.Lock()
	for _, s := range l.shards {
		heads = append(heads, s.head())
	}
	l.mu.Unlock()
	var inactive []object
	for _, h := range heads[:len(heads)-1] {
		inactive = append(inactive, l.describe(h))
	}
	active := l.describe(heads[len(heads)-1])
	active["inactiveShards"] = inactive
	answer(w, http.StatusOK, active)
}

func (l *Log) describe(h head) object {
	return object{"treeID": strconv.FormatInt(h.tree, 10), "treeSize": h.size, "rootHash": hex.EncodeToString(h.root), "signedTreeHead": l.checkpoint(h)}
}

func (l *Log) consistency(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	first, firstErr := strconv.ParseUint(query.Get("firstSize"), 10, 63)
	last, lastErr := strconv.ParseUint(query.Get("lastSize"), 10, 63)
	if firstErr != nil || lastErr != nil || first == 0 || last == 0 {
		refuse(w, http.StatusUnprocessableEntity, "firstSize and lastSize in query should be 1 or more")
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	asked := l.active()
	for _, s := range l.shards {
		if strconv.FormatInt(s.id, 10) == query.Get("treeID") {
			asked = s
		}
	}
	if first > last || last > asked.tree.Size() {
		refuse(w, http.StatusBadRequest, "the sizes must be in order, and within the tree")
		return
	}
	// As on the real server, the root is the newest one and not that at lastSize.
	answer(w, http.StatusOK, object{"hashes": hexes(must(asked.tree.ConsistencyProof(first, last))), "rootHash": hex.EncodeToString(asked.tree.Hash())})
}

func hexes(hashes [][]byte) []string {
	encoded := make([]string, len(hashes))
	for i, hash := range hashes {
		encoded[i] = hex.EncodeToString(hash)
	}
	return encoded
}

func refuse(w http.ResponseWriter, status int, message string) {
	answer(w, status, object{"code": status, "message": message})
}

func answer(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(must(json.Marshal(body)), '\n'))
}
