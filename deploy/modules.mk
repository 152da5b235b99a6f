.PHONY: test-modules

# go test ./... stops at the edge of the main module.
test: test-modules
test-modules:
	go -C examples/fork test -vet=off ./...
	go -C deploy/release test -vet=off ./...
