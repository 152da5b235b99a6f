package azureapi

import (
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/cloudhook-dev/cloudhook/providers"
	"github.com/cloudhook-dev/cloudhook/providers/internal/httpclient"
)

const maxReplySize = 128 << 20

func newClients(config *config, options providers.Options) (Clients, error) {
	base := options.Transport
	if base == nil {
		base = networkTransport()
	}
	transport := httpclient.New(base, maxReplySize)
	newClient := func(tenant string, auxiliaryTenants ...string) (*arm.Client, error) {
		login := newCredential(options, config.endpoints, tenant, transport)
		return arm.NewClient("cloudhook", "v1.0.0", login, &arm.ClientOptions{
			AuxiliaryTenants:      auxiliaryTenants,
			DisableRPRegistration: true,
			ClientOptions: policy.ClientOptions{
				Transport:        transport,
				PerRetryPolicies: []policy.Policy{login},
				Cloud: cloud.Configuration{Services: map[cloud.ServiceName]cloud.ServiceConfiguration{
					// The credential chooses the audience, which it may have to discover first.
					cloud.ResourceManager: {Endpoint: config.endpoints.ResourceManager, Audience: config.endpoints.ResourceManager},
				}},
			},
		})
	}
	// A managed identity exists in one tenant only, so it can read machines but
	// gets no token for the other.
	mode := config.loginMode()
	if config.NetworkTenantID == "" || strings.EqualFold(config.NetworkTenantID, config.TenantID) || mode == managedIdentity || mode == dataPlaneIdentity {
		resources, err := newClient("")
		return Clients{Resources: resources}, err
	}
	resources, err := newClient("", config.NetworkTenantID)
	if err != nil {
		return Clients{}, err
	}
	balancers, err := newClient(config.NetworkTenantID)
	return Clients{Resources: resources, LoadBalancers: balancers}, err
}

// networkTransport keeps what a program has set on Go's default, such as its CAs.
func networkTransport() http.RoundTripper {
	standard, ok := http.DefaultTransport.(*http.Transport)
	if !ok {
		return http.DefaultTransport
	}
	standard = standard.Clone()
	standard.MaxIdleConnsPerHost = parallelWrites
	return standard
}
