package soak

import (
	"encoding/json"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

var runMutants = flag.Bool("mutants", false, "break each safeguard in turn, and expect the histories to catch it")

type edit struct{ file, old, new string }

// mutants are safeguards, each with the edits that break it and the breach that
// must follow. Where safeguards back each other up, all are broken together.
var mutants = []struct {
	name, breach string
	edits        []edit
}{
	{"an error is not absence", `of live #.* was deleted|live #.* out of service|left the outbound pool`, []edit{
		{"ccm/inventory/find.go", "case !errors.Is(err, providers.ErrNotFound):\n\t\t\treturn err", "case !errors.Is(err, providers.ErrNotFound):\n\t\t\treturn nil"},
	}},
	{"absence from a list proves nothing", `of live #.* was deleted|live #.* out of service`, []edit{
		{"ccm/verdict/judge.go", "if e.reading, err = j.inventory.Find(ctx, ref, maxAge); err != nil {\n\t\treturn err\n\t}",
			"list, err := j.inventory.Snapshot(ctx, maxAge)\nif err != nil {\nreturn err\n}\ne.reading = list.Find(ref)"},
	}},
	{"not-found counts only in the recorded scope", `of live #.* was deleted|live #.* out of service`, []edit{
		{"ccm/verdict/record.go", "r.exists() && r.ScopeDigest != noderecord.ScopeDigest(scope)", "false"},
	}},
	{"a new Node has a grace period", `of live #.* was deleted|live #.* out of service`, []edit{
		{"ccm/verdict/decide.go", "e.now.Sub(e.node.CreationTimestamp.Time) < GracePeriod", "false"},
	}},
	{"the credentials must see other Nodes", `of live #.* was deleted|live #.* out of service`, []edit{
		{"ccm/verdict/decide.go", "case !record.exists() && !e.witnessed:", "case false:"},
	}},
	{"a stopped instance exists", `of live #.* was deleted|live #.* out of service|pod was taken`, []edit{
		{"ccm/verdict/decide.go", "instance.State != providers.Deleted", "instance.State == providers.Running"},
	}},
	{"nothing is forced on an adopted Node", `live #.* out of service|pod was taken`, []edit{
		{"ccm/verdict/verdict.go", "v.Answer == Gone && v.Silent && !v.Adopted && !v.MaybeAdopted", "v.Answer == Gone"},
	}},
	{"a held name gets no certificate", `was approved for the name`, []edit{
		{"ccm/csr/client.go", "case len(ours) > 1:", "case false:"},
		{"ccm/csr/client.go", "\tinstance := ours[0]\n", "\tinstance := ours[len(ours)-1]\na.node = nil\n"},
	}},
	{"a member goes only once its instance is confirmed gone", `left the outbound pool`, []edit{
		{"lbmembership/claim.go", "\tasked := time.Now()\n", "\tasked := time.Now()\nif asked.Year() > 0 {\nreturn true, nil\n}\n"},
		{"lbmembership/inquest.go", "return heir.ID != claim.InstanceID, heir.ID, nil", "return true, \"\", nil"},
	}},
}

// Without -mutants this only checks that the edits still fit the source.
func TestTheHistoriesCatchEachBrokenSafeguard(t *testing.T) {
	for _, mutant := range mutants {
		t.Run(mutant.name, func(t *testing.T) {
			overlay := writeOverlay(t, mutant.edits)
			if !*runMutants {
				return
			}
			output, _ := exec.CommandContext(t.Context(), "go", "test", "-vet=off", "-overlay", overlay, "-run", "TestHistories", "-failfast", ".", "-histories", "2000").CombinedOutput()
			breach := regexp.MustCompile(`.*(` + mutant.breach + `).*`).Find(output)
			if breach == nil {
				t.Fatalf("not caught:\n%.2000s", output)
			}
			t.Logf("%s:%s", regexp.MustCompile(`TestHistories/\S+`).Find(output), breach)
		})
	}
}

func writeOverlay(t *testing.T, edits []edit) string {
	dir, replace := t.TempDir(), map[string]string{}
	for _, e := range edits {
		original, err := filepath.Abs(filepath.Join("..", "..", e.file))
		if err != nil {
			t.Fatal(err)
		}
		source := original
		if replace[original] != "" {
			source = replace[original]
		}
		text, err := os.ReadFile(source)
		if err != nil || !strings.Contains(string(text), e.old) {
			t.Fatalf("%s no longer holds %q; update this edit (%v)", e.file, e.old, err)
		}
		replace[original] = filepath.Join(dir, filepath.Base(e.file))
		if err := os.WriteFile(replace[original], []byte(strings.Replace(string(text), e.old, e.new, 1)), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	path := filepath.Join(dir, "overlay.json")
	text, _ := json.Marshal(map[string]any{"Replace": replace})
	if err := os.WriteFile(path, text, 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}
