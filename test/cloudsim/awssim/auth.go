package awssim

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/renameio/v2"

	"github.com/cloudhook-dev/cloudhook/test/cloudsim"
)

// WebIdentityToken is the one token that AssumeRoleWithWebIdentity accepts.
const WebIdentityToken = "simulated-web-identity-token"

const (
	sessionLife = time.Hour
	// userKeyPrefix and an account's number make its IAM user's access key.
	userKeyPrefix = "SIMUSER"
)

type session struct {
	account, token string
	expires        time.Time
}

// WriteConfig implements [cloudsim.Simulator]. The credentials are a shared
// file whose profile assumes a role, so that sessions expire.
func (s *Simulator) WriteConfig(dir string, endpoint cloudsim.Endpoint) (cloudsim.Config, error) {
	credentials, ca := filepath.Join(dir, "credentials"), filepath.Join(dir, "ca.pem")
	config := cloudsim.Config{
		File: filepath.Join(dir, "cloud.conf"),
		Env: []string{
			"AWS_EC2_METADATA_DISABLED=true",
			"AWS_SHARED_CREDENTIALS_FILE=" + credentials,
			"AWS_ENDPOINT_URL=" + endpoint.URL,
			// The SDK's own logins ignore the variable above.
			"AWS_ENDPOINT_URL_STS=" + endpoint.URL,
		},
	}
	text := fmt.Sprintf("[Global]\nRegion = %s\nVPC = %s\nSubnetID = %s\nKubernetesClusterID = demo\nSharedCredentialsFile = %q\n",
		region, vpcID, subnetID(0), credentials)
	for i, names := range [][2]string{
		{"EC2", "ec2"},
		{"Elastic Load Balancing", "elasticloadbalancing"},
		{"Elastic Load Balancing v2", "elasticloadbalancing"},
		{"STS", "sts"},
		{"ec2imds", "ec2"},
	} {
		text += fmt.Sprintf("\n[ServiceOverride \"%d\"]\nService = %s\nSigningName = %s\nURL = %s\nRegion = %s\nSigningRegion = %[5]s\n",
			i+1, names[0], names[1], endpoint.URL, region)
	}
	if err := os.WriteFile(config.File, []byte(text), 0o600); err != nil {
		return config, err
	}
	if len(endpoint.CAPEM) > 0 {
		config.Env = append(config.Env, "AWS_CA_BUNDLE="+ca)
		if err := os.WriteFile(ca, endpoint.CAPEM, 0o600); err != nil {
			return config, err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.credentialFiles = append(s.credentialFiles, credentials)
	return config, os.WriteFile(credentials, s.credentialsFile(), 0o600)
}

func (s *Simulator) credentialsFile() []byte {
	account := Account
	if s.misdirected {
		account = OtherAccount
	}
	return fmt.Appendf(nil, `[default]
role_arn = arn:aws:iam::%[1]s:role/cloudhook
source_profile = user

[user]
aws_access_key_id = %[2]s%[1]s
aws_secret_access_key = simulated-secret-key
`, account, userKeyPrefix)
}

// MisdirectCredentials implements [cloudsim.Simulator] by replacing the
// credentials files that WriteConfig wrote, as an update of their Secret would.
func (s *Simulator) MisdirectCredentials(wrong bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.misdirected == wrong {
		return
	}
	s.misdirected = wrong
	for _, path := range s.credentialFiles {
		if err := renameio.WriteFile(path, s.credentialsFile(), 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil && !os.IsNotExist(err) {
			panic(err)
		}
	}
}

// ExpireTokens implements [cloudsim.Simulator].
func (s *Simulator) ExpireTokens() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, ended := range s.sessions {
		ended.expires = time.Time{}
		s.sessions[key] = ended
	}
}

func (s *Simulator) authenticate(api service, header http.Header) (account string, _ *apiError) {
	_, credential, _ := strings.Cut(header.Get("Authorization"), "Credential=")
	key, scope, _ := strings.Cut(credential, "/")
	account, isUser := strings.CutPrefix(key, userKeyPrefix)
	current, isSession := s.sessions[key]
	known := isUser || isSession && current.token == header.Get("X-Amz-Security-Token")
	scoped := strings.Contains(scope, "/"+region+"/"+api.prefix+"/aws4_request")
	switch isEC2 := api.prefix == "ec2"; {
	case isEC2 && (!known || !scoped):
		return "", &apiError{http.StatusUnauthorized, "AuthFailure", "AWS was not able to validate the provided access credentials"}
	case !known:
		return "", &apiError{http.StatusForbidden, "InvalidClientTokenId", "The security token included in the request is invalid."}
	case !scoped:
		return "", &apiError{http.StatusForbidden, "SignatureDoesNotMatch", "Credential should be scoped to a valid region."}
	case isUser:
		return account, nil
	case time.Now().Before(current.expires):
		return current.account, nil
	case isEC2:
		return "", badRequest("RequestExpired", "Request has expired.")
	default:
		return "", &apiError{http.StatusForbidden, "ExpiredToken", "The security token included in the request is expired"}
	}
}

func (s *Simulator) assumeRoleWithWebIdentity(req request) (string, *apiError) {
	if req.Get("WebIdentityToken") != WebIdentityToken {
		return "", badRequest("InvalidIdentityToken", "The ID Token provided is not a valid JWT.")
	}
	return s.assumeRole(req)
}

func (s *Simulator) assumeRole(req request) (string, *apiError) {
	parts := strings.Split(req.Get("RoleArn"), ":")
	if len(parts) != 6 {
		return "", badRequest("ValidationError", "%s is invalid", req.Get("RoleArn"))
	}
	key := fmt.Sprintf("SIMSESSION%010d", len(s.sessions)+1)
	started := session{account: parts[4], token: "simulated-session-token-" + key, expires: time.Now().Add(sessionLife)}
	s.sessions[key] = started
	return element("Credentials",
		element("AccessKeyId", key),
		element("SecretAccessKey", "simulated-secret-key"),
		element("SessionToken", started.token),
		element("Expiration", timestamp(started.expires)),
	) + element("AssumedRoleUser", element("Arn", sessionARN(started.account)), element("AssumedRoleId", "SIMROLE:session")), nil
}

func (s *Simulator) getCallerIdentity(req request) (string, *apiError) {
	return element("Arn", sessionARN(req.account)) + element("UserId", "SIMROLE:session") + element("Account", req.account), nil
}

func sessionARN(account string) string {
	return "arn:aws:sts::" + account + ":assumed-role/cloudhook/session"
}

func timestamp(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }
