package main

import (
	"testing"
	"time"
)

func TestPackageVersionsFollowGitDescribe(t *testing.T) {
	for version, want := range map[string]string{
		"v1.2.3":                       "1.2.3",
		"1.2.3":                        "1.2.3",
		"v1.2.3-rc.1":                  "1.2.3-rc.1",
		"v1.2.3-dirty":                 "1.2.3+dirty",
		"v1.2.3-4-g0abc123":            "1.2.3+4.g0abc123",
		"v1.2.3-rc.1-4-g0abc123-dirty": "1.2.3-rc.1+4.g0abc123.dirty",
		"0abc123-dirty":                "0.0.0+20260102030405.0abc123.dirty",
		"dev":                          "0.0.0+20260102030405.dev",
	} {
		r := release{version: version, time: time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)}
		if got := r.semver(); got != want {
			t.Errorf("%s gives %s, want %s", version, got, want)
		}
	}
}
