# Releases are static, so nothing here needs a C compiler but `make test RACE=1`.
export CGO_ENABLED := $(if $(RACE),1,0)

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null)
BUILD   := -trimpath -ldflags "-s -w -X github.com/indoubt/indoubt/cmd/internal/cli.Version=$(VERSION)"
export VERSION BUILD

.PHONY: demo build install test lint bench torture fuzz capture dist clean

demo: ## open the console on a sandbox; ARGS=--headless prints a config path instead
	@go build $(BUILD) -o bin/ ./cmd/indoubt-demo
	@bin/indoubt-demo $(ARGS)

build: ## build bin/indoubt and bin/indoubt-demo
	go build $(BUILD) -o bin/ ./cmd/indoubt ./cmd/indoubt-demo

install: ## install both into GOBIN
	go install $(BUILD) ./cmd/indoubt ./cmd/indoubt-demo

# SQLite's memory lies outside Go's heap, where the detector sees nothing, and watching it is slow.
DETECT := -race -gcflags=modernc.org/sqlite/lib=-race=false -gcflags=modernc.org/libc/...=-race=false
test: ## run the tests; RACE=1 adds the race detector
	go test $(if $(RACE),$(DETECT)) $(ARGS) ./...

lint: ## golangci-lint and go vet, on tests and benchmarks too
	lint=$$(go tool -C .ci/tools -n golangci-lint) && $$lint run && cd cmd/bench && $$lint run
	go vet ./...
	go vet -C cmd/bench ./...

bench: ## measure beside the peers; ARGS='-run river -scale 0.1' narrows it
	go run -C cmd/bench . $(ARGS)

torture: ## the whole crash campaign
	go run ./cmd/internal/torture $(ARGS)

FUZZTIME ?= 40s
fuzz: ## every fuzz target in turn, each for FUZZTIME
	@git grep -o '^func Fuzz[A-Za-z]*' | while IFS=': ' read -r file _ name; do \
		echo "$$name"; go test -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) "./$${file%/*}" || exit; \
	done

capture: ## redraw the README's picture from the running demo
	go run ./cmd/internal/capture

dist: ## release archives and their checksums, in dist/
	bash .ci/dist

clean:
	rm -rf bin dist
