package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// The script works on the checkout that it is in, so it is copied into a small one.
func TestAPIDiffFailsOnlyForWhatBreaksAFork(t *testing.T) {
	dir := t.TempDir()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	write := func(path, content string) {
		path = filepath.Join(dir, path)
		must(os.MkdirAll(filepath.Dir(path), 0o755))
		must(os.WriteFile(path, []byte(content), 0o755))
	}
	run := func(script string) (status int, output string) {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "GIT_CONFIG_GLOBAL="+os.DevNull)
		out, _ := cmd.CombinedOutput()
		return cmd.ProcessState.ExitCode(), string(out)
	}

	write("go.mod", "module example.com/m\n\ngo 1.24\n")
	write("p/p.go", "package p\nfunc Kept() {}\n")
	write("internal/q/q.go", "package q\nfunc Hidden() {}\n")
	if status, out := run("git init -q; git add .; git -c user.name=t -c user.email=t@example.com commit -qm base"); status != 0 {
		t.Fatal(out)
	}
	script, err := os.ReadFile("../apidiff")
	must(err)
	write("deploy/apidiff", string(script))
	here, err := os.Getwd()
	must(err)
	must(os.Symlink(here, filepath.Join(dir, "deploy/release")))
	write("internal/q/q.go", "package q\n")

	for _, c := range []struct {
		base, source, says string
		status             int
	}{
		{"HEAD", "func Kept() {}\nfunc New() {}", "New: added", 0},
		{"HEAD", "func Kept(int) {}", "Kept: changed", 1},
		{"v9", "func Kept() {}", "name a commit or tag", 2},
	} {
		write("p/p.go", "package p\n"+c.source+"\n")
		if status, out := run("deploy/apidiff " + c.base); status != c.status || !strings.Contains(out, c.says) {
			t.Errorf("%q against %s gives status %d, want %d and %q:\n%s", c.source, c.base, status, c.status, c.says, out)
		}
	}
}
