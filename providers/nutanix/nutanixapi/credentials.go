package nutanixapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/nutanix-cloud-native/prism-go-client/environment/credentials"
	"github.com/nutanix-cloud-native/prism-go-client/environment/types"

	"github.com/cloudhook-dev/cloudhook/internal/configfile"
	"github.com/cloudhook-dev/cloudhook/internal/configfile/document"
	"github.com/cloudhook-dev/cloudhook/providers"
)

const (
	// apiKeyHeader is also, as in prism-go-client, the user name that marks a
	// password as an API key.
	apiKeyHeader   = "X-ntnx-api-key"
	trustBundleKey = "ca.crt"
)

// endpointSource returns the present address, credentials and trust bundle.
type endpointSource func(context.Context) (*types.ManagementEndpoint, error)

func newEndpointSource(prism credentials.NutanixPrismEndpoint, objects providers.ObjectReader) (endpointSource, error) {
	address, addressErr := baseURL(prism)
	readCredentials, credentialsErr := credentialsFrom(prism.CredentialRef, objects)
	readBundle, bundleErr := trustBundleFrom(prism.AdditionalTrustBundle, objects)
	if err := errors.Join(addressErr, credentialsErr, bundleErr); err != nil {
		return nil, err
	}
	return func(ctx context.Context) (*types.ManagementEndpoint, error) {
		secret, secretErr := readCredentials(ctx)
		bundle, bundleErr := readBundle(ctx)
		return &types.ManagementEndpoint{Address: address, Insecure: prism.Insecure, ApiCredentials: secret, AdditionalTrustBundle: bundle},
			errors.Join(secretErr, bundleErr)
	}, nil
}

func credentialsFrom(ref *credentials.NutanixCredentialReference, objects providers.ObjectReader) (func(context.Context) (types.ApiCredentials, error), error) {
	if ref != nil && objects != nil {
		namespace := namespaceOr(ref.Namespace)
		return func(ctx context.Context) (types.ApiCredentials, error) {
			data, err := objects.Secret(ctx, namespace, ref.Name)
			if err != nil {
				return types.ApiCredentials{}, fmt.Errorf("read Secret %s/%s: %w", namespace, ref.Name, err)
			}
			return parseCredentials(fmt.Sprintf("key %q of Secret %s/%s", credentials.KeyName, namespace, ref.Name), data[credentials.KeyName])
		}, nil
	}
	if path := os.Getenv("NUTANIX_CREDENTIALS_FILE"); path != "" {
		return func(context.Context) (types.ApiCredentials, error) {
			text, err := configfile.Read(path)
			if err != nil {
				return types.ApiCredentials{}, fmt.Errorf("read NUTANIX_CREDENTIALS_FILE: %w", err)
			}
			return parseCredentials(path, text)
		}, nil
	}
	fixed := types.ApiCredentials{Username: os.Getenv("NUTANIX_USERNAME"), Password: os.Getenv("NUTANIX_PASSWORD")}
	if key := os.Getenv("NUTANIX_API_KEY"); key != "" {
		fixed = types.ApiCredentials{Username: apiKeyHeader, Password: key}
	}
	if fixed.Username == "" || fixed.Password == "" {
		return nil, errors.New("no Prism credentials: name a Secret in prismCentral.credentialRef, which needs a cluster to read it from, " +
			"or set NUTANIX_CREDENTIALS_FILE, NUTANIX_API_KEY, or NUTANIX_USERNAME and NUTANIX_PASSWORD")
	}
	return func(context.Context) (types.ApiCredentials, error) { return fixed, nil }, nil
}

func trustBundleFrom(ref *credentials.NutanixTrustBundleReference, objects providers.ObjectReader) (func(context.Context) (string, error), error) {
	fixed := os.Getenv("NUTANIX_ADDITIONAL_TRUST_BUNDLE")
	switch {
	case ref == nil:
	case !inConfigMap(ref):
		fixed = cmp.Or(ref.Data, fixed)
	case objects != nil:
		namespace := namespaceOr(ref.Namespace)
		return func(ctx context.Context) (string, error) {
			data, err := objects.ConfigMap(ctx, namespace, ref.Name)
			if err != nil {
				return "", fmt.Errorf("read ConfigMap %s/%s: %w", namespace, ref.Name, err)
			}
			return string(data[trustBundleKey]), nil
		}, nil
	case fixed == "":
		return nil, errors.New("prismCentral.additionalTrustBundle names a ConfigMap, but there is no cluster to read it from: " +
			"use the kind String, or put the certificates in NUTANIX_ADDITIONAL_TRUST_BUNDLE")
	}
	return func(context.Context) (string, error) { return fixed, nil }, nil
}

func namespaceOr(namespace string) string {
	return cmp.Or(namespace, os.Getenv("POD_NAMESPACE"), "kube-system")
}

// parseCredentials reads the first entry of a credentials list. The parser in
// prism-go-client knows no API keys, and its errors can quote the text.
func parseCredentials(origin string, raw []byte) (types.ApiCredentials, error) {
	var entries []struct {
		Type string `json:"type"`
		Data struct {
			PrismCentral struct {
				Username string `json:"username"`
				Password string `json:"password"`
				APIKey   string `json:"apiKey"`
			} `json:"prismCentral"`
		} `json:"data"`
	}
	text, err := configfile.Clean(raw)
	if err == nil {
		err = document.Decode(text, &entries)
	}
	if err != nil {
		return types.ApiCredentials{}, fmt.Errorf("%s: %w", origin, err)
	}
	if len(entries) > 0 {
		switch first, prism := entries[0], entries[0].Data.PrismCentral; {
		case is(first.Type, "basic_auth") && prism.Username != "" && prism.Password != "":
			return types.ApiCredentials{Username: strings.TrimSpace(prism.Username), Password: prism.Password}, nil
		case is(first.Type, "api_key") && prism.APIKey != "":
			return types.ApiCredentials{Username: apiKeyHeader, Password: prism.APIKey}, nil
		}
	}
	return types.ApiCredentials{}, fmt.Errorf("%s: the first entry must have the type basic_auth with data.prismCentral.username and password, "+
		"or the type api_key with data.prismCentral.apiKey", origin)
}
