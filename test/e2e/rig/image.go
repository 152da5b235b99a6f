//go:build e2e

package rig

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing/fstest"
)

// BusyboxImage is on every node. It has sh, sleep and wget, and by default sleeps.
const BusyboxImage = "localhost/busybox:1"

// image is a machine's read-only layers, the topmost first.
type image []string

// plainImage is Debian with containerd, the kubelet and kubeadm.
var plainImage = sync.OnceValues(func() (image, error) {
	base := filepath.Join(os.Getenv("CLOUDHOOK_CACHE"), "node-root")
	if _, err := os.Stat(base + ".stamp"); err != nil {
		return nil, fmt.Errorf("the nodes' base root is not under $CLOUDHOOK_CACHE; `make e2e` builds it: %w", err)
	}
	return image{base}.with(installKubernetes)
})

// hookedImage is plainImage with cloudhook baked in.
var hookedImage = sync.OnceValues(func() (image, error) {
	plain, err := plainImage()
	if err != nil {
		return nil, err
	}
	return plain.with(installHook)
})

// with returns the image with a further layer, which holds what install did.
func (i image) with(install func(root string) error) (image, error) {
	d, err := newDisk(i)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(install(d.root()), syscall.Unmount(d.root(), 0)); err != nil {
		return nil, fmt.Errorf("build the node image: %w", err)
	}
	return append(image{d.changes()}, i...), nil
}

func installKubernetes(root string) error {
	if err := copyNodeFiles(root); err != nil {
		return err
	}
	kubelet, err := exec.LookPath("kubelet")
	if err == nil {
		kubelet, err = filepath.EvalSymlinks(kubelet)
	}
	if err != nil {
		return err
	}
	prefix := filepath.Dir(filepath.Dir(kubelet))
	for from, to := range map[string]string{
		"bin/kubelet":        "usr/bin/kubelet",
		"bin/kubeadm":        "usr/bin/kubeadm",
		"lib/cni/bridge":     "opt/cni/bin/bridge",
		"lib/cni/host-local": "opt/cni/bin/host-local",
		"lib/cni/loopback":   "opt/cni/bin/loopback",
	} {
		if err := copyFile(filepath.Join(prefix, from), filepath.Join(root, to)); err != nil {
			return err
		}
	}
	busybox, err := busyboxArchive()
	if err != nil {
		return err
	}
	if _, err := output(exec.Command("systemctl", "--root", root, "enable", "kubelet.service", "rig-hardware.service")); err != nil {
		return err
	}
	return errors.Join(
		writeFile(filepath.Join(root, "usr/lib/rig/busybox.tar"), string(busybox)),
		// mmdebstrap copied the host's.
		writeFile(filepath.Join(root, "etc/resolv.conf"), ""),
		os.RemoveAll(filepath.Join(root, "etc/systemd/system/timers.target.wants")))
}

func copyNodeFiles(root string) error {
	const top = "files/node"
	return fs.WalkDir(files, top, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := files.ReadFile(path)
		if err != nil {
			return err
		}
		return writeFile(filepath.Join(root, strings.TrimPrefix(path, top)), string(content))
	})
}

// busyboxArchive returns [BusyboxImage] in the format of `docker save`.
func busyboxArchive() ([]byte, error) {
	busybox, err := os.ReadFile("/bin/busybox")
	if err != nil {
		return nil, err
	}
	content := fstest.MapFS{"bin/busybox": {Data: busybox, Mode: 0o755}}
	for _, applet := range []string{"sh", "sleep", "wget"} {
		content["bin/"+applet] = &fstest.MapFile{Data: []byte("busybox"), Mode: fs.ModeSymlink}
	}
	layer, err := archive(content)
	if err != nil {
		return nil, err
	}
	return archive(fstest.MapFS{
		"layer.tar":     {Data: layer},
		"manifest.json": {Data: fmt.Appendf(nil, `[{"Config": "config.json", "RepoTags": [%q], "Layers": ["layer.tar"]}]`, BusyboxImage)},
		"config.json": {Data: fmt.Appendf(nil, `{"architecture": %q, "os": "linux",
			"config": {"Env": ["PATH=/bin"], "Cmd": ["sleep", "2147483647"]},
			"rootfs": {"type": "layers", "diff_ids": ["sha256:%x"]}}`, runtime.GOARCH, sha256.Sum256(layer))},
	})
}

func archive(content fs.FS) ([]byte, error) {
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	err := errors.Join(writer.AddFS(content), writer.Close())
	return buffer.Bytes(), err
}

func copyFile(from, to string) error {
	_, err := output(exec.Command("install", "-D", from, to))
	return err
}

func writeFile(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, []byte(content), 0o644)
}
