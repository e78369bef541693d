# Needs only Go and make. `make help` lists the targets.

export CGO_ENABLED := 0

GOLANGCI_LINT_VERSION  := v2.15.0
CONTROLLER_GEN_VERSION := v0.21.0

VERSION ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)

# For `make dist`. BASE_URL is where the archives will be downloaded from, and goes into the krew manifest.
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
BASE_URL  ?=
IMAGE     ?= elbowroom

SEED     ?= 1
FUZZTIME ?= 30s

# RACE=1 runs the unit tests under the race detector, which needs cgo.
UNIT_TEST := $(if $(filter-out 0,$(RACE)),CGO_ENABLED=1 go test -race -timeout 20m,go test)

# The user's cache folder as Go finds it, beside the lab's programs.
ifeq ($(shell uname -s),Darwin)
CACHE := $(HOME)/Library/Caches
else
CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)
endif
TOOLS ?= $(CACHE)/elbowroom/tools

# $(call tool,PACKAGE,VERSION) installs a tool unless that very version is there.
tool = go version -m "$(TOOLS)/$(notdir $(1))" 2>/dev/null | grep -Eq '^[[:space:]]mod[[:space:]].*[[:space:]]$(2)([[:space:]]|$$)' || \
	{ echo "installing $(notdir $(1)) $(2) into $(TOOLS) (once)"; GOBIN="$(TOOLS)" go install $(1)@$(2); }

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help build dist test test-unit conformance lab lint generate demo soak fuzz bench compare

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-11s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Write bin/elbowroom and bin/elbowroom-controller
	go build -ldflags "-s -w -X github.com/elbowroom/elbowroom/internal/version.Version=$(VERSION)" -o bin/ ./cmd/...

dist: ## Write a release to dist/; takes VERSION, PLATFORMS, BASE_URL and IMAGE
	rm -rf dist
	go run ./hack/dist -version "$(VERSION)" -platforms "$(PLATFORMS)" -base-url "$(BASE_URL)" -image "$(IMAGE)"

# Packages under test/ start clusters, so they run one at a time. Go's test cache cannot see the programs that they run.
test: lab ## Run the unit tests and those on a real control plane; SLOW=1 adds the slowest, and RACE=1 needs a C compiler
	$(UNIT_TEST) $$(go list ./... | grep -v '/elbowroom/test/')
	go test -count 1 -p 1 -timeout 20m $$(go list ./test/... | grep -v '/test/e2e$$')
	ELBOWROOM_SLOW=$(filter-out 0,$(SLOW)) go test -count 1 -parallel 6 -timeout 60m ./test/e2e
	@echo
	@$(if $(filter-out 0,$(SLOW)),,echo "SKIPPED: the end-to-end tests that take minutes each. 'make test SLOW=1' runs them.")
	@echo "SKIPPED: the tests with Argo CD, AWS's Karpenter and the last release. 'make conformance' runs them."

test-unit: ## Run only the tests that need no cluster
	$(UNIT_TEST) -short ./...
	@echo
	@echo "SKIPPED: all that needs a real control plane: test/e2e, test/differential, and the clusters"
	@echo "SKIPPED: of test/lab and test/demo. Also the tests on large inputs. 'make test' runs them."

conformance: lab ## Test with Argo CD, AWS's Karpenter and the last release, which it installs; needs Linux and micromamba
	test/conformance/run "$(CACHE)/elbowroom/conformance"

soak: lab ## Hold the controller to its promises: 100,000 simulated repairs, and 30 minutes of faults on the lab; takes SEED
	ELBOWROOM_SIM_REPAIRS=100000 ELBOWROOM_SIM_MUTANTS=1 ELBOWROOM_SIM_SEED=$(SEED) go test -count 1 -v -timeout 90m ./test/sim
	ELBOWROOM_SLOW=1 ELBOWROOM_SOAK_TIME=30m ELBOWROOM_HOLD_TIME=5m ELBOWROOM_SOAK_SEED=$(SEED) go test -count 1 -v -timeout 70m -run '^TestSoak$$' ./test/e2e

# By default Go spends a minute on shrinking each new input, which leaves no time to try any.
fuzz: ## Fuzz each parser and the webhook; takes FUZZTIME
	@set -e; grep -rHo '^func Fuzz[A-Za-z]*' controllers internal providers | sed 's/:func / /' | while read -r file name; do \
		echo "$$name"; go test "./$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x; done

bench: lab ## Measure time and memory on large clusters, beside descheduler
	go test -run '^$$' -bench . -benchtime 1x -timeout 60m ./test/bench

compare: lab ## Run each example, and an upgrade of every node, under Karpenter alone, with its peers and with Elbowroom
	ELBOWROOM_COMPARE=90s go test -count 1 -v -parallel 6 -timeout 90m -run '^TestCompare' ./test/e2e

lab: ## Build the lab's programs (once; about 12 minutes on 2 cores)
	go run ./test/demo -prepare

lint: ## Run go vet and golangci-lint on all code, tests too
	@$(call tool,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,$(GOLANGCI_LINT_VERSION))
	go vet ./...
	"$(TOOLS)/golangci-lint" run ./...

generate: ## Write the deep-copy functions and the CRD from api/
	@$(call tool,sigs.k8s.io/controller-tools/cmd/controller-gen,$(CONTROLLER_GEN_VERSION))
	"$(TOOLS)/controller-gen" object crd paths=./api/... output:crd:dir=internal/install
	"$(TOOLS)/controller-gen" object paths=./providers/karpenter/nodeclass
	cp internal/install/elbowroom.dev_remediations.yaml charts/elbowroom/crd/
	cp internal/install/daemonset-priority.yaml charts/elbowroom/policies/

# Not `go run`, which on Ctrl-C reports a failure whatever the program does.
demo: build ## Break a local cluster and watch the repairs; KEEP=1 leaves it up
	go build -ldflags "-s -w" -o bin/demo ./test/demo
	@exec bin/demo -bin bin $(if $(filter-out 0,$(KEEP)),-keep)
