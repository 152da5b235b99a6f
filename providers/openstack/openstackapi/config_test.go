package openstackapi_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/openstack/openstackapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/openstacksim"
)

var placeholders = strings.NewReplacer(
	"$URL", authURL, "$SECRET", openstacksim.Secret, "$USER", openstacksim.UserID, "$PROJECT", openstacksim.ProjectID,
	"$TRUST", openstacksim.TrustID, "$CREDENTIAL", openstacksim.CredentialID,
)

const (
	global     = "[Global]\nauth-url=$URL\nregion=RegionOne\n"
	byPassword = global + "username=demo\npassword=$SECRET\ntenant-name=demo\ndomain-name=Default\n"
	demoCloud  = "clouds:\n  demo:\n    region_name: RegionOne\n    auth:\n      auth_url: $URL\n      username: demo\n      project_name: demo\n"
	cloudsYAML = demoCloud + "      password: $SECRET\n"
)

// setup is a cloud config, other files beside it, and NAME=value variables.
type setup struct {
	config string
	files  map[string]string
	env    []string
}

func (s setup) connect(t *testing.T, cloud http.Handler) (*openstackapi.Cloud, error) {
	dir := t.TempDir()
	expand := func(text string) string { return strings.ReplaceAll(placeholders.Replace(text), "$DIR", dir) }
	options := providers.Options{Transport: cloudsim.Transport(cloud)}
	if s.config != "" {
		options.ConfigFile = write(t, dir, "config", expand(s.config))
	}
	for name, text := range s.files {
		write(t, dir, name, expand(text))
	}
	for _, variable := range s.env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, expand(value))
	}
	return openstackapi.New(t.Context(), options)
}

var goodSetups = map[string]setup{
	"password":          {config: byPassword},
	"IDs beside names":  {config: byPassword + "user-id=$USER\ntenant-id=$PROJECT\ndomain-id=default"},
	"separate domains":  {config: global + "username=demo\npassword=$SECRET\ntenant-name=demo\ndomain-name=Other\nuser-domain-id=default\ntenant-domain-name=Default"},
	"credential":        {config: global + "application-credential-id=$CREDENTIAL\napplication-credential-secret=$SECRET\ntenant-id=$PROJECT"},
	"credential's name": {config: global + "application-credential-name=cloudhook\napplication-credential-secret=$SECRET\nusername=demo\nuser-domain-name=Default"},
	"trust":             {config: global + "trust-id=$TRUST\nuser-id=$USER\npassword=$SECRET\ntenant-name=ignored"},
	"trustee":           {config: global + "trust-id=$TRUST\ntrustee-id=$USER\ntrustee-password=$SECRET"},
	"URL with no v3":    {config: strings.Replace(byPassword, "$URL", "https://127.0.0.1:1/identity/", 1)},
	"no region":         {config: strings.Replace(byPassword, "region=RegionOne", "os-endpoint-type=internalURL", 1)},
	"other controllers": {config: byPassword + "[LoadBalancer]\nlb-provider=ovn\n[LoadBalancerClass \"a\"]\nsubnet-id=x\n[Route]\nrouter-id=y\n[Metadata]\nsearch-order=configDrive"},
	"as Windows saves it": {config: "\ufeff; mine\r\n[ global ]\r\n  Auth-URL = '$URL'\r\nREGION = \"RegionOne\" # here\r\n" +
		"UserName\t=\tdemo \r\npassword = \"$SECRET\"\r\ntenant_name = demo"},
	"stray variables": {config: byPassword, env: []string{"OS_CLOUD=x", "OS_PROJECT_ID=x", "OS_APPLICATION_CREDENTIAL_ID=x"}},

	"clouds.yaml":          {config: cloudsYAML},
	"clouds.yaml as JSON":  {config: `{"clouds": {"a": {"auth": {"auth_url": "$URL", "user_id": "$USER", "password": "$SECRET", "tenant_id": "$PROJECT"}}}}`},
	"one of several":       {config: cloudsYAML + "  other: {region_name: x}\n", env: []string{"OS_CLOUD=demo"}},
	"secure.yaml":          {config: demoCloud + "      password: old\n", files: map[string]string{"secure.yaml": "clouds: {demo: {auth: {password: $SECRET}}}"}},
	"password in variable": {config: demoCloud, env: []string{"OS_PASSWORD=$SECRET"}},
	"vendor profile": {
		config: "clouds: {a: {profile: v, auth_type: v3applicationcredential, auth: {application_credential_id: $CREDENTIAL, application_credential_secret: $SECRET}}}",
		files:  map[string]string{"clouds-public.yaml": "public-clouds: {v: {auth: {auth_url: '$URL'}}}"},
	},
	"cloud.conf wins": {
		config: "[Global]\nuse-clouds=true\nclouds-file=$DIR/c.yaml\ncloud=demo\nregion=RegionOne",
		files:  map[string]string{"c.yaml": strings.Replace(cloudsYAML, "RegionOne", "RegionTwo", 1) + "  other: {}\n"},
	},

	"variables":      {env: []string{"OS_AUTH_URL=$URL", "OS_USERNAME=demo", "OS_PASSWORD=$SECRET", "OS_PROJECT_NAME=demo", "OS_USER_DOMAIN_NAME=Default"}},
	"OS_CLOUD alone": {env: []string{"OS_CLOUD=demo", "OS_CLIENT_CONFIG_FILE=$DIR/c.yaml"}, files: map[string]string{"c.yaml": cloudsYAML}},
}

func TestEveryConfigLogsIn(t *testing.T) {
	for name, s := range goodSetups {
		t.Run(name, func(t *testing.T) {
			sim := openstacksim.New()
			m := sim.Fleet().Launch(cloudsim.Spec{})
			cloud, err := s.connect(t, sim)
			must(t, err)
			if calls := sim.Wire().Counts().Total; calls > 0 {
				t.Errorf("New made %d calls", calls)
			}
			_, err = cloud.Get(t.Context(), m.ProviderID)
			if scope, _ := cloud.Scope(t.Context()); err != nil || scope != demoScope {
				t.Errorf("Get = %v in scope %q", err, scope)
			}
		})
	}
}

func TestCloudsYAMLIsFoundInTheWorkingDirectory(t *testing.T) {
	t.Chdir(filepath.Dir(write(t, t.TempDir(), "clouds.yaml", placeholders.Replace(cloudsYAML))))
	cloud, err := setup{config: "[Global]\nuse-clouds=true"}.connect(t, openstacksim.New())
	must(t, err)
	if scope, err := cloud.Scope(t.Context()); scope != demoScope {
		t.Errorf("Scope = %q, %v", scope, err)
	}
}

var badConfigs = map[string][]string{
	"# nothing": {"auth-url", "username or user-id is missing", "password"},
	"[Global]\nauth-url=https://me:hunter2@127.0.0.1:1\nos-endpoint-type=private\napplication-credential-secret=hunter2\nca-file=$DIR/none\ntls-insecure=hunter2\n" +
		"[Networking]\naddress-sort-order=10.0.0.0/8, hunter2": {
		"no user or password", "public, internal or admin", "application-credential-id", "ca-file", "tls-insecure", "item 2"},
	byPassword + "password=hunter2":                          {"lines 5 and 8"},
	byPassword + "hunter2 hunter2":                           {"line 8"},
	byPassword + "ca-file=$DIR/config\nkey-file=$DIR/config": {"no PEM certificate", "cert-file and key-file"},
	byPassword + "key-file=-----BEGIN hunter2":               {"not its content"},
	"[Global]\nuse-clouds=true\nclouds-file=$DIR/none":       {"no such file"},
	cloudsYAML + "  other: {auth: {password: hunter2}}":      {`["demo" "other"]`, "OS_CLOUD"},
	cloudsYAML + "    auth_type: v3oidcpassword":             {"auth_type must be"},
	demoCloud + "      password: [hunter2]":                  {"line 8"},
	byPassword + strings.Repeat("#", 1<<20):                  {"1 MiB"},
}

func TestMistakesAreReportedTogetherWithoutSecrets(t *testing.T) {
	for config, wants := range badConfigs {
		_, err := setup{config: config}.connect(t, openstacksim.New())
		for _, want := range wants {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || strings.Contains(err.Error(), openstacksim.Secret) {
				t.Errorf("%.200q: got %v, want %q and no secret", config, err, want)
			}
		}
	}
}

func FuzzConfig(f *testing.F) {
	for _, s := range goodSetups {
		f.Add(placeholders.Replace(s.config))
	}
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, text string) {
		// These would have it read files outside the test's folder.
		for _, word := range []string{"file", "cert", "key", "useclouds"} {
			if strings.Contains(strings.NewReplacer("-", "", "_", "").Replace(strings.ToLower(text)), word) {
				t.Skip()
			}
		}
		accepts := func(text string) bool {
			_, err := openstackapi.New(t.Context(), providers.Options{ConfigFile: write(t, dir, "config", text), Transport: cloudsim.Transport(http.NotFoundHandler())})
			return err == nil
		}
		if accepts(text) && text[0] < 0x80 && !strings.Contains(text, "\r") && !accepts("\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")) {
			t.Errorf("%q is refused once it is saved on Windows", text)
		}
	})
}
