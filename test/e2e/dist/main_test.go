//go:build e2e

// Package dist tests the files of a release as a user gets them. The sandbox
// has no network, so whatever passes here also works offline.
package dist

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"os/exec"
	"runtime"
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/clouds"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/guest"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

const arch = runtime.GOARCH

func TestMain(m *testing.M) { rig.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run runs a program in dir, and returns its standard output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Stderr = dir, t.Output()
	// A make that runs this test must not pass its variables on.
	cmd.Env = append(cmd.Environ(), "MAKEFLAGS=", "GOPROXY=off", "PATH="+os.Getenv("PATH")+":/usr/sbin")
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", cmd, err, out)
	}
	return string(out)
}

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	must(t, err)
	return string(content)
}

// boot has the hook do its main job under root, on a machine that it returns.
func boot(t *testing.T, hook, root string) cloudsim.Machine {
	t.Helper()
	machine := clouds.NewSimulator("aws").Fleet().Launch(cloudsim.Spec{})
	must(t, guest.WriteFiles(root, machine))
	metadata := httptest.NewServer(guest.NewService(machine))
	defer metadata.Close()

	var identity rig.Identity
	must(t, json.Unmarshal([]byte(run(t, root, hook, "boot", "--root", root, "--metadata-url", metadata.URL, "-o", "json")), &identity))
	if identity.NodeName != machine.NodeName || identity.ProviderID != machine.ProviderID {
		t.Errorf("the identity is %+v, want %s and %s", identity, machine.NodeName, machine.ProviderID)
	}
	return machine
}
