package cloudsim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"time"
)

// InMemory is the endpoint to configure for a client that uses [Transport].
// Nothing listens there, so a client that bypasses the transport fails.
var InMemory = Endpoint{URL: "https://127.0.0.1:1"}

// Transport hands requests straight to handler, with no socket, so that it also
// works inside a testing/synctest bubble.
func Transport(handler http.Handler) http.RoundTripper { return inMemoryTransport{handler} }

type inMemoryTransport struct{ handler http.Handler }

func (t inMemoryTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	served := r.Clone(r.Context())
	served.Host, served.RequestURI = r.URL.Host, r.URL.RequestURI()
	if served.Body == nil {
		served.Body = http.NoBody
	}
	defer served.Body.Close()
	recorder := httptest.NewRecorder()
	if r.Context().Err() == nil {
		t.handler.ServeHTTP(recorder, served)
	}
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	response := recorder.Result()
	response.Request = r
	return response, nil
}

// Server is a simulator served over TLS with a CA of its own.
type Server struct {
	Endpoint
	server *httptest.Server
}

// Serve serves handler on listener, which must have a TCP address.
func Serve(listener net.Listener, handler http.Handler) (*Server, error) {
	address, ok := listener.Addr().(*net.TCPAddr)
	if !ok {
		return nil, fmt.Errorf("serve on %s: not a TCP address", listener.Addr())
	}
	certificate, err := selfSigned(address.IP)
	if err != nil {
		return nil, fmt.Errorf("make a certificate for %s: %w", address, err)
	}
	server := &httptest.Server{
		Listener: listener,
		Config:   &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)},
		TLS:      &tls.Config{Certificates: []tls.Certificate{certificate}},
	}
	server.StartTLS()
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]})
	return &Server{Endpoint: Endpoint{URL: server.URL, CAPEM: ca}, server: server}, nil
}

// Transport returns a transport that trusts the server.
func (s *Server) Transport() http.RoundTripper { return s.server.Client().Transport }

// Close ends all connections and stops the server.
func (s *Server) Close() {
	s.server.CloseClientConnections()
	s.server.Close()
}

func selfSigned(ip net.IP) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: "cloudsim"},
		NotBefore:             time.Now().Add(-time.Hour),
		NotAfter:              time.Now().Add(24 * time.Hour),
		IPAddresses:           []net.IP{ip},
		IsCA:                  true,
		BasicConstraintsValid: true,
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageCertSign,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key}, err
}
