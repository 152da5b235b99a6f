//go:build e2e

package dist

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

const (
	enableLink    = "etc/systemd/system/multi-user.target.wants/" + rig.BootUnit
	kubeletDropIn = "etc/systemd/system/kubelet.service.d/zz-cloudhook.conf"
)

// packageManager has the arguments, after --root, that each step takes.
type packageManager struct {
	program, format          string
	install, upgrade, remove string
}

var packageManagers = map[string]packageManager{
	"dpkg":                           {"dpkg", "deb", "--log=/dev/null --path-include=* --install", "--log=/dev/null --install", "--log=/dev/null --remove"},
	"dpkg without entering the root": {"dpkg", "deb", "--log=/dev/null --path-include=* --force-script-chrootless --install", "--log=/dev/null --force-script-chrootless --install", "--log=/dev/null --force-script-chrootless --remove"},
	"rpm":                            {"rpm", "rpm", "--install", "--upgrade", "--erase"},
}

func (m packageManager) do(t *testing.T, root, step, target string) {
	t.Helper()
	run(t, root, m.program, append(append([]string{"--root", root}, strings.Fields(step)...), target)...)
}

// imageRoot returns a writable copy of Debian with the kubelet's units.
func imageRoot(t *testing.T) string {
	root, changes, work := t.TempDir(), t.TempDir(), t.TempDir()
	layers := rig.Checkout("test/e2e/rig/files/node") + ":" + filepath.Join(os.Getenv("CLOUDHOOK_CACHE"), "node-root")
	must(t, syscall.Mount("overlay", root, "overlay", 0, fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", layers, changes, work)))
	t.Cleanup(func() { must(t, syscall.Unmount(root, 0)) })
	return root
}

func wantFiles(t *testing.T, root string, exist bool, paths ...string) {
	t.Helper()
	for _, path := range paths {
		if _, err := os.Lstat(filepath.Join(root, path)); (err == nil) != exist {
			t.Errorf("/%s exists: %t, want %t", path, err == nil, exist)
		}
	}
}

func TestPackageFromInstallationToRemoval(t *testing.T) {
	for name, manager := range packageManagers {
		t.Run(name, func(t *testing.T) {
			root, file := imageRoot(t), "cloudhook_"+arch+"."+manager.format
			hook, pinFile := filepath.Join(root, "usr/bin/cloudhook"), filepath.Join(root, "var/lib/cloudhook/pin.json")
			manager.do(t, root, manager.install, rig.Released(file))
			wantFiles(t, root, true, enableLink, kubeletDropIn, "usr/share/man/man8/cloudhook.8.gz", "usr/share/bash-completion/completions/cloudhook")
			// An image with a pin would give every machine the builder's identity.
			wantFiles(t, root, false, "var/lib/cloudhook/pin.json")

			machine := boot(t, hook, root)
			pin, kubeletsOwn := read(t, pinFile), read(t, filepath.Join(root, "etc/default/kubelet"))
			newer := filepath.Join(t.TempDir(), file)
			run(t, rig.Checkout(""), rig.Program("release"), "-version=v999.0.0", "-epoch=1000000000", "-programs="+arch+"=bin", newer)
			manager.do(t, root, manager.upgrade, newer)
			wantFiles(t, root, true, enableLink, kubeletDropIn)
			if read(t, pinFile) != pin || read(t, filepath.Join(root, "etc/default/kubelet")) != kubeletsOwn {
				t.Error("the upgrade changed the pin or the kubelet's settings")
			}

			manager.do(t, root, manager.remove, "cloudhook")
			wantFiles(t, root, false, "usr/bin/cloudhook", enableLink, kubeletDropIn)
			must(t, rig.HasLine(read(t, filepath.Join(root, "etc/default/kubelet")), "--hostname-override="+machine.NodeName, "--provider-id="+machine.ProviderID))
		})
	}
}

func TestPoolsPackageEnablesNothing(t *testing.T) {
	const link = "etc/systemd/system/multi-user.target.wants/cloudhook-pools.service"
	for _, manager := range []packageManager{packageManagers["dpkg"], packageManagers["rpm"]} {
		t.Run(manager.format, func(t *testing.T) {
			root := imageRoot(t)
			manager.do(t, root, manager.install, rig.Released("cloudhook-pools_"+arch+"."+manager.format))
			wantFiles(t, root, false, link, enableLink)
			must(t, rig.HasLine(run(t, root, "chroot", root, "cloudhook-ccm", "pools", "--help"), "--once"))

			// The two packages share a folder.
			manager.do(t, root, manager.install, rig.Released("cloudhook_"+arch+"."+manager.format))
			run(t, root, "systemctl", "--root", root, "--quiet", "enable", "cloudhook-pools")
			wantFiles(t, root, true, link)
			manager.do(t, root, manager.remove, "cloudhook-pools")
			wantFiles(t, root, false, link, "usr/bin/cloudhook-ccm")
		})
	}
}
