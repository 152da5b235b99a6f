package nodename_test

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cloudhook-dev/cloudhook/nodename"
)

// subdomain is the rule by which the API server judges a Node's name.
var subdomain = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)

func ExampleCandidates_Choose() {
	names := nodename.Candidates{
		Hostname:     "my-server-2.novalocal",
		InstanceName: "my server (2)",
		Auto:         []string{"my server (2)", "My-Server-2"},
	}
	fmt.Println(names.Choose(nodename.Auto))
	_, err := names.Choose(nodename.InstanceName)
	fmt.Println(errors.Is(err, nodename.ErrInvalid))
	// Output:
	// my-server-2 <nil>
	// true
}

func TestNormalize(t *testing.T) {
	longest := strings.Repeat("a", 63)
	for raw, want := range map[string]string{
		"worker-0": "worker-0", " Worker-0.Example.\n": "worker-0.example", "0": "0", longest + ".": longest,
		longest + "a": "", "": "", ".": "", "a..": "", "a..b": "", "-a": "", "a-.b": "", "a_b": "", "a b": "",
		"é": "", "\u212Aube": "", "a\nb": "", "a%H": "", "$a": "",
	} {
		got, err := nodename.Normalize(raw)
		if got != want || errors.Is(err, nodename.ErrInvalid) != (want == "") {
			t.Errorf("Normalize(%q) = %q, %v; want %q", raw, got, err, want)
		}
	}
}

func checkNormalize(t interface{ Fatalf(string, ...any) }, raw string) {
	plain := []byte(strings.TrimSuffix(strings.TrimSpace(raw), "."))
	for i, c := range plain {
		if 'A' <= c && c <= 'Z' {
			plain[i] = c | 0x20
		}
	}
	want := ""
	if len(plain) <= 63 && subdomain.Match(plain) {
		want = string(plain)
	}
	got, err := nodename.Normalize(raw)
	if got != want || (err == nil) != (want != "") {
		t.Fatalf("Normalize(%q) = %q, %v; want %q", raw, got, err, want)
	}
	if again, _ := nodename.Normalize(got); again != got {
		t.Fatalf("Normalize(%q) = %q, but then %q", raw, got, again)
	}
}

var nameLike = rapid.OneOf(rapid.StringMatching(` ?[a-cA-C0-9]{1,40}([-.][a-c0-9]{1,20}){0,2}\.?`), rapid.StringMatching(`[a-bA-B0-9._ -]{0,8}`), rapid.String())

func TestNormalizeAcceptsExactlyWhatKubernetesDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkNormalize(t, nameLike.Draw(t, "raw")) })
}

func FuzzNormalize(f *testing.F) {
	for _, seed := range []string{"a", "A.b.", " a-b ", "a b", "\u212A", "\xff"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, raw string) { checkNormalize(t, raw) })
}

// The controller finds a Node with no provider ID through All.
func TestEveryChosenNameIsAmongAll(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := nodename.Candidates{
			Hostname: nameLike.Draw(t, "hostname"), InstanceName: nameLike.Draw(t, "name"), InstanceID: nameLike.Draw(t, "id"),
			Auto: rapid.SliceOfN(nameLike, 0, 3).Draw(t, "auto"),
		}
		for _, policy := range []nodename.Policy{nodename.Auto, nodename.Hostname, nodename.InstanceName, nodename.InstanceID} {
			if name, err := names.Choose(policy); err == nil && (!subdomain.MatchString(name) || !slices.Contains(names.All(), name)) {
				t.Fatalf("policy %s gives %q; All gives %q", policy, name, names.All())
			}
		}
	})
}

func TestNamedPolicyNeverFallsBack(t *testing.T) {
	names := nodename.Candidates{Hostname: "a_b c", InstanceName: "", InstanceID: "i 1", Auto: []string{"fine"}}
	for _, policy := range []nodename.Policy{nodename.Hostname, nodename.InstanceName, nodename.InstanceID, "other"} {
		if name, err := names.Choose(policy); err == nil {
			t.Errorf("policy %s gives %q", policy, name)
		}
	}
}
