package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/sdk/client"
	temporallog "go.temporal.io/sdk/log"

	"tap/connectors"
)

// The names by which clients and workers meet in a namespace.
const (
	taskQueue      = "tap"
	flowIDPrefix   = "tap/flow/"
	flowWorkflow   = "tap-flow"
	askWorkflow    = "tap-ask"
	leaseActivity  = "tap-lease"
	changeUpdate   = "change"
	stopSignal     = "stop"
	recordMemoName = "record"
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
