//go:build e2e

package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

const logLinesShown = 60

// Process is a program that runs in the background.
type Process struct {
	name    string
	cmd     *exec.Cmd
	logFile string
	exited  chan struct{}
}

// Start runs cmd until the test ends, and shows its output if the test fails.
func Start(t testing.TB, name string, cmd *exec.Cmd) *Process {
	t.Helper()
	p, err := start(name, cmd)
	must(t, err)
	t.Cleanup(func() {
		p.Kill()
		if t.Failed() {
			showLog(t, name, p.Log())
		}
	})
	return p
}

func start(name string, cmd *exec.Cmd) (*Process, error) {
	log, err := os.CreateTemp(workDir, "log-")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start %s: %w", name, err)
	}
	p := &Process{name: name, cmd: cmd, logFile: log.Name(), exited: make(chan struct{})}
	go func() {
		defer close(p.exited)
		_ = cmd.Wait() // Alive reports how it ended.
	}()
	return p, nil
}

// Kill ends the process with no chance to clean up.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

// Stop asks the process to end, and waits until it has.
func (p *Process) Stop() { p.end(syscall.SIGTERM) }

func (p *Process) end(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // It may have ended already.
	<-p.exited
}

// Alive returns nil while the process runs. Its error ends an [Eventually] at once.
func (p *Process) Alive() error {
	select {
	case <-p.exited:
		return fmt.Errorf("%w: %s has ended with %s:\n%s", errHopeless, p.name, p.cmd.ProcessState, lastLines(p.Log(), 10))
	default:
		return nil
	}
}

// Log returns all that the process has printed.
func (p *Process) Log() string {
	log, _ := os.ReadFile(p.logFile)
	return string(log)
}

// output runs cmd and returns its standard output. The error holds the rest.
func output(cmd *exec.Cmd) (string, error) {
	var stdout, stderr bytes.Buffer
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); err != nil {
		return stdout.String(), fmt.Errorf("%s: %w\n%s%s", cmd, err, &stdout, &stderr)
	}
	return stdout.String(), nil
}

func showLog(t testing.TB, name, log string) {
	if log != "" {
		fmt.Fprintf(t.Output(), "----- %s -----\n%s\n", name, lastLines(log, logLinesShown))
	}
}

func lastLines(text string, count int) string {
	lines := strings.Split(strings.TrimSpace(text), "\n")
	lines = lines[max(0, len(lines)-count):]
	for i, line := range lines {
		lines[i] = fmt.Sprintf("%.700s", line)
	}
	return strings.Join(lines, "\n")
}

// HasLine returns nil if some line of log holds all the phrases.
func HasLine(log string, phrases ...string) error {
lines:
	for line := range strings.Lines(log) {
		for _, phrase := range phrases {
			if !strings.Contains(line, phrase) {
				continue lines
			}
		}
		return nil
	}
	return fmt.Errorf("no line holds %q; the last ones are:\n%s", phrases, lastLines(log, 15))
}
