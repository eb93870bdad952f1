package mysql

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"

	"tap/connectors"
)

// The choices of the option tls_verify.
const (
	verifyIdentity = "identity"
	verifyCA       = "ca"
	verifyNone     = "none"
)

// tlsConfig reads the TLS options. It returns nil for a plain connection.
func tlsConfig(options connectors.Options) (*tls.Config, error) {
	if !options.Bool("tls") {
		return nil, refuseUnusedTLSOptions(options)
	}
	config := &tls.Config{ServerName: options["host"], MinVersion: tls.VersionTLS12}
	if path := options["tls_ca"]; path != "" {
		if options["tls_verify"] == verifyNone {
			return nil, connectors.WithRemedy(errors.New(`tls_ca has no effect when tls_verify is "none"`), "remove one of them")
		}
		var err error
		if config.RootCAs, err = readIssuers(path); err != nil {
			return nil, connectors.WithRemedy(fmt.Errorf("tls_ca: %w", err), "name a PEM file of certificates")
		}
	}
	if options["tls_cert"] != "" || options["tls_key"] != "" {
		pair, err := tls.LoadX509KeyPair(options["tls_cert"], options["tls_key"])
		if err != nil {
			return nil, connectors.WithRemedy(fmt.Errorf("client certificate: %w", err), "set both tls_cert and tls_key to PEM files")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	switch options["tls_verify"] {
	case verifyCA:
		config.InsecureSkipVerify = true
		config.VerifyConnection = func(state tls.ConnectionState) error { return verifyIssuer(state.PeerCertificates, config.RootCAs) }
	case verifyNone:
		config.InsecureSkipVerify = true
	}
	return config, nil
}

func refuseUnusedTLSOptions(options connectors.Options) error {
	for _, name := range []string{"tls_verify", "tls_ca", "tls_cert", "tls_key"} {
		if options[name] != "" {
			return connectors.WithRemedy(fmt.Errorf("%s is set, but tls is off", name), `add "tls": True, or remove %s`, name)
		}
	}
	return nil
}

func readIssuers(path string) (*x509.CertPool, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	issuers := x509.NewCertPool()
	if !issuers.AppendCertsFromPEM(text) {
		return nil, fmt.Errorf("%s holds no certificate", path)
	}
	return issuers, nil
}

func verifyIssuer(chain []*x509.Certificate, roots *x509.CertPool) error {
	intermediates := x509.NewCertPool()
	for _, certificate := range chain[1:] {
		intermediates.AddCert(certificate)
	}
	if _, err := chain[0].Verify(x509.VerifyOptions{Roots: roots, Intermediates: intermediates}); err != nil {
		return &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return nil
}
