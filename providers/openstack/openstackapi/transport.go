package openstackapi

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/cloudhook-dev/cloudhook/internal/configfile"
	"github.com/cloudhook-dev/cloudhook/providers/internal/httpclient"
)

const (
	// maxReplySize is some thirty times a full page of servers.
	maxReplySize = 64 << 20
	maxRedirects = 10
)

func newHTTPClient(transport http.RoundTripper) http.Client {
	client := httpclient.New(transport, maxReplySize)
	client.CheckRedirect = withinTheHost
	return *client
}

// withinTheHost lets a proxy correct a catalog's URL, but not send the password
// or token to another host or in the clear, nor turn a write into a read.
func withinTheHost(next *http.Request, via []*http.Request) error {
	last := via[len(via)-1]
	downgraded := last.URL.Scheme == "https" && next.URL.Scheme != "https"
	if !strings.EqualFold(next.URL.Hostname(), last.URL.Hostname()) || downgraded || next.Method != last.Method || len(via) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// tlsFiles holds the content of PEM files.
type tlsFiles struct {
	ca, cert, key string
	insecure      bool
}

func (p *profile) readTLSFiles() (tlsFiles, error) {
	var mistakes []error
	read := func(key, path string) string {
		if path == "" {
			return ""
		}
		if strings.Contains(path, "-----BEGIN") {
			mistakes = append(mistakes, fmt.Errorf("%s must be the path of a file, not its content", key))
			return ""
		}
		text, err := configfile.Read(path)
		if err == nil && len(text) == 0 {
			err = fmt.Errorf("%s is empty", path)
		}
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("%s: %w", key, err))
		}
		return string(text)
	}
	files := tlsFiles{
		ca:       read("ca-file", p.CAFile),
		cert:     read("cert-file", p.CertFile),
		key:      read("key-file", cmp.Or(p.KeyFile, p.CertFile)),
		insecure: p.Verify != nil && !*p.Verify,
	}
	_, err := files.config()
	return files, errors.Join(append(mistakes, err)...)
}

func (f tlsFiles) config() (*tls.Config, error) {
	config := &tls.Config{InsecureSkipVerify: f.insecure}
	var mistakes []error
	if f.ca != "" {
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM([]byte(f.ca)) {
			mistakes = append(mistakes, errors.New("ca-file (cacert) holds no PEM certificate"))
		}
	}
	if f.cert != "" || f.key != "" {
		pair, err := tls.X509KeyPair([]byte(f.cert), []byte(f.key))
		if err != nil {
			mistakes = append(mistakes, fmt.Errorf("cert-file and key-file must hold a PEM certificate and its key: %w", err))
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, errors.Join(mistakes...)
}

func (f tlsFiles) transport() http.RoundTripper {
	config, _ := f.config() // checked when the files were read
	return httpclient.Transport(config)
}
