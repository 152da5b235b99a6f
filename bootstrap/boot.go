package bootstrap

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cloudhook-dev/cloudhook/bootstrap/distro"
	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	// attemptTimeout allows for a Nova metadata service with a cold cache.
	attemptTimeout = 15 * time.Second
	// refreshTimeout is all that dead metadata can cost a pinned machine.
	refreshTimeout = time.Second
)

// Result is a machine's identity, and what was done about it.
type Result struct {
	Provider   string      `json:"provider"`
	Distro     distro.Name `json:"distro,omitempty"`
	NodeName   string      `json:"nodeName"`
	NameSource NameSource  `json:"nameSource"`
	ProviderID string      `json:"providerID"`
	InstanceID string      `json:"instanceID"`
	NodeIPs    []string    `json:"nodeIPs,omitempty"`
	// Offline means that metadata did not answer and the pin stood in for it.
	Offline bool `json:"offline,omitempty"`
	// Disabled means that /etc/cloudhook/disabled exists, and that this is the
	// last identity, if there was one.
	Disabled bool `json:"disabled,omitempty"`
	Changes
}

// Changes is what a command did or, in a dry run, would do.
type Changes struct {
	Changed  bool     `json:"changed"`
	Written  []string `json:"written,omitempty"`
	SetAside []string `json:"setAside,omitempty"`
	Removed  []string `json:"removed,omitempty"`
}

// Boot chooses the machine's identity, pins it and hands it to the kubelet. It
// can be repeated, killed at any point and run twice at once.
func Boot(ctx context.Context, options Options) (Result, error) { return run(ctx, options, false) }

// Adopt is [Boot] for a restored disk: it keeps the name and credentials of the
// instance that the disk came from.
func Adopt(ctx context.Context, options Options) (Result, error) { return run(ctx, options, true) }

// Prepare creates the directories into which [Boot] will write, for a sandbox
// that cannot.
func Prepare(options Options) error {
	m, err := newMachine(options)
	if err != nil || m.root.Exists(disabledFile) {
		return err
	}
	kubelet, err := m.kubelet()
	if err != nil {
		return err
	}
	for _, dir := range kubelet.Dirs {
		err = errors.Join(err, m.root.Mkdir(dir))
	}
	return err
}

func run(ctx context.Context, options Options, adopt bool) (result Result, err error) {
	// The switch must work even when the settings are what is wrong.
	if m, err := newMachine(Options{Root: options.Root, Log: options.Log}); err == nil && !adopt && m.root.Exists(disabledFile) {
		return m.lastIdentity(), nil
	}
	m, err := newMachine(options)
	if err != nil {
		return Result{}, err
	}
	source, err := m.detect()
	if err == nil {
		err = m.retry(ctx, func(ctx context.Context) (err error) {
			result, err = m.attempt(ctx, source, adopt)
			return err
		})
	}
	if err != nil {
		m.status(err.Error())
		return Result{}, err
	}
	m.status(fmt.Sprintf("Node %s (from the %s), provider ID %s", result.NodeName, result.NameSource, result.ProviderID))
	return result, nil
}

func (m *machine) lastIdentity() Result {
	m.Log.Info("Disabled: the kubelet keeps its last identity", "file", disabledFile)
	var result Result
	if pin, err := m.readPin(); err != nil {
		m.Log.Warn(err.Error())
	} else if pin != nil {
		result = resultOf(pin, FromPin)
	}
	result.Disabled = true
	return result
}

func resultOf(pin *pin, source NameSource) Result {
	return Result{Provider: pin.Provider, NodeName: pin.NodeName, NameSource: source, ProviderID: pin.ProviderID, InstanceID: pin.InstanceID, NodeIPs: pin.identity().NodeIPs}
}

// attempt reads the disk only after metadata has answered, so that it sees what
// a kubeadm join has written in the meantime.
func (m *machine) attempt(ctx context.Context, source providers.BootSource, adopt bool) (Result, error) {
	f := facts{options: m.Options, provider: source.Name(), systemUUID: m.systemUUID(), adopt: adopt}
	offline, err := m.identify(ctx, source, &f)
	if err != nil {
		return Result{}, err
	}
	if m.DryRun || !m.root.Exists(stateDir) {
		// Locking would create the directory, and a failure should leave nothing.
		plan, err := m.plan(f, offline)
		if err != nil || m.DryRun {
			m.warn(plan.warnings)
			return plan.result, err
		}
	}
	// The wait for metadata is over, and its deadline must not cut the writes short.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	unlock, err := m.root.Lock(ctx, stateDir)
	if err != nil {
		return Result{}, err
	}
	defer unlock()
	plan, err := m.plan(f, offline)
	if err != nil {
		return Result{}, err
	}
	m.warn(plan.warnings)
	return plan.result, m.apply(ctx, plan)
}

// identify fills in the metadata: from the cloud or, if the firmware shows that
// the pin was made on this machine, from the pin.
func (m *machine) identify(ctx context.Context, source providers.BootSource, f *facts) (offline bool, err error) {
	pin, err := m.readPin()
	if err != nil {
		return false, err
	}
	trusted := pin != nil && pin.SystemUUID != "" && pin.SystemUUID == f.systemUUID && pin.Provider == source.Name() && !f.adopt
	if trusted {
		_, err := chooseNodeIPs(m.NodeIP, pin.NodeIPs)
		trusted = err == nil
	}
	patience := attemptTimeout
	if trusted {
		patience = refreshTimeout
	}
	f.metadata, err = m.fetch(ctx, source, f.systemUUID, patience)
	switch {
	case err == nil:
		return false, nil
	case trusted:
		m.Log.Warn("No metadata: going by the pin", "cause", err)
		f.metadata = providers.Metadata{InstanceID: pin.InstanceID, ProviderID: pin.ProviderID, NamesPending: "the pin has been removed"}
		return true, nil
	}
	err = fmt.Errorf("%s metadata: %w", source.Name(), err)
	remedy := "check that this machine can reach its metadata service, and that --provider is right"
	if pin != nil && (pin.SystemUUID == "" || pin.SystemUUID != f.systemUUID) {
		remedy += " (the pin cannot stand in: the SMBIOS UUID does not show that it was made on this machine)"
	}
	if errors.Is(err, providers.ErrBadMetadata) {
		return false, fmt.Errorf("%w; %s", err, remedy)
	}
	return false, notYet{err, remedy}
}

func (m *machine) warn(warnings []string) {
	for _, warning := range warnings {
		m.Log.Warn(warning)
	}
}
