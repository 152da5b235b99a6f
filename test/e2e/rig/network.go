//go:build e2e

package rig

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

// Network is a network namespace, by the name that ip(8) knows it under.
type Network string

// NewNetwork makes a namespace that has only loopback, until the test ends.
func NewNetwork(t testing.TB) Network {
	t.Helper()
	network, err := newNetwork()
	must(t, err)
	t.Cleanup(func() { must(t, network.remove()) })
	return network
}

func newNetwork() (Network, error) {
	network := Network(uniqueName("net"))
	if _, err := output(exec.Command("ip", "netns", "add", string(network))); err != nil {
		return "", err
	}
	if err := network.IP("link set lo up"); err != nil {
		return "", err
	}
	return network, network.enter(func() error {
		return os.WriteFile("/proc/sys/net/ipv4/ip_forward", []byte("1"), 0)
	})
}

func (n Network) remove() error {
	_, err := output(exec.Command("ip", "netns", "delete", string(n)))
	return err
}

func (n Network) path() string { return "/run/netns/" + string(n) }

// Command returns a command that runs in the namespace. It inherits only PATH,
// so that no proxy, kubeconfig or cloud credential of the developer's applies.
func (n Network) Command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command("nsenter", append([]string{"--net=" + n.path(), program}, args...)...)
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + workDir, "TMPDIR=" + workDir, "AWS_EC2_METADATA_DISABLED=true"}
	return cmd
}

// IP runs ip(8) commands, such as "link set lo up", in the namespace.
func (n Network) IP(commands ...string) error {
	cmd := n.Command("ip", "-batch", "-")
	cmd.Stdin = strings.NewReader(strings.Join(commands, "\n") + "\n")
	_, err := output(cmd)
	return err
}

// Listen listens on a TCP address in the namespace.
func (n Network) Listen(address string) (listener net.Listener, err error) {
	err = n.enter(func() error {
		listener, err = net.Listen("tcp4", address)
		return err
	})
	return listener, err
}

// DialContext connects from the namespace to an IP address and port.
func (n Network) DialContext(ctx context.Context, network, address string) (conn net.Conn, err error) {
	err = n.enter(func() error {
		conn, err = new(net.Dialer).DialContext(ctx, network, address)
		return err
	})
	return conn, err
}

// enter calls f on a thread in the namespace. Sockets stay where they were made.
func (n Network) enter(f func() error) error {
	namespace, err := os.Open(n.path())
	if err != nil {
		return err
	}
	defer namespace.Close()
	done := make(chan error)
	go func() {
		// Never unlocked, so that the thread is not used for anything else.
		runtime.LockOSThread()
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			done <- fmt.Errorf("enter %s: %w", n, err)
			return
		}
		done <- f()
	}()
	return <-done
}
