package bootstrap

import (
	"context"
	"fmt"
	"slices"

	"github.com/cloudhook-dev/cloudhook/systemd"
)

// Reset makes the machine forget who it is, before an image is captured or the
// node is renamed. The kubelet's credentials are set aside, not deleted.
func Reset(ctx context.Context, options Options) (Changes, error) {
	m, err := newMachine(options)
	if err != nil {
		return Changes{}, err
	}
	unlock, err := m.lock(ctx)
	if err != nil {
		return Changes{}, err
	}
	defer unlock()
	kubelet, err := m.kubelet()
	if err != nil {
		return Changes{}, err
	}
	credentials := m.credentials(kubelet, m.readCertificate(kubelet))
	changes := Changes{SetAside: slices.Concat(credentials, kubelet.NameFiles)}
	if !m.DryRun {
		for _, file := range changes.SetAside {
			if err := m.root.SetAside(file, asideSuffix); err != nil {
				return Changes{}, err
			}
		}
	}
	// The pin goes last: until then a clone of this disk is still noticed.
	if changes.Removed, err = m.remove(systemd.EnvironmentFile, guardFile, pinFile); err != nil {
		return Changes{}, err
	}
	changes.Changed = len(changes.SetAside)+len(changes.Removed) > 0

	if len(credentials) > 0 {
		m.Log.Warn("the node's keys are still on this disk: delete the files named *" + asideSuffix + "* before you capture an image")
	}
	for _, choice := range kubelet.Choices {
		if !slices.Contains(kubelet.NameFiles, choice.Where) {
			m.Log.Warn(fmt.Sprintf("%s still names the node %s", choice.Where, choice.Name))
		}
	}
	return changes, nil
}

// lock keeps other runs out, unless this is a dry run.
func (m *machine) lock(ctx context.Context) (unlock func(), err error) {
	if m.DryRun {
		return func() {}, nil
	}
	return m.root.Lock(ctx, stateDir)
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
