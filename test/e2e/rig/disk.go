//go:build e2e

package rig

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

// stateDirs are below /var/lib. Their owners mount overlays there, which an
// overlay cannot hold, so they are kept beside the root and bound into it.
var stateDirs = []string{"containerd", "kubelet"}

// disk is a writable overlay of an image.
type disk struct {
	image image
	dir   string
}

func (d disk) root() string    { return filepath.Join(d.dir, "root") }
func (d disk) changes() string { return filepath.Join(d.dir, "changes") }
func (d disk) state() string   { return filepath.Join(d.dir, "state") }

func newDisk(from image) (disk, error) {
	return makeDisk(from, func(d disk) error {
		err := os.Mkdir(d.changes(), 0o755)
		for _, name := range stateDirs {
			err = errors.Join(err, os.MkdirAll(filepath.Join(d.state(), name), 0o755))
		}
		return err
	})
}

func (d disk) clone() (disk, error) {
	return makeDisk(d.image, func(clone disk) error {
		_, err := output(exec.Command("cp", "--archive", d.changes(), d.state(), clone.dir))
		return errors.Join(err, os.RemoveAll(filepath.Join(clone.changes(), journalDir)))
	})
}

func makeDisk(from image, fill func(disk) error) (disk, error) {
	dir, err := newDir("disk")
	if err != nil {
		return disk{}, err
	}
	d, work := disk{image: from, dir: dir}, filepath.Join(dir, "work")
	if err := errors.Join(fill(d), os.Mkdir(work, 0o755), os.Mkdir(d.root(), 0o755)); err != nil {
		return disk{}, err
	}
	options := fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s", strings.Join(from, ":"), d.changes(), work)
	if err := syscall.Mount("overlay", d.root(), "overlay", 0, options); err != nil {
		return disk{}, fmt.Errorf("mount an overlay with %s: %w", options, err)
	}
	return d, nil
}

func (d disk) discard() error {
	if err := syscall.Unmount(d.root(), syscall.MNT_DETACH); err != nil {
		return fmt.Errorf("unmount %s: %w", d.root(), err)
	}
	return os.RemoveAll(d.dir)
}

// path turns a path on the machine into one that the test can open.
func (d disk) path(path string) string {
	for _, name := range stateDirs {
		if rest, found := strings.CutPrefix(path+"/", "/var/lib/"+name+"/"); found {
			return filepath.Join(d.state(), name, rest)
		}
	}
	return filepath.Join(d.root(), path)
}
