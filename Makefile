# Tests boot real VMs. The first run pulls their images into the ordinary cache.

GOTEST = go test -timeout 60m

.PHONY: build test test-all test-wide test-slow test-harnesses test-race test-firecracker test-firecracker-brief test-release soak lint lint-workflows bench bench-firecracker bench-memory

build:
	CGO_ENABLED=0 go build -o bin/sandbox ./cmd/sandbox

# The end-to-end packages take most of the time. `make test` runs the tests of theirs that QUICK
# names, and `make test-wide` all the others.
END_TO_END = scenarios|memory|hostile|soak
QUICK_SCRIPTS = usage|lifecycle|exec|run|cp|workspace|undo|network|sealed|snapshots|suspend|mounts|tools|mcp-stdio|memory|init|notes|sync|history
QUICK = ^TestScripts$$/^($(QUICK_SCRIPTS))$$

test:
	SANDBOX_DRIVER=qemu $(GOTEST) $$(go list ./... | grep -vE '/test/($(END_TO_END))(/|$$)')
	SANDBOX_DRIVER=qemu $(GOTEST) -run '$(QUICK)' ./test/scenarios ./test/memory

test-all: test test-wide test-slow

test-wide:
	SANDBOX_DRIVER=qemu $(GOTEST) -skip '$(QUICK)' $$(go list ./... | grep -E '/test/($(END_TO_END))(/|$$)')

# These need the desktop's image, and would starve each other side by side.
test-slow:
	SANDBOX_DRIVER=qemu $(GOTEST) -tags slow -parallel 2 -run '^TestSlow' -skip '$(LOGOUT)' ./test/scenarios

test-harnesses:
	SANDBOX_DRIVER=qemu $(GOTEST) -timeout 120m -tags slow -parallel 1 -run '^TestHarnesses$$' ./test/scenarios

# vmtest waits for guests rather than for goroutines.
test-race:
	$(GOTEST) -race $$(go list ./internal/... | grep -v /vmtest)

# The host of this one is itself a guest, with systemd and Firecracker.
LOGOUT = ^TestSlowScripts$$/^logout$$

test-firecracker:
	test/firecracker.sh test
	SANDBOX_DRIVER=qemu $(GOTEST) -tags slow -run '$(LOGOUT)' ./test/scenarios

# Nested, the whole suite can take an hour, which CI does not have.
test-firecracker-brief:
	test/firecracker.sh test -test.run '^Test(OneGuest|Snapshots|SeccompStopsAForbiddenCall)$$|^TestScripts$$/^(network|suspend)$$'

test-release:
	test/release.sh

# Another run: make soak SEED=2 OPERATIONS=5000
SEED = 1
OPERATIONS = 500
soak:
	go test -timeout 0 ./test/soak -count 1 -v -operations $(OPERATIONS) -sandboxes 10 -seed $(SEED)

# The linter's cache has absolute paths, so one that two checkouts share reports what is excluded.
lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt: $$unformatted"; exit 1; }
	go vet -tags slow ./...
	GOLANGCI_LINT_CACHE=$(CURDIR)/bin/.lint golangci-lint run

lint-workflows:
	actionlint .github/workflows/*.yml examples/github-actions/*.yml

bench:
	go run ./test/bench

bench-firecracker:
	test/firecracker.sh bench

bench-memory:
	bash -c '. .ci/memory && $(GOTEST) ./test/memory -run "^$$" -bench . -benchtime 1x -v'
