// Package boot measures the built boot hook. Its benchmarks have the build tag
// "bench", and need "make build" first.
package boot
