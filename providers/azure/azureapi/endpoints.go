package azureapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"

	"github.com/cloudhook-dev/cloudhook/internal/configfile"
	"github.com/cloudhook-dev/cloudhook/internal/configfile/document"
	"github.com/cloudhook-dev/cloudhook/providers"
)

const azureStack = "AzureStackCloud"

// endpoints are a cloud's addresses, as AZURE_ENVIRONMENT_FILEPATH spells them.
// Login and Audience are empty where ResourceManager must be asked for them.
type endpoints struct {
	ResourceManager string `json:"resourceManagerEndpoint"`
	Login           string `json:"activeDirectoryEndpoint"`
	Audience        string `json:"tokenAudience"`
}

func (c *config) resolveEndpoints() (endpoints, error) {
	found := endpoints{ResourceManager: c.ResourceManagerEndpoint}
	if file := os.Getenv("AZURE_ENVIRONMENT_FILEPATH"); file != "" && strings.EqualFold(c.Cloud, azureStack) {
		if err := decodeFile(file, &found); err != nil {
			return endpoints{}, fmt.Errorf("AZURE_ENVIRONMENT_FILEPATH: %w", err)
		}
	}
	if found.ResourceManager != "" {
		if address, err := url.Parse(found.ResourceManager); err != nil || address.Scheme != "https" || address.Host == "" || address.User != nil {
			return endpoints{}, errors.New("resourceManagerEndpoint must have the form https://HOST")
		}
		found.ResourceManager = strings.TrimRight(found.ResourceManager, "/")
		return found, nil
	}
	switch strings.ToLower(c.Cloud) {
	case "", "azurepubliccloud", "azurecloud":
		return endpoints{"https://management.azure.com", "https://login.microsoftonline.com/", "https://management.core.windows.net/"}, nil
	case "azurechinacloud":
		return endpoints{"https://management.chinacloudapi.cn", "https://login.chinacloudapi.cn/", "https://management.core.chinacloudapi.cn/"}, nil
	case "azureusgovernmentcloud", "azureusgovernment":
		return endpoints{"https://management.usgovcloudapi.net", "https://login.microsoftonline.us/", "https://management.core.usgovcloudapi.net/"}, nil
	}
	// Upstream takes this for the public cloud, and sends the credentials there.
	return endpoints{}, fmt.Errorf("the addresses of cloud %.60q are not known: use AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud, or set resourceManagerEndpoint", c.Cloud)
}

func decodeFile(path string, into any) error {
	text, err := configfile.Read(path)
	if err != nil {
		return err
	}
	if err := document.Decode(text, into); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

type cloudMetadata struct {
	ResourceManager string `json:"resourceManager"`
	Authentication  struct {
		LoginEndpoint string   `json:"loginEndpoint"`
		Audiences     []string `json:"audiences"`
	} `json:"authentication"`
}

// discover asks the resource manager where to log in.
func (e endpoints) discover(ctx context.Context, transport policy.Transporter) (endpoints, error) {
	address := e.ResourceManager + "/metadata/endpoints?api-version=2019-05-01"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return e, err
	}
	response, err := transport.Do(request)
	if err != nil {
		return e, &providers.Error{Kind: providers.ErrUnavailable, Err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return e, &providers.Error{Kind: providers.ErrUnavailable, Err: err}
	}
	if response.StatusCode != http.StatusOK {
		return e, providers.HTTPError(response.StatusCode, response.Header, fmt.Errorf("GET %s: HTTP %d", address, response.StatusCode))
	}
	// Azure lists every cloud; Azure Stack Hub describes only itself.
	clouds := make([]cloudMetadata, 1)
	if json.Unmarshal(body, &clouds[0]) != nil && json.Unmarshal(body, &clouds) != nil {
		clouds = nil
	}
	for _, cloud := range clouds {
		ours := len(clouds) == 1 || strings.EqualFold(strings.TrimRight(cloud.ResourceManager, "/"), e.ResourceManager)
		if login := cloud.Authentication; ours && login.LoginEndpoint != "" && len(login.Audiences) > 0 {
			return endpoints{e.ResourceManager, cmp.Or(e.Login, login.LoginEndpoint), cmp.Or(e.Audience, login.Audiences[0])}, nil
		}
	}
	return e, fmt.Errorf("%s names no login endpoint for this cloud; check resourceManagerEndpoint", address)
}
