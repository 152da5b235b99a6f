package azureapi

import (
	"net/http"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/arm"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/cloud"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/cloudhook-dev/cloudhook/providers"
)

const maxReplySize = 128 << 20

func newClients(config *config, options providers.Options) (Clients, error) {
	transport := newTransport(options.Transport)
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

// newTransport follows no redirect, which could carry a secret elsewhere.
func newTransport(base http.RoundTripper) *http.Client {
	if base == nil {
		base = http.DefaultTransport
		if standard, ok := base.(*http.Transport); ok {
			standard = standard.Clone()
			standard.MaxIdleConnsPerHost = parallelWrites
			base = standard
		}
	}
	return &http.Client{
		Transport:     limitedReplies{base},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

type limitedReplies struct{ next http.RoundTripper }

func (l limitedReplies) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := l.next.RoundTrip(request)
	if err == nil {
		response.Body = http.MaxBytesReader(nil, response.Body, maxReplySize)
	}
	return response, err
}
