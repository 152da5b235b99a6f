// Package uuids recognises the UUIDs that name OpenStack's and Nutanix's resources.
package uuids

import "strings"

const shape = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx"

// Valid reports whether text is a UUID with its hyphens, in either case.
func Valid(text string) bool {
	if len(text) != len(shape) {
		return false
	}
	for i := range len(shape) {
		allowed := "0123456789abcdefABCDEF"
		if shape[i] == '-' {
			allowed = "-"
		}
		if strings.IndexByte(allowed, text[i]) < 0 {
			return false
		}
	}
	return true
}
