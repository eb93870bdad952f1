package cluster

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"time"

	"go.temporal.io/sdk/client"

	"tap/connectors"
)

// The default and the bounds of [Settings.Lease].
const (
	DefaultLease  = 15 * time.Second
	shortestLease = 2 * time.Second
	longestLease  = 10 * time.Minute
)

// Settings lead to a namespace of a Temporal service.
type Settings struct {
	Address string `json:"address"`
	// Namespace is Temporal's default one if it is empty.
	Namespace string `json:"namespace"`
	// TLS is implied by any of the PEM files.
	TLS      bool   `json:"tls"`
	CAFile   string `json:"ca_file"`
	CertFile string `json:"cert_file"`
	KeyFile  string `json:"key_file"`
	// Lease is given to the flows that a client starts. Zero keeps a flow's last one.
	Lease time.Duration `json:"-"`
}

// Validate makes no connection.
func (s Settings) Validate() error {
	if _, _, err := net.SplitHostPort(s.Address); err != nil {
		return fmt.Errorf("the address of Temporal is %q: want HOST:PORT, such as localhost:7233", s.Address)
	}
	if s.Lease != 0 && (s.Lease < shortestLease || s.Lease > longestLease) {
		return fmt.Errorf("the lease is %v: want from %v to %v", s.Lease, shortestLease, longestLease)
	}
	if s.KeyFile != "" && s.CertFile == "" {
		return errors.New("--temporal-key needs --temporal-cert")
	}
	_, err := s.tlsConfig()
	return err
}

func (s Settings) namespace() string { return cmp.Or(s.Namespace, client.DefaultNamespace) }

func (s Settings) usesTLS() bool { return s.TLS || s.CAFile+s.CertFile != "" }

// tlsConfig is nil for a plain connection.
func (s Settings) tlsConfig() (*tls.Config, error) {
	if !s.usesTLS() {
		return nil, nil
	}
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if s.CAFile != "" {
		issuers, err := os.ReadFile(s.CAFile)
		if err != nil {
			return nil, fmt.Errorf("read the issuers of Temporal's certificate: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(issuers) {
			return nil, fmt.Errorf("%s holds no PEM certificate", s.CAFile)
		}
	}
	if s.CertFile == "" {
		return config, nil
	}
	// A worker outlives a certificate, so each connection reads the files again.
	config.GetClientCertificate = s.clientCertificate
	_, err := s.clientCertificate(nil)
	return config, err
}

func (s Settings) clientCertificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	pair, err := tls.LoadX509KeyPair(s.CertFile, cmp.Or(s.KeyFile, s.CertFile))
	if err != nil {
		return nil, connectors.WithRemedy(fmt.Errorf("read the client certificate for Temporal: %w", err), "give PEM files with --temporal-cert and --temporal-key")
	}
	return &pair, nil
}
