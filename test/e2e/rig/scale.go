//go:build e2e

package rig

import (
	"fmt"
	"os"
	"slices"
	"strings"
)

// StopControllers leaves only etcd and the API server, so that Nodes without
// kubelets keep the conditions that a scenario gives them.
func (p *ControlPlane) StopControllers() {
	p.processes = slices.DeleteFunc(p.processes, func(process *Process) bool {
		stop := process.name == "kube-controller-manager" || process.name == "kube-scheduler"
		if stop {
			process.Kill()
		}
		return stop
	})
}

// PeakMemory returns the most bytes that the process has had resident.
func (p *Process) PeakMemory() (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kibibytes int
	if _, err := fmt.Sscan(peak, &kibibytes); err != nil {
		return 0, fmt.Errorf("read the peak memory of %s: %w", p.name, err)
	}
	return kibibytes << 10, nil
}
