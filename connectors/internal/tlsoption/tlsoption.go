// Package tlsoption declares and reads the TLS options of the servers.
package tlsoption

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"os"
	"slices"

	"tap/connectors"
)

// The choices of the option tls_verify.
const (
	verifyIdentity = "identity"
	verifyCA       = "ca"
	verifyNone     = "none"
)

// details are the options that mean nothing without TLS.
var details = []string{"tls_verify", "tls_ca", "tls_cert", "tls_key"}

// Declarations lists the options.
func Declarations() []connectors.Option {
	return []connectors.Option{
		{Name: "tls", Type: connectors.OptionBool, Help: "True requires TLS and verifies the server, and any other tls option implies it. False forbids TLS. Unset, TLS is used where it is offered, unverified"},
		{
			Name: "tls_verify", Type: connectors.OptionText, Choices: []string{verifyIdentity, verifyCA, verifyNone},
			Help: "What to verify: the issuer and the host name (identity, the default), only the issuer (ca), or nothing (none)",
		},
		{Name: "tls_ca", Type: connectors.OptionPath, Help: "A PEM file of the issuers to trust, in place of the system's"},
		{Name: "tls_cert", Type: connectors.OptionPath, Help: "A PEM file with the client's certificate"},
		{Name: "tls_key", Type: connectors.OptionPath, Help: "A PEM file with the key of tls_cert"},
	}
}

// DeclarationsWith is [Declarations] for a server that cannot offer TLS, with other help for the option tls.
func DeclarationsWith(help string) []connectors.Option {
	options := Declarations()
	options[0].Help = help
	return options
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

// Policy is what the options ask of a connection.
type Policy struct {
	// Config is nil where TLS is forbidden.
	Config *tls.Config
	// Optional lets a server that offers no TLS be used without it.
	Optional bool

	verifies bool
}

// State describes a connection that was made under the policy.
func (p Policy) State(encrypted bool) connectors.TLSState {
	switch {
	case !encrypted:
		return connectors.TLSOff
	case p.verifies:
		return connectors.TLSVerified
	default:
		return connectors.TLSUnverified
	}
}

// Read reads the options, and host. With none of them it does as the servers' own
// clients do, and verifies nothing, since most servers sign their own certificates.
func Read(options connectors.Options) (Policy, error) {
	detail := slices.IndexFunc(details, func(name string) bool { return options[name] != "" })
	switch {
	case options.Bool("tls"), options["tls"] == "" && detail >= 0:
		config, err := required(options)
		// Anybody can have a certificate from one of the system's issuers, for some name.
		anyServer := options["tls_verify"] == verifyNone || options["tls_verify"] == verifyCA && options["tls_ca"] == ""
		return Policy{Config: config, verifies: !anyServer}, err
	case options["tls"] == "":
		return Policy{Config: &tls.Config{ServerName: options["host"], MinVersion: tls.VersionTLS12, InsecureSkipVerify: true}, Optional: true}, nil
	case detail >= 0:
		return Policy{}, connectors.WithRemedy(fmt.Errorf("%s is set, but tls is off", details[detail]), `set "tls": True, or remove %s`, details[detail])
	default:
		return Policy{}, nil
	}
}

func required(options connectors.Options) (*tls.Config, error) {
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
