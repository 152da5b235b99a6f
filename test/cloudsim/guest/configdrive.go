package guest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
)

// ConfigDrive is where udev links the drive, relative to the root.
const ConfigDrive = "dev/disk/by-label/config-2"

// MakeISO makes an ISO 9660 image with genisoimage. Nova's options are
// "-ldots", "-allow-lowercase", "-allow-multidot", "-l", "-J" and "-r".
func MakeISO(image string, files map[string]string, options ...string) error {
	return withTree(image, files, func(tree string) error {
		return run("genisoimage", slices.Concat([]string{"-quiet", "-V", "config-2", "-o", image}, options, []string{tree})...)
	})
}

// MakeVFAT makes a FAT image with mkfs.vfat and mcopy. Nova's has 65536 KiB.
func MakeVFAT(image string, files map[string]string, kibibytes int, options ...string) error {
	return withTree(image, files, func(tree string) error {
		if err := run("mkfs.vfat", slices.Concat([]string{"-C", "-n", "config-2"}, options, []string{image, strconv.Itoa(kibibytes)})...); err != nil {
			return err
		}
		top, _ := filepath.Glob(filepath.Join(tree, "*"))
		return run("mcopy", slices.Concat([]string{"-s", "-i", image}, top, []string{"::"})...)
	})
}

func withTree(image string, files map[string]string, build func(tree string) error) error {
	tree, err := os.MkdirTemp("", "config-drive")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tree)
	if err := writeAll(tree, files); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(image), 0o755); err != nil {
		return err
	}
	return build(tree)
}

func run(program string, arguments ...string) error {
	if output, err := exec.Command(program, arguments...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", program, err, output)
	}
	return nil
}
