# build, test, demo and fuzz need only Go, and compat and bench also git. .ci/install gets what the rest need.

export SPILLWAY_RIG_DIR ?= $(HOME)/.cache/spillway-rig
export PATH := $(PATH):$(SPILLWAY_RIG_DIR)/bin
export PYTHONDONTWRITEBYTECODE := 1

PYTHON ?= python3
TESTFLAGS ?=
BENCH ?= .
FUZZTIME ?= 1000x
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

.DEFAULT_GOAL := build
.PHONY: help build test race compat demo lint fuzz e2e bench bench-peers validate validate-sglang validate-llamacpp validate-observe release clean

include reports/echarts.mk

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-19s%s\n", $$1, $$2 }' Makefile

build: echarts ## Build bin/spillway
	go build -o bin/ ./cmd/spillway

test: ## Run the tests; TESTFLAGS=-race adds the race detector
	go test $(TESTFLAGS) ./...

# Simulations are ten times slower under the detector, so of plan it runs only what covers each use of goroutines.
race: export CGO_ENABLED := 1
race: ## Run the tests of concurrent code under the race detector
	go test -race -count=1 ./internal/... ./loadgen/... ./model/record/... ./scenarios/... \
		-skip 'Calibrat|EachUnknownGets|SlowFits|Floods'
	go test -race -count=1 ./model/internal/sim -run SameSeed
	go test -race -count=1 ./model/plan -run 'ReferenceIncident|LessLoad|Sweep'

compat: ## Check that what worked with each release still does
	go -C validation/compat test -count=1 ./...

demo: build ## Run the whole job on a simulated server
	bin/spillway demo

lint: ## Check the Go, Python and shell sources
	.ci/lint

fuzz: ## Fuzz every parser; FUZZTIME=1m FUZZSEED=7 goes further
	.ci/fuzz $(FUZZTIME)

e2e: build ## Run, fit, plan and report against llama.cpp behind nginx
	$(PYTHON) validation/llamacpp/e2e.py

bench: ## Run the benchmarks; BENCH=regexp chooses some
	go test -p 1 -run '^$$' -bench '$(BENCH)' -benchmem -timeout 1h ./...
	go -C validation/compat test -run '^$$' -bench '$(BENCH)' -benchtime 5x

bench-peers: build ## Measure other load generators beside this one
	validation/peers/run

validate: ## Rebuild the accuracy tables from the measured runs in DATA=folder
	@test -n "$(DATA)" || { echo "Give the folder of measured runs: make validate DATA=folder" >&2; exit 2; }
	go run ./validation/accuracy -data "$(DATA)"

validate-sglang: build ## Check predictions and advice against SGLang on the CPU
	validation/sglang/run

validate-llamacpp: build ## Check the advised limit, the gate and --find-load against llama.cpp; needs a quiet machine
	$(PYTHON) validation/llamacpp/advice.py
	$(PYTHON) validation/llamacpp/error_rates.py
	$(PYTHON) validation/llamacpp/find_load.py

validate-observe: build ## Check observe on SGLang and vLLM behind LiteLLM; needs a quiet machine
	validation/observe/install.sh
	$(PYTHON) validation/observe/record.py
	$(PYTHON) validation/observe/score.py --write docs/accuracy.md

release: echarts ## Build archives and checksums in dist/
	.ci/release "$(VERSION)" $(PLATFORMS)

clean: ## Remove what build and release made
	rm -rf bin dist $(ECHARTS_FILE)
