package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	temporallog "go.temporal.io/sdk/log"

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
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(issuers) {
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

// The names by which clients and workers meet in a namespace.
const (
	taskQueue       = "tap"
	diskQueuePrefix = "tap-disk-"
	flowIDPrefix    = "tap/flow/"
	flowWorkflow    = "tap-flow"
	askWorkflow     = "tap-ask"
	leaseActivity   = "tap-lease"
	changeUpdate    = "change"
	stopSignal      = "stop"
	recordMemoName  = "record"
)

// callTimeout is how long Temporal may take over a call that needs no worker.
const callTimeout = 10 * time.Second

// dial fails within seconds. An empty identity is the library's default.
func (s Settings) dial(ctx context.Context, identity string, log *slog.Logger) (client.Client, error) {
	secure, err := s.tlsConfig()
	if err != nil {
		return nil, err
	}
	conn, err := client.DialContext(ctx, client.Options{
		HostPort: s.Address, Namespace: s.namespace(), Identity: identity,
		Logger: temporallog.NewStructuredLogger(log), ConnectionOptions: client.ConnectionOptions{TLS: secure, GetSystemInfoTimeout: callTimeout},
		// Nothing reads the library's reports on its workers, and a failed one is logged like a lease's heartbeat.
		WorkerHeartbeatInterval: -1,
		// A record is meant to be a large memo, and has limits of its own.
		PayloadLimits: client.PayloadLimitOptions{PayloadSizeWarning: temporalLimit, MemoSizeWarning: temporalLimit},
	})
	if err != nil {
		return nil, cmp.Or(ctx.Err(), s.errUnreachable(err))
	}
	return conn, nil
}

// errUnreachable cannot go by the cause: a service that turns down a client certificate may only close the connection.
func (s Settings) errUnreachable(cause error) error {
	remedy := "check the address, that the service is up, and whether it needs --temporal-tls"
	if s.usesTLS() {
		remedy = "check the address, that the service is up and speaks TLS, its issuer in --temporal-ca, and whether it needs a --temporal-cert or accepts this one"
	}
	return connectors.WithRemedy(fmt.Errorf("cannot reach Temporal at %s: %s", s.Address, cause.Error()), "%s", remedy)
}

// explain rewords the error of a call that was made within ctx.
func (s Settings) explain(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case is[*serviceerror.NamespaceNotFound](err):
		return connectors.WithRemedy(fmt.Errorf("there is no namespace %q in Temporal at %s", s.namespace(), s.Address), "create it, or name another with --temporal-namespace")
	case is[*serviceerror.Unavailable](err), is[*serviceerror.DeadlineExceeded](err), errors.Is(err, context.DeadlineExceeded):
		return s.errUnreachable(err)
	}
	return fmt.Errorf("call Temporal at %s: %w", s.Address, err)
}

func is[T error](err error) bool {
	_, found := errors.AsType[T](err)
	return found
}

// warningsOf keeps the library's chatter out of a log.
func warningsOf(log *slog.Logger) *slog.Logger { return slog.New(warningsOnly{log.Handler()}) }

type warningsOnly struct{ slog.Handler }

func (h warningsOnly) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}

func (h warningsOnly) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warningsOnly{h.Handler.WithAttrs(attrs)}
}
