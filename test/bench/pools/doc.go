// Package pools measures pool membership through the real providers on the
// simulated clouds. Its benchmarks have the build tag bench, and fail when a
// target is missed.
package pools
