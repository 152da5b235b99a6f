//go:build e2e

package rig

import (
	"bytes"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim/clouds"
)

const firstCCMPort = 11000

// CCMOptions vary how cloudhook-ccm runs.
type CCMOptions struct {
	// Config is the cloudhook config's YAML. The rig adds apiVersion, kind and,
	// unless it is given, the selection of the cluster's instances.
	Config string
	// Args are further flags. They win over the rig's, which switch leader
	// election off and make the lifecycle controller look every second.
	Args []string
}

// CCM is a running cloudhook-ccm.
type CCM struct {
	*Process
	// ConfigFile is its --cloudhook-config.
	ConfigFile string

	cluster *Cluster
	address string
}

// StartCCM is the only step that runs cloudhook-ccm. It waits until that is healthy.
func (c *Cluster) StartCCM(options CCMOptions) *CCM {
	c.t.Helper()
	if c.shared {
		c.t.Fatal("a controller would act on other scenarios' Nodes; use NewCluster")
	}
	port := strconv.Itoa(firstCCMPort + int(lastSerial.Add(1)))
	ccm := &CCM{cluster: c, address: "127.0.0.1:" + port, ConfigFile: c.ConfigFile(options.Config)}
	ccm.Process = Start(c.t, "cloudhook-ccm", c.Command(Program("cloudhook-ccm"), append([]string{
		"--cloud-provider=" + c.CloudName, "--cloud-config=" + c.CloudConfig.File, "--cloudhook-config=" + ccm.ConfigFile,
		"--kubeconfig=" + c.Kubeconfig, "--leader-elect=false", "--node-monitor-period=1s", "--v=2",
		"--bind-address=127.0.0.1", "--secure-port=" + port,
		"--tls-cert-file=" + filepath.Join(c.pki, "apiserver.crt"), "--tls-private-key-file=" + filepath.Join(c.pki, "apiserver.key"),
		"--authorization-always-allow-paths=/healthz,/metrics",
	}, options.Args...)...))
	c.Eventually("cloudhook-ccm is healthy", func() error {
		_, err := ccm.get("/healthz")
		return err
	})
	return ccm
}

// SetConfig replaces the cloudhook config, as an edit of its ConfigMap would.
func (ccm *CCM) SetConfig(config string) {
	t := ccm.cluster.t
	t.Helper()
	must(t, renameio.WriteFile(ccm.ConfigFile, ccm.cluster.completeConfig(config), 0o644))
}

// ConfigFile writes a cloudhook config, given as in [CCMOptions], for another program.
func (c *Cluster) ConfigFile(config string) string {
	c.t.Helper()
	path := filepath.Join(c.t.TempDir(), "cloudhook.yaml")
	must(c.t, os.WriteFile(path, c.completeConfig(config), 0o644))
	return path
}

func (c *Cluster) completeConfig(config string) []byte {
	c.t.Helper()
	text := []byte("apiVersion: cloudhook.dev/v1alpha1\nkind: Config\n" + config + "\n")
	if bytes.Contains(text, []byte("\ncluster:")) {
		return text
	}
	selector, err := json.Marshal(clouds.Cluster(c.CloudName))
	must(c.t, err)
	return fmt.Appendf(text, "cluster: {instances: %s}\n", selector)
}

// WaitForLog waits until the CCM has logged a line that holds all the phrases.
func (ccm *CCM) WaitForLog(phrases ...string) {
	ccm.cluster.t.Helper()
	ccm.cluster.Eventually(fmt.Sprintf("cloudhook-ccm has logged %q", phrases), func() error {
		if err := ccm.Alive(); err != nil {
			return err
		}
		return HasLine(ccm.Log(), phrases...)
	})
}

// Metric sums the series of a metric that have all the labels, each written as name="value".
func (ccm *CCM) Metric(name string, labels ...string) (sum float64) {
	t := ccm.cluster.t
	t.Helper()
	exposition, err := ccm.get("/metrics")
	must(t, err)
	for line := range strings.Lines(exposition) {
		if (strings.HasPrefix(line, name+"{") || strings.HasPrefix(line, name+" ")) && HasLine(line, labels...) == nil {
			value, err := strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)
			must(t, err)
			sum += value
		}
	}
	return sum
}

func (ccm *CCM) get(path string) (string, error) {
	if err := ccm.Alive(); err != nil {
		return "", err
	}
	client := http.Client{Timeout: *patience, Transport: &http.Transport{
		DialContext:       ccm.cluster.Network.DialContext,
		DisableKeepAlives: true,
		// The CCM serves with the API server's certificate.
		TLSClientConfig: &tls.Config{RootCAs: ccm.cluster.authority, ServerName: BridgeAddress},
	}}
	response, err := client.Get("https://" + ccm.address + path)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return string(body), err
}
