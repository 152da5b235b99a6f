package openstackapi

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/gophercloud/gophercloud/v2/openstack/identity/v3/tokens"
)

// access is a checked profile. It is comparable, so that a rotation shows.
type access struct {
	url, region, endpointType string
	auth                      tokens.AuthOptions
	tls                       tlsFiles
}

func (p *profile) access() (access, error) {
	a := access{url: p.Auth.URL, region: p.Region}
	var urlErr, typeErr, authErr, tlsErr error
	if u, err := url.Parse(a.url); a.url == "" {
		urlErr = errors.New("auth-url (auth_url, OS_AUTH_URL) is missing; set it to Keystone's URL")
	} else if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil {
		urlErr = errors.New("auth-url must look like https://keystone.example:5000/v3, with no user or password in it")
	}
	a.endpointType = strings.TrimSuffix(strings.ToLower(cmp.Or(p.EndpointType, p.Interface, "public")), "url")
	if !slices.Contains([]string{"public", "internal", "admin"}, a.endpointType) {
		typeErr = errors.New("os-endpoint-type (interface) must be public, internal or admin")
	}
	a.auth, authErr = p.authOptions()
	a.tls, tlsErr = p.readTLSFiles()
	return a, errors.Join(urlErr, typeErr, authErr, tlsErr)
}

// authOptions keeps only what one way of logging in needs. Real files say more,
// such as a project's ID and its name, and gophercloud refuses that.
func (p *profile) authOptions() (tokens.AuthOptions, error) {
	a := &p.Auth
	method := strings.TrimPrefix(strings.ToLower(p.AuthType), "v3")
	switch {
	case method != "":
	case a.TrustID == "" && cmp.Or(a.CredentialID, a.CredentialName, a.CredentialSecret) != "":
		method = "applicationcredential"
	case a.Token != "" && a.Password == "":
		method = "token"
	default:
		method = "password"
	}

	var options tokens.AuthOptions
	var missing []error
	need := func(value, what string) string {
		if value == "" {
			missing = append(missing, fmt.Errorf("%s is missing", what))
		}
		return value
	}
	identifyUser := func() {
		if options.UserID = a.UserID; a.UserID == "" {
			options.Username = need(a.Username, "username or user-id")
			options.DomainID, options.DomainName = p.domain(a.UserDomainID, a.UserDomainName)
		}
	}
	switch method {
	case "password":
		identifyUser()
		options.Password = need(a.Password, "password (or application-credential-secret, or token)")
		options.Scope = p.scope()
	case "token":
		options.TokenID, options.Scope = need(a.Token, "token"), p.scope()
	case "applicationcredential":
		// It carries its own project, and Keystone refuses it with a scope.
		options.ApplicationCredentialSecret = need(a.CredentialSecret, "application-credential-secret")
		if options.ApplicationCredentialID = a.CredentialID; a.CredentialID == "" {
			if options.ApplicationCredentialName = need(a.CredentialName, "application-credential-id or application-credential-name"); a.CredentialName != "" {
				identifyUser()
			}
		}
	default:
		return options, errors.New("auth_type must be password, token or v3applicationcredential")
	}
	return options, errors.Join(missing...)
}

func (p *profile) scope() tokens.Scope {
	a := &p.Auth
	switch id, name := cmp.Or(a.ProjectID, a.TenantID), cmp.Or(a.ProjectName, a.TenantName); {
	case a.TrustID != "":
		return tokens.Scope{TrustID: a.TrustID}
	case id != "":
		return tokens.Scope{ProjectID: id}
	case name != "":
		scope := tokens.Scope{ProjectName: name}
		scope.DomainID, scope.DomainName = p.domain(a.ProjectDomainID, a.ProjectDomainName)
		return scope
	}
	// The user's default project, or the token's own.
	return tokens.Scope{}
}

// domain returns either an ID or a name: the given one, else the nearest that
// the profile has.
func (p *profile) domain(ownID, ownName string) (id, name string) {
	a := &p.Auth
	for _, domain := range [][2]string{
		{ownID, ownName}, {a.DomainID, a.DomainName}, {a.DefaultDomain, ""},
		{a.UserDomainID, a.UserDomainName}, {a.ProjectDomainID, a.ProjectDomainName},
	} {
		if domain[0] != "" {
			return domain[0], ""
		} else if domain[1] != "" {
			return "", domain[1]
		}
	}
	return "default", ""
}
