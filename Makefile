# Tools are pinned here and built into bin/, so that they stay out of go.mod.
GOLANGCI_LINT  := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
CONTROLLER_GEN := sigs.k8s.io/controller-tools/cmd/controller-gen@v0.20.1
ACTIONLINT     := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
STRESS         := golang.org/x/tools/cmd/stress@v0.53.0

.PHONY: build test browser-test race lint generate demo fuzz bin/flakekit

build: bin/flakekit

bin/flakekit:
	go build -o $@ ./cmd/flakekit

test:
	go test ./...

browser-test:
	go test -tags browser -run Chromium ./internal/report

# The packages whose code runs on their users' goroutines, or on many of its own.
race:
	go test -race ./testkit/... ./conflictinjector/... ./internal/fault/... ./examples/incidents/... ./stress/...

lint: bin/golangci-lint bin/actionlint
	go build ./...
	go vet -tags flaky,browser ./...
	bin/golangci-lint run
	bin/actionlint

generate: bin/controller-gen
	bin/controller-gen object crd paths=./examples/kuberay-like/api/... output:crd:dir=examples/kuberay-like/crds

demo: bin/flakekit
	@scripts/demo.sh

FUZZTIME ?= 20s
fuzz:
	@git grep -Eo '^func Fuzz[A-Za-z0-9]+' -- '*_test.go' | while IFS=': ' read -r file _ name; do \
		go test -run '^$$' -fuzz "^$$name$$" -fuzztime $(FUZZTIME) "./$$(dirname "$$file")" || exit 1; \
	done

bin/golangci-lint: TOOL := $(GOLANGCI_LINT)
bin/controller-gen: TOOL := $(CONTROLLER_GEN)
bin/actionlint: TOOL := $(ACTIONLINT)
bin/stress: TOOL := $(STRESS)
bin/golangci-lint bin/controller-gen bin/actionlint bin/stress:
	GOBIN="$(CURDIR)/bin" go install $(TOOL)
