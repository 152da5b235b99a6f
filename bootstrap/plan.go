package bootstrap

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/cloudhook-dev/cloudhook/bootstrap/distro"
	"github.com/cloudhook-dev/cloudhook/bootstrap/internal/hostfs"
	"github.com/cloudhook-dev/cloudhook/systemd"
)

// asideSuffix is in the name of every file that was set aside.
const asideSuffix = ".cloudhook-aside"

// plan is what one run changes, in order. The new pin comes after the
// credentials have moved and before the kubelet's files, so that a run killed
// at any point leaves the next one to reach the same decision.
type plan struct {
	// oldPin notes the clone's inherited choices before the certificate, which
	// is the other sign that they are inherited, goes.
	oldPin   []hostfs.File
	setAside []string
	files    []hostfs.File
	hostname string

	result   Result
	warnings []string
}

// plan reads the disk and changes nothing.
func (m *machine) plan(f facts, offline bool) (p plan, err error) {
	if f.pin, err = m.readPin(); err != nil {
		return p, err
	}
	if f.kubelet, err = m.kubelet(); err != nil {
		return p, err
	}
	f.certificate = m.readCertificate(f.kubelet)
	d, err := decide(f)
	if err != nil {
		return p, err
	}
	handover, err := f.kubelet.Hand(d.pin.identity())
	if err != nil {
		return p, err
	}
	for _, name := range slices.Sorted(maps.Keys(handover.Variables)) {
		if theirs := f.kubelet.Environment[name]; theirs.Late && theirs.Value != handover.Variables[name] {
			return p, fmt.Errorf("%s sets %s after cloudhook does, so the kubelet would not get its identity; rename the drop-in that reads it to sort before zz-cloudhook.conf", theirs.File, name)
		}
	}
	files, err := handoverFiles(d.pin.identity(), handover)
	if err != nil {
		return p, err
	}
	p.files, p.warnings = append([]hostfs.File{d.pin.file()}, files...), handover.Warnings

	if d.cloned {
		p.warnings = append(p.warnings, fmt.Sprintf("this disk comes from instance %s (node %s); its name and credentials do not count here", f.pin.InstanceID, f.pin.NodeName))
		if d.pin.NodeName == f.pin.NodeName {
			p.warnings = append(p.warnings, fmt.Sprintf("this machine gets the same name, from the %s; if that instance still runs, give this one another", d.source))
		}
		p.setAside = m.credentials(f.kubelet, f.certificate)
		if f.certificate.present {
			noted := *f.pin
			noted.Choices = d.pin.Choices
			p.oldPin = m.root.Stale(noted.file())
		}
	}
	if m.SetHostname && m.root.Hostname() != d.pin.NodeName {
		if m.root == "" {
			p.hostname = d.pin.NodeName
		} else {
			p.files = append(p.files, hostfs.File{Path: "/etc/hostname", Content: []byte(d.pin.NodeName + "\n")})
		}
	}
	p.files = m.root.Stale(p.files...)

	p.result = resultOf(&d.pin, d.source)
	p.result.Distro, p.result.Offline = f.kubelet.Distro, offline
	p.result.Changes = Changes{Changed: len(p.files)+len(p.setAside) > 0 || p.hostname != "", Written: paths(p.files), SetAside: p.setAside}
	return p, nil
}

func handoverFiles(identity distro.Identity, handover distro.Handover) ([]hostfs.File, error) {
	variables := map[string]string{"CLOUDHOOK_KUBELET_NODE_NAME": identity.NodeName, "CLOUDHOOK_KUBELET_PROVIDER_ID": identity.ProviderID}
	maps.Copy(variables, handover.Variables)
	environment, err := systemd.EncodeEnvironment(variables)
	if err != nil {
		return nil, err
	}
	// The administrator's flags, which this file repeats, may be private.
	return append(sortedFiles(handover.Files), hostfs.File{Path: systemd.EnvironmentFile, Content: environment, Mode: 0o600}), nil
}

func (m *machine) apply(ctx context.Context, p plan) error {
	if err := m.root.Write(p.oldPin...); err != nil {
		return err
	}
	for _, file := range p.setAside {
		if err := m.root.SetAside(file, asideSuffix); err != nil {
			return err
		}
	}
	if err := m.root.Write(p.files...); err != nil || p.hostname == "" {
		return err
	}
	return systemd.SetHostname(ctx, p.hostname)
}

func sortedFiles(contents map[string][]byte) []hostfs.File {
	var files []hostfs.File
	for _, path := range slices.Sorted(maps.Keys(contents)) {
		files = append(files, hostfs.File{Path: path, Content: contents[path]})
	}
	return files
}

func paths(files []hostfs.File) []string {
	var paths []string
	for _, file := range files {
		paths = append(paths, file.Path)
	}
	return paths
}
