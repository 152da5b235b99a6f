//go:build e2e

package rig

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

const runCgroupPrefix = "cloudhook-e2e-"

// cgroup is a path below this process's own cgroup, in every hierarchy at once.
type cgroup string

// ownCgroups maps each hierarchy to this process's folder in it.
var ownCgroups = sync.OnceValue(func() map[string]string {
	table, _ := os.ReadFile("/proc/self/cgroup")
	dirs := map[string]string{}
	for line := range strings.Lines(string(table)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		hierarchy := strings.TrimPrefix(fields[1], "name=")
		if hierarchy == "" {
			hierarchy = "unified"
		}
		dirs[hierarchy] = filepath.Join("/sys/fs/cgroup", hierarchy, fields[2])
	}
	return dirs
})

// newRunCgroup makes the cgroup that holds this run's machines, after removing
// those of runs that were killed before they could do so themselves.
func newRunCgroup() (cgroup, error) {
	for _, hierarchy := range []string{"cpuset", "systemd", "unified"} {
		if ownCgroups()[hierarchy] == "" {
			return "", fmt.Errorf("the nodes need hybrid cgroups, and the %s hierarchy is missing; boot with systemd.unified_cgroup_hierarchy=0", hierarchy)
		}
	}
	earlier, _ := filepath.Glob(cgroup(runCgroupPrefix + "*").dir("systemd"))
	for _, dir := range earlier {
		name := filepath.Base(dir)
		pid, err := strconv.Atoi(strings.TrimPrefix(name, runCgroupPrefix))
		if err == nil && errors.Is(syscall.Kill(pid, 0), syscall.ESRCH) {
			_ = cgroup(name).tryRemove()
		}
	}
	group := cgroup(runCgroupPrefix + strconv.Itoa(os.Getpid()))
	return group, group.create()
}

func machineCgroup(name string) cgroup {
	return cgroup(filepath.Join(os.Getenv(sandboxVariable), name))
}

func (g cgroup) dir(hierarchy string) string {
	return filepath.Join(ownCgroups()[hierarchy], string(g))
}

func (g cgroup) dirs() []string {
	var dirs []string
	for hierarchy := range ownCgroups() {
		dirs = append(dirs, g.dir(hierarchy))
	}
	return dirs
}

func (g cgroup) create() error {
	for _, dir := range g.dirs() {
		if err := os.MkdirAll(dir, 0o755); err != nil {
			return err
		}
	}
	// A new cpuset has no CPUs and takes no process.
	for _, name := range []string{"cpuset.cpus", "cpuset.mems"} {
		inherited, err := os.ReadFile(filepath.Join(g.dir("cpuset"), "..", name))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(g.dir("cpuset"), name), inherited, 0); err != nil {
			return err
		}
	}
	return nil
}

// remove waits until the cgroup's processes, which must have been killed, are gone.
func (g cgroup) remove() error {
	if err := poll(g.tryRemove); err != nil {
		return fmt.Errorf("remove cgroup %s: %w", g, err)
	}
	return nil
}

func (g cgroup) tryRemove() error {
	for _, top := range g.dirs() {
		for _, dir := range slices.Backward(subdirectories(top)) {
			if err := os.Remove(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return err
			}
		}
	}
	return nil
}

// subdirectories lists top and the folders below it, parents first.
func subdirectories(top string) []string {
	var dirs []string
	_ = filepath.WalkDir(top, func(path string, entry fs.DirEntry, _ error) error {
		if entry != nil && entry.IsDir() {
			dirs = append(dirs, path)
		}
		return nil
	})
	return dirs
}

// freeze suspends or resumes the processes. It uses the v2 freezer because,
// unlike v1's, it lets a frozen process be killed.
func (g cgroup) freeze(frozen bool) error {
	state := "0"
	if frozen {
		state = "1"
	}
	if err := os.WriteFile(filepath.Join(g.dir("unified"), "cgroup.freeze"), []byte(state), 0); err != nil {
		return err
	}
	return poll(func() error {
		events, err := os.ReadFile(filepath.Join(g.dir("unified"), "cgroup.events"))
		if err == nil && !strings.Contains(string(events), "frozen "+state) {
			err = fmt.Errorf("cgroup %s reports %q", g, events)
		}
		return err
	})
}

// systemdPID returns the PID of the systemd that runs in the cgroup.
func (g cgroup) systemdPID() (int, error) {
	procs, err := os.ReadFile(filepath.Join(g.dir("systemd"), "payload/init.scope/cgroup.procs"))
	if err != nil {
		return 0, err
	}
	// The list is sorted, and the others are children on their way to a unit.
	first, _, _ := strings.Cut(string(procs), "\n")
	return strconv.Atoi(first)
}
