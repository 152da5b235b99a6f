package awsapi

import (
	"reflect"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/internal/configfile/ini"
)

const cleanConfig = `[Global]
Zone = us-west-2-lax-1a
KubernetesClusterID = demo
RoleARN = arn:aws:iam::111122223333:role/ccm
NodeIPFamilies = ipv6
NodeIPFamilies = ipv4

[ServiceOverride "1"]
Service = Elastic Load Balancing
Region = us-west-2
URL = https://elb.example
SigningRegion = signing-1
`

func parseConfig(text string) (cloudConfig, error) {
	file, err := ini.Parse([]byte(text))
	if err != nil {
		return cloudConfig{}, err
	}
	return configFrom(file)
}

func edited(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanConfig) }

var sameConfigs = map[string]string{
	"clean":                    cleanConfig,
	"saved on Windows":         "\ufeff" + edited("\n", "\r\n"),
	"key case":                 edited("[Global]", "[global]", "NodeIPFamilies", "nodeipfamilies", "= ipv6", "= IPv6"),
	"quotes and comments":      edited("= demo", `= "demo" ; ours`, "= ipv4", "='ipv4' # second"),
	"families on one line":     edited("ipv6\nNodeIPFamilies = ", "ipv6,"),
	"families in brackets":     edited("ipv6\nNodeIPFamilies = ipv4", `["ipv6", "ipv4"]`),
	"legacy cluster key":       edited("KubernetesClusterID", "KubernetesClusterTag"),
	"a region":                 edited("Zone = us-west-2-lax-1a", "Region = us-west-2"),
	"the zone outranks it":     cleanConfig + "[Global]\nRegion = eu-west-1\n",
	"documented service name":  edited("Elastic Load Balancing", "elasticloadbalancing"),
	"other controllers' keys":  cleanConfig + "[Global]\nDisableSecurityGroupIngress\nNLBSecurityGroupMode = Managed\nRouteTableID = rtb-1\n",
	"other services' sections": cleanConfig + "[ServiceOverride \"2\"]\nService = s3\nRegion = us-west-2\nURL = s3.example\n",
}

func TestAConfigReadsTheSameHoweverItIsSaved(t *testing.T) {
	balancers := override{url: "https://elb.example", signingRegion: "signing-1"}
	want := cloudConfig{
		Settings:  Settings{ClusterID: "demo", NodeIPFamilies: []IPFamily{IPv6, IPv4}},
		region:    "us-west-2",
		roleARN:   "arn:aws:iam::111122223333:role/ccm",
		overrides: map[serviceInRegion]override{{serviceELB, "us-west-2"}: balancers},
	}
	for name, text := range sameConfigs {
		if got, err := parseConfig(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v; want %+v", name, got, err, want)
		}
	}
	if want.override(serviceELBV2) != balancers || want.override(serviceEC2) != (override{}) {
		t.Error("the override must cover both load-balancing APIs and nothing else")
	}
	if want.region = "eu-west-1"; want.override(serviceELB) != (override{}) {
		t.Error("the override covers another region")
	}
}

func TestAllMistakesInAConfigAreReportedTogether(t *testing.T) {
	_, err := parseConfig(`[Global]
Zone = a
RoleARN = ccm
RoleARN = other
KubernetesClusterID = one
KubernetesClusterTag = two
NodeIPFamilies = ipv5
SupportedTopologyInstanceTypePattern = (
[ServiceOverride "1"]
Service = ec2
URL = https://user:hunter2@ec2.example
[ServiceOverride "2"]
Service = EC2
URL = https://ec2.example
`)
	if err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("err = %v", err)
	}
	for _, want := range []string{
		"key Zone", "lines 3 and 4 give RoleARN", "key RoleARN", "different clusters", `"ipv5"`, "InstanceTypePattern",
		`"1"]: Region is missing`, `"1"]: URL must`, `"2"]: an earlier section`,
	} {
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%q is missing from:\n%v", want, err)
		}
	}
}

func FuzzConfig(f *testing.F) {
	for _, text := range sameConfigs {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		config, err := parseConfig(text)
		if err != nil {
			return
		}
		// The region becomes part of a host name.
		if config.region != "" && !regionPattern.MatchString(config.region) {
			t.Errorf("region %q was accepted", config.region)
		}
		if strings.Contains(text, "\r") {
			return
		}
		if again, err := parseConfig(strings.ReplaceAll(text, "\n", "\r\n")); err != nil || !reflect.DeepEqual(again, config) {
			t.Errorf("with CRLF: %+v, %v; want %+v", again, err, config)
		}
	})
}
