//go:build e2e

package cluster

import (
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/guest"
	"github.com/cloudhook-dev/cloudhook/test/e2e/rig"
)

// With metadata down, only the drive can have given the identity.
func TestSandboxedHookReadsABlockDeviceAndFilesInAHome(t *testing.T) {
	t.Parallel()
	machine := rig.SharedCluster(t, "openstack").Launch(cloudsim.Spec{})
	machine.Metadata.Set(guest.Down)
	machine.WriteFile("/root/kubelet.env", "KUBELET_EXTRA_ARGS=--max-pods=42\n")
	machine.WriteFile("/etc/systemd/system/kubelet.service.d/50-home.conf", "[Service]\nEnvironmentFile=/root/kubelet.env\n")
	machine.Boot()

	files := guest.ConfigDriveFiles(machine.Machine)
	iso, vfat := filepath.Join(t.TempDir(), "iso"), filepath.Join(t.TempDir(), "vfat")
	check(t, guest.MakeISO(iso, files, "-J", "-r"))
	check(t, guest.MakeVFAT(vfat, files, 65536))
	for _, image := range []string{iso, vfat} {
		insertConfigDrive(t, machine, image)
		machine.Run("cloudhook", "reset")
		machine.Run("systemctl", "restart", rig.BootUnit)
		got := machine.ReadFile("/var/lib/cloudhook/kubelet.env")
		if want := fmt.Sprintf("--max-pods=42 --hostname-override=%s --provider-id=%s ", machine.NodeName, machine.ProviderID); !strings.Contains(got, want) {
			t.Errorf("from %s the kubelet gets\n%swant %s", filepath.Base(image), got, want)
		}
	}
}

// insertConfigDrive does udev's part, with a loop device for the drive.
func insertConfigDrive(t *testing.T, machine *rig.Machine, image string) {
	t.Helper()
	output, err := exec.Command("losetup", "--read-only", "--find", "--show", image).CombinedOutput()
	if err != nil {
		t.Fatalf("losetup: %v\n%s", err, output)
	}
	loop := strings.TrimSpace(string(output))
	// Detached while open, the device lasts until it is closed, even if the test is killed.
	held, err := os.Open(loop)
	check(t, exec.Command("losetup", "--detach", loop).Run())
	check(t, err)
	t.Cleanup(func() { held.Close() })

	numbers, err := exec.Command("stat", "--format=0x%t 0x%T", loop).Output()
	check(t, err)
	device := "/dev/drive-" + filepath.Base(image)
	machine.Run("mknod", append([]string{"--mode=660", device, "b"}, strings.Fields(string(numbers))...)...)
	machine.Run("mkdir", "-p", path.Dir("/"+guest.ConfigDrive))
	machine.Run("ln", "-sf", device, "/"+guest.ConfigDrive)
}
