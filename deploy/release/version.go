package main

import (
	"fmt"
	"regexp"
	"strings"
)

var (
	validVersion = regexp.MustCompile(`^[0-9A-Za-z]+([.-][0-9A-Za-z]+)*$`)
	// A tag, a pre-release, and what git describe adds to them.
	described = regexp.MustCompile(`^v?(\d+\.\d+\.\d+)(-.+?)??((?:-\d+-g[0-9a-f]+)?(?:-dirty)?)$`)
)

// semver returns the version of packages and the chart. A later commit sorts
// after an earlier one, so that a package manager takes it for an upgrade.
func (r release) semver() string {
	dotted := strings.NewReplacer("-", ".").Replace
	parts := described.FindStringSubmatch(r.version)
	switch {
	case parts == nil:
		return fmt.Sprintf("0.0.0+%s.%s", r.time.Format("20060102150405"), dotted(r.version))
	case parts[3] == "":
		return parts[1] + parts[2]
	}
	return parts[1] + parts[2] + "+" + dotted(parts[3][1:])
}
