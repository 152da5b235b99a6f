package bootstrap

import (
	"context"
	"fmt"
	"strings"

	"github.com/cloudhook-dev/cloudhook/bootstrap/distro"
	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

// machine is the node, with checked options.
type machine struct {
	Options
	root hostfs.Root
}

// lockMachine is newMachine, and keeps other runs out unless this is a dry run.
func lockMachine(ctx context.Context, options Options) (m *machine, unlock func(), err error) {
	if m, err = newMachine(options); err != nil {
		return nil, nil, err
	}
	if m.DryRun {
		return m, func() {}, nil
	}
	unlock, err = m.root.Lock(ctx, stateDir)
	return m, unlock, err
}

func (m *machine) source(name string) providers.BootSource {
	for _, source := range m.Sources {
		if source.Name() == name {
			return source
		}
	}
	return nil
}

func (m *machine) sourceNames() string {
	var names []string
	for _, source := range m.Sources {
		names = append(names, source.Name())
	}
	return strings.Join(names, ", ")
}

func (m *machine) kubelet() (*distro.Kubelet, error) {
	kubelet, err := distro.Inspect(string(m.root), m.Distro)
	if err != nil {
		return nil, fmt.Errorf("read the kubelet's configuration: %w", err)
	}
	return kubelet, nil
}

// live reports whether systemd may be called.
func (m *machine) live() bool { return m.root == "" && systemd.Running() }

// status shows a line in "systemctl status".
func (m *machine) status(text string) {
	if m.root == "" {
		systemd.Status(text)
	}
}

// remove returns the files that existed.
func (m *machine) remove(files ...string) (removed []string, err error) {
	for _, file := range files {
		existed := m.root.Exists(file)
		if !m.DryRun {
			if existed, err = m.root.Remove(file); err != nil {
				return nil, err
			}
		}
		if existed {
			removed = append(removed, file)
		}
	}
	return removed, nil
}
