// Package tlsoption declares and reads the TLS options of the SQL servers.
package tlsoption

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

// Declarations lists the options.
func Declarations() []connectors.Option {
	return []connectors.Option{
		{Name: "tls", Type: connectors.OptionBool, Default: "false", Help: "Encrypt the connection, and verify the server's certificate. The other tls options need it"},
		{
			Name: "tls_verify", Type: connectors.OptionText, Choices: []string{verifyIdentity, verifyCA, verifyNone},
			Help: "What to verify: the issuer and the host name (identity, the default), only the issuer (ca), or nothing (none)",
		},
		{Name: "tls_ca", Type: connectors.OptionPath, Help: "A PEM file of the issuers to trust, in place of the system's"},
		{Name: "tls_cert", Type: connectors.OptionPath, Help: "A PEM file with the client's certificate"},
		{Name: "tls_key", Type: connectors.OptionPath, Help: "A PEM file with the key of tls_cert"},
	}
}

// Untrusted explains a failure to verify the certificate of the server at
// address. It returns nil for any other cause.
func Untrusted(address string, cause error) error {
	untrusted, ok := errors.AsType[*tls.CertificateVerificationError](cause)
	if !ok {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("the certificate of %s is not trusted: %w", address, untrusted.Err),
		`set tls_ca to its issuer's certificate, and tls_verify to "ca" if it does not name this host`)
}

// Config reads the options, and host. It returns nil for a plain connection.
func Config(options connectors.Options) (*tls.Config, error) {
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
