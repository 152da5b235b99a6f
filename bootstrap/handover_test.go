package bootstrap

import (
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/systemd"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

const (
	kubeletUnit  = "/usr/lib/systemd/system/kubelet.service"
	plainService = "[Service]\nExecStart=/usr/bin/kubelet $KUBELET_EXTRA_ARGS"
)

func TestKubeletDoesNotStartWithOneOfOurFlagsOverridden(t *testing.T) {
	for _, flag := range []string{"--hostname-override=other", "--provider-id=aws:///z/i-0other", "--cloud-provider=aws", "--node-ip=192.0.2.1"} {
		h := newHost(t, "aws", cloudsim.Spec{})
		h.options.NodeName, h.options.NodeIP = "web", "ipv4"
		h.write(kubeletUnit, plainService+" "+flag)
		name, _, _ := strings.Cut(flag, "=")
		h.refuses(name, "end its ExecStart=")
	}
}

func TestKubeletDoesNotStartWithOurEnvironmentFileOverridden(t *testing.T) {
	h := newHost(t, "aws", cloudsim.Spec{})
	h.write(kubeletUnit, plainService)
	h.write("/etc/systemd/system/kubelet.service.d/zzz.conf", "[Service]\nEnvironmentFile=/etc/late")
	h.write("/etc/late", "HTTPS_PROXY=proxy")
	h.boot()
	h.write("/etc/late", "KUBELET_EXTRA_ARGS=--v=2")
	h.refuses("/etc/late", "zz-cloudhook.conf")
}

func TestAdministratorsFlagsSurviveFromEveryUnitDirectory(t *testing.T) {
	for _, dir := range []string{"/etc/systemd/system.control", "/run/systemd/system", "/run/systemd/generator", "/run/systemd/generator.late"} {
		h := newHost(t, "aws", cloudsim.Spec{})
		h.write(kubeletUnit, plainService)
		h.write(dir+"/kubelet.service.d/50-pods.conf", "[Service]\nEnvironment=KUBELET_EXTRA_ARGS=--max-pods=20")
		if h.boot(); !strings.Contains(h.disk()[systemd.EnvironmentFile], "--max-pods=20") {
			t.Errorf("the flag from %s is lost", dir)
		}
	}
}
