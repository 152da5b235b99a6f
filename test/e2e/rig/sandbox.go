//go:build e2e

// Package rig runs real Kubernetes clusters on one Linux machine: etcd, API
// server, controller manager and scheduler as processes, and nodes under
// systemd-nspawn that join with kubeadm. Only the cloud is simulated.
//
// A test package calls [Main] from TestMain. A scenario then reads:
//
//	t.Parallel()
//	cluster := rig.NewCluster(t, "aws")
//	cluster.StartCCM(rig.CCMOptions{})
//	machine := cluster.Launch(cloudsim.Spec{})
//	machine.Boot()
//	machine.Join(rig.JoinOptions{Name: machine.Identity().NodeName})
//	cluster.WaitForNode(machine.NodeName, rig.Ready, rig.Initialised)
//
// Methods fail the test that made the cluster, so call them from that test's
// goroutine. When it ends, all is torn down, and logs are shown if it failed.
package rig

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
)

const (
	// sandboxVariable marks the sandboxed process, and names its cgroup.
	sandboxVariable = "CLOUDHOOK_E2E_SANDBOX"
	// workDir is in memory, and seen only inside the sandbox.
	workDir = "/run/rig"

	scenariosPerCPU = 3
)

// Main runs the tests in network, mount and PID namespaces of their own. So
// they reach nothing outside, two runs cannot collide, and however the run
// ends, the kernel removes every process, mount and file that it made.
func Main(m *testing.M) {
	run := startSandbox
	if os.Getenv(sandboxVariable) != "" {
		run = func() (int, error) { return runTests(m) }
	}
	status, err := run()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		status = 1
	}
	os.Exit(status)
}

func startSandbox() (int, error) {
	if os.Geteuid() != 0 {
		return 0, errors.New("the tests make namespaces, which needs root")
	}
	self, err := os.Executable()
	if err != nil {
		return 0, err
	}
	group, err := newRunCgroup()
	if err != nil {
		return 0, err
	}

	sandbox := exec.Command(self, os.Args[1:]...)
	sandbox.Env = append(os.Environ(), sandboxVariable+"="+string(group))
	sandbox.Stdout, sandbox.Stderr = os.Stdout, os.Stderr
	sandbox.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:   syscall.CLONE_NEWNET | syscall.CLONE_NEWPID,
		Unshareflags: syscall.CLONE_NEWNS,
		Pdeathsig:    syscall.SIGKILL,
	}
	// Pdeathsig follows the thread that forked.
	runtime.LockOSThread()
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGTERM, syscall.SIGQUIT, syscall.SIGHUP)
	if err := sandbox.Start(); err != nil {
		return 0, errors.Join(fmt.Errorf("start the sandbox: %w", err), group.remove())
	}
	go func() {
		for received := range signals {
			_ = sandbox.Process.Signal(received)
		}
	}()

	// The exit status says all that Wait's error would.
	_ = sandbox.Wait()
	return sandbox.ProcessState.ExitCode(), group.remove()
}

func runTests(m *testing.M) (int, error) {
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is set outside the sandbox; unset it", sandboxVariable)
	}
	if err := syscall.Mount("proc", "/proc", "proc", 0, ""); err != nil {
		return 0, fmt.Errorf("mount /proc: %w", err)
	}
	// This also hides the host's systemd and D-Bus sockets.
	if err := syscall.Mount("tmpfs", "/run", "tmpfs", 0, "mode=755,size=75%"); err != nil {
		return 0, fmt.Errorf("mount /run: %w", err)
	}
	if err := os.Mkdir(workDir, 0o755); err != nil {
		return 0, err
	}
	if _, err := output(exec.Command("ip", "link", "set", "lo", "up")); err != nil {
		return 0, err
	}
	if err := errors.Join(
		os.Setenv("TMPDIR", workDir),
		// A flag on the command line still wins, since it is parsed later.
		flag.Set("test.parallel", strconv.Itoa(scenariosPerCPU*runtime.NumCPU())),
	); err != nil {
		return 0, err
	}
	return m.Run(), nil
}

var lastSerial atomic.Int32

// uniqueName returns a name that nothing else in this run has.
func uniqueName(prefix string) string {
	return fmt.Sprintf("%s%d", prefix, lastSerial.Add(1))
}

// newDir makes a folder that lasts until the run ends.
func newDir(prefix string) (string, error) {
	if os.Getenv(sandboxVariable) == "" {
		return "", errors.New("call rig.Main from TestMain")
	}
	return os.MkdirTemp(workDir, prefix+"-")
}

// Checkout returns the path of a file in the repository.
func Checkout(path string) string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test/e2e/rig")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return filepath.Join(dir, path)
}

// Program returns the path of one of the programs that `make build` made.
func Program(name string) string { return Checkout("bin/" + name) }
