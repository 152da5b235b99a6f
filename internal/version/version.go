// Package version tells which release a program was built from.
package version

import "runtime/debug"

// Version is set by the linker:
//
//	-ldflags "-X github.com/cloudhook-dev/cloudhook/internal/version.Version=v1.2.3"
var Version string

// String returns [Version], else what the Go toolchain recorded, else "devel".
func String() string {
	if Version != "" {
		return Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}
