package awsapi_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/aws/awsapi"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
	"github.com/cloudhook-dev/cloudhook/test/cloudsim/awssim"
)

const (
	userKey     = "SIMUSER" + awssim.Account
	roleARN     = "arn:aws:iam::" + awssim.Account + ":role/cloudhook"
	rightScope  = awssim.Account + "/" + cloudsim.AWSRegion
	plainConfig = "[Global]\nRegion = " + cloudsim.AWSRegion + "\nKubernetesClusterID = demo\n"
)

var userKeys = []string{"AWS_ACCESS_KEY_ID=" + userKey, "AWS_SECRET_ACCESS_KEY=secret"}

func keysFile(key string) string {
	return "[default]\naws_access_key_id = " + key + "\naws_secret_access_key = secret\n"
}

// withMetadata adds an instance's metadata service, and a container's
// credentials endpoint, to the simulator.
func withMetadata(simulator *awssim.Simulator, instanceID string) http.Handler {
	keys := fmt.Sprintf(`{"Code":"Success","AccessKeyId":%q,"SecretAccessKey":"secret","Token":"t","Expiration":%q}`,
		userKey, time.Now().Add(6*time.Hour).UTC().Format(time.RFC3339))
	mux := http.NewServeMux()
	mux.Handle("/", simulator)
	for pattern, reply := range map[string]string{
		"PUT /latest/api/token":                               "token",
		"GET /latest/meta-data/instance-id":                   instanceID,
		"GET /latest/meta-data/placement/region":              cloudsim.AWSRegion,
		"GET /latest/meta-data/iam/security-credentials/{$}":  "node",
		"GET /latest/meta-data/iam/security-credentials/node": keys,
		"/container": keys,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("X-Aws-Ec2-Metadata-Token-Ttl-Seconds", "300")
			fmt.Fprint(w, reply)
		})
	}
	return mux
}

// metadataInMemory switches the SDK's metadata client on, with an endpoint that
// only the in-memory transport serves.
var metadataInMemory = []string{"AWS_EC2_METADATA_DISABLED=false", "AWS_EC2_METADATA_SERVICE_ENDPOINT=" + cloudsim.InMemory.URL}

// operations is a gate that notes what passes it.
type operations struct{ sync.Map }

func (o *operations) Wait(_ context.Context, op providers.Operation) error {
	o.Store(op, true)
	return nil
}

func (*operations) Done(providers.Operation, time.Duration, error) {}

func (o *operations) saw(call cloudsim.Call) bool {
	_, seen := o.Load(providers.Operation{Name: call.Permission, Write: call.Write})
	return seen
}

func TestEveryWayToLogInUsesTheConfiguredEndpoint(t *testing.T) {
	token := writeFile(t, awssim.WebIdentityToken)
	process := fmt.Sprintf(`echo '{"Version":1,"AccessKeyId":%q,"SecretAccessKey":"secret"}'`, userKey)
	logins := map[string]struct {
		env    []string
		global string
		call   string
	}{
		"keys in the environment": {env: userKeys},
		"shared credentials file": {env: []string{"AWS_SHARED_CREDENTIALS_FILE=" + writeFile(t, keysFile(userKey))}},
		"credential process":      {env: []string{"AWS_CONFIG_FILE=" + writeFile(t, "[default]\ncredential_process = "+process+"\n")}},
		"instance profile":        {env: metadataInMemory},
		"container endpoint":      {env: []string{"AWS_CONTAINER_CREDENTIALS_FULL_URI=" + cloudsim.InMemory.URL + "/container"}},
		"RoleARN":                 {env: userKeys, global: "RoleARN = " + roleARN + "\n", call: "sts:AssumeRole"},
		"role in a profile": {call: "sts:AssumeRole", env: []string{"AWS_PROFILE=ccm",
			"AWS_SHARED_CREDENTIALS_FILE=" + writeFile(t, keysFile(userKey)+"[ccm]\nsource_profile = default\nrole_arn = "+roleARN+"\n")}},
		"web identity": {call: "sts:AssumeRoleWithWebIdentity", env: []string{"AWS_WEB_IDENTITY_TOKEN_FILE=" + token, "AWS_ROLE_ARN=" + roleARN}},
		"web identity in a profile": {call: "sts:AssumeRoleWithWebIdentity", env: []string{
			"AWS_SHARED_CREDENTIALS_FILE=" + writeFile(t, "[default]\nrole_arn = "+roleARN+"\nweb_identity_token_file = "+token+"\n")}},
	}
	for name, login := range logins {
		for _, byVariable := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, AWS_ENDPOINT_URL %t", name, byVariable), func(t *testing.T) {
				cleanEnvironment(t, login.env...)
				config := plainConfig + login.global
				if byVariable {
					t.Setenv("AWS_ENDPOINT_URL", cloudsim.InMemory.URL)
				} else {
					config += fmt.Sprintf("[ServiceOverride \"1\"]\nService = sts\nRegion = %s\nURL = %s\n", cloudsim.AWSRegion, cloudsim.InMemory.URL)
				}
				simulator, gate := awssim.New(), &operations{}
				cloud := connect(t, writeFile(t, config), onlyOverrides(t, withMetadata(simulator, "")))
				if scope, err := cloud.Scope(providers.WithGate(t.Context(), gate)); scope != rightScope {
					t.Fatalf("Scope = %q, %v", scope, err)
				}
				if want := (cloudsim.Call{Permission: login.call, Login: true}); login.call != "" && (simulator.Wire().Calls()[want] != 1 || !gate.saw(want)) {
					t.Errorf("calls = %v, want one %s, through the gate", simulator.Wire().Calls(), login.call)
				}
			})
		}
	}
}

func TestAssumeRoleNamesItsSource(t *testing.T) {
	const source = "arn:aws:eks:us-east-2:999988887777:cluster/demo"
	cleanEnvironment(t, append(userKeys, "AWS_ENDPOINT_URL="+cloudsim.InMemory.URL)...)
	simulator := awssim.New()
	var header http.Header
	cloud := connect(t, writeFile(t, plainConfig+"RoleARN = "+roleARN+"\nSourceARN = "+source), http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.FormValue("Action") == "AssumeRole" {
			header = r.Header
		}
		simulator.ServeHTTP(w, r)
	}))
	_, err := cloud.Scope(t.Context())
	must(t, err)
	if header.Get("X-Amz-Source-Arn") != source || header.Get("X-Amz-Source-Account") != awssim.Account {
		t.Errorf("headers = %v", header)
	}
}

func TestScopeCostsACallOnlyWhenCredentialsRotate(t *testing.T) {
	inRegion(t, "", func(r region) {
		for i, want := range []string{rightScope, awssim.OtherAccount + "/" + cloudsim.AWSRegion, rightScope} {
			r.MisdirectCredentials(want != rightScope)
			for range 3 {
				if scope, err := r.cloud.Scope(r.t.Context()); scope != want {
					r.t.Fatalf("Scope = %q, %v; want %q", scope, err, want)
				}
			}
			if calls := r.calls("sts:GetCallerIdentity"); calls != i+1 {
				r.t.Errorf("%d calls for %d sets of credentials", calls, i+1)
			}
		}
	})
}

func TestARevokedSessionCostsNoFailedCall(t *testing.T) {
	inRegion(t, "", func(r region) {
		machine := r.Fleet().Launch(cloudsim.Spec{})
		r.get(machine)
		r.ExpireTokens()
		r.get(machine)
		if logins := r.calls("sts:AssumeRole"); logins != 2 {
			r.t.Errorf("%d logins, want 2", logins)
		}
	})
}

func TestRegionAndClusterComeFromOurOwnInstance(t *testing.T) {
	for name, test := range map[string]struct {
		tags map[string]string
		want []string
	}{
		"modern tag":   {map[string]string{"kubernetes.io/cluster/a": "shared"}, []string{"kubernetes.io/cluster/a"}},
		"legacy tag":   {map[string]string{"KubernetesCluster": "a"}, []string{"kubernetes.io/cluster/a"}},
		"both agree":   {map[string]string{"KubernetesCluster": "a", "kubernetes.io/cluster/a": "owned"}, []string{"kubernetes.io/cluster/a"}},
		"two clusters": {map[string]string{"kubernetes.io/cluster/a": "shared", "kubernetes.io/cluster/b": "shared"}, nil},
		"no tag":       {nil, nil},
	} {
		t.Run(name, func(t *testing.T) {
			cleanEnvironment(t, append(metadataInMemory, "AWS_ENDPOINT_URL="+cloudsim.InMemory.URL)...)
			simulator := awssim.New()
			own := simulator.Fleet().Launch(cloudsim.Spec{Stranger: true, Tags: test.tags})
			cloud := connect(t, "", onlyOverrides(t, withMetadata(simulator, own.ID)))
			if got := slices.Collect(maps.Keys(cloud.Traits().Cluster.Tags)); !slices.Equal(got, test.want) {
				t.Errorf("cluster tags = %v, want %v", got, test.want)
			}
			if scope, err := cloud.Scope(t.Context()); scope != rightScope {
				t.Errorf("Scope = %q, %v", scope, err)
			}
		})
	}
}

func TestClusterIsLearnedLaterIfEC2WasDownAtFirst(t *testing.T) {
	cleanEnvironment(t, append(metadataInMemory, "AWS_ENDPOINT_URL="+cloudsim.InMemory.URL)...)
	synctest.Test(t, func(t *testing.T) {
		simulator := awssim.New()
		own := simulator.Fleet().Launch(cloudsim.Spec{})
		simulator.Wire().Inject(cloudsim.Always(cloudsim.ServerError))
		r := region{simulator, connect(t, "", withMetadata(simulator, own.ID)), t}
		if cluster := r.cloud.Traits().Cluster; !cluster.IsEmpty() {
			t.Fatalf("cluster = %v before any read", cluster)
		}
		simulator.Wire().Inject(nil)
		r.list()
		if cluster := r.cloud.Traits().Cluster; cluster.Tags[cloudsim.ClusterTag] != providers.AnyValue {
			t.Errorf("cluster = %v", cluster)
		}
	})
}

func TestNoRegionSaysWhatToSet(t *testing.T) {
	cleanEnvironment(t)
	_, err := awsapi.New(t.Context(), providers.Options{Transport: cloudsim.Transport(http.NotFoundHandler())})
	if err == nil || !strings.Contains(err.Error(), "set Region in the cloud config") {
		t.Errorf("New = %v", err)
	}
}

func TestEachPartitionHasItsOwnEndpoint(t *testing.T) {
	cleanEnvironment(t, userKeys...)
	for zone, want := range map[string]string{
		"cn-north-1a":      "ec2.cn-north-1.amazonaws.com.cn",
		"us-gov-west-1b":   "ec2.us-gov-west-1.amazonaws.com",
		"us-iso-east-1a":   "ec2.us-iso-east-1.c2s.ic.gov",
		"us-west-2-lax-1a": "ec2.us-west-2.amazonaws.com",
	} {
		var host string
		// The in-memory transport only reads the host; nothing is dialled.
		cloud := connect(t, writeFile(t, plainConfig+"Zone = "+zone), http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { host = r.Host }))
		if _, err := cloud.List(t.Context()); host != want {
			t.Errorf("zone %s: host = %q, %v; want %q", zone, host, err, want)
		}
	}
}

func TestACustomCAIsTrustedOnlyIfNamed(t *testing.T) {
	simulator := awssim.New()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	server, err := cloudsim.Serve(listener, simulator)
	must(t, err)
	defer server.Close()
	config, err := simulator.WriteConfig(t.TempDir(), server.Endpoint)
	must(t, err)
	cleanEnvironment(t, config.Env...)
	scope := func() (string, error) {
		cloud, err := awsapi.New(t.Context(), providers.Options{ConfigFile: config.File})
		must(t, err)
		return cloud.Scope(t.Context())
	}
	if got, err := scope(); got != rightScope {
		t.Errorf("with the CA: Scope = %q, %v", got, err)
	}
	must(t, os.Unsetenv("AWS_CA_BUNDLE"))
	if _, err := scope(); err == nil || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("without the CA: Scope = %v", err)
	}
}

func TestErrorsHoldNoSecrets(t *testing.T) {
	const secret = "s3cr3t-value"
	echoRequest := http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusForbidden)
		fmt.Fprintf(w, "<ErrorResponse><Error><Code>SignatureDoesNotMatch</Code><Message>The signature does not match.\n\n"+
			"The Canonical String for this request should have been\nx-amz-security-token:%s</Message></Error></ErrorResponse>", r.Header.Get("X-Amz-Security-Token"))
	})
	for name, env := range map[string][]string{
		"a reply that repeats the request": append(userKeys, "AWS_SESSION_TOKEN="+secret),
		"a process with unreadable output": {"AWS_CONFIG_FILE=" + writeFile(t, "[default]\ncredential_process = echo "+secret+"\n")},
	} {
		t.Run(name, func(t *testing.T) {
			cleanEnvironment(t, append(env, "AWS_ENDPOINT_URL="+cloudsim.InMemory.URL)...)
			_, err := connect(t, writeFile(t, plainConfig), echoRequest).Scope(t.Context())
			if !errors.Is(err, providers.ErrUnauthenticated) || strings.Contains(err.Error(), secret) {
				t.Errorf("Scope = %v", err)
			}
		})
	}
}
