package main

import (
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tap/runtime/cluster"
)

const (
	temporalFlag = "temporal"
	leaseFlag    = "temporal-lease"
)

// addTemporalFlags declares the way to Temporal. Each flag has a variable, such as TAP_TEMPORAL_NAMESPACE.
func addTemporalFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.String(temporalFlag, "", "the `address` of the cluster's Temporal service (default $TAP_TEMPORAL)")
	flags.String("temporal-namespace", "", "its `namespace` (default \"default\")")
	flags.Bool("temporal-tls", false, "encrypt the connection to it; any of the PEM files implies this")
	flags.String("temporal-ca", "", "a PEM `file` of the issuers to trust, in place of the system's")
	flags.String("temporal-cert", "", "a PEM `file` with a client certificate")
	flags.String("temporal-key", "", "a PEM `file` with that certificate's key")
}

// addClusterFlags is for a command that acts on flows.
func addClusterFlags(command *cobra.Command) {
	addTemporalFlags(command)
	command.Flags().Duration(leaseFlag, 0, fmt.Sprintf("the `time` after which a flow that is started leaves a silent worker (default %v)", cluster.DefaultLease))
}

// temporalSettings has no address if the command is to act on this machine.
func temporalSettings(command *cobra.Command) (settings cluster.Settings, err error) {
	flags, stray := command.Flags(), ""
	for _, suffix := range []string{"", "-namespace", "-tls", "-ca", "-cert", "-key", "-lease"} {
		flag := flags.Lookup(temporalFlag + suffix)
		variable := strings.ToUpper(strings.ReplaceAll("tap-"+temporalFlag+suffix, "-", "_"))
		switch text := os.Getenv(variable); {
		case flag == nil:
		case flag.Changed && suffix != "":
			stray = flag.Name
		case !flag.Changed && text != "":
			if err := flag.Value.Set(text); err != nil {
				return settings, usagef("%s is %q: %w", variable, text, err)
			}
		}
	}
	text := func(name string) string { return flags.Lookup(name).Value.String() }
	settings = cluster.Settings{
		Address: text(temporalFlag), Namespace: text("temporal-namespace"),
		CAFile: text("temporal-ca"), CertFile: text("temporal-cert"), KeyFile: text("temporal-key"),
	}
	settings.TLS, _ = flags.GetBool("temporal-tls")
	settings.Lease, _ = flags.GetDuration(leaseFlag) // a worker has none
	if settings.Address != "" {
		if err := settings.Validate(); err != nil {
			return settings, usageError{err}
		}
	} else if stray != "" {
		return settings, usagef("--%s needs --temporal ADDRESS", stray)
	}
	return settings, nil
}

func newWorkerCommand() *cobra.Command {
	worker := &cobra.Command{
		Use:   "worker --temporal ADDRESS",
		Short: "Join a cluster's pool, and run the flows that are started there",
		Long: `Runs flows for a cluster, each in a process of its own, and logs to standard error.
It needs the variables that the flows name with env(), and the pool's key, from TAP_CLUSTER_KEY or
the file that the first worker makes. SIGINT or SIGTERM hands its flows to the other workers.`,
		Example: `  tap worker --temporal localhost:7233
  tap --temporal localhost:7233 -e 'start orders'`,
		Args: arguments(cobra.NoArgs),
		RunE: action(work),
	}
	addTemporalFlags(worker)
	worker.AddCommand(&cobra.Command{Use: "hold", Short: "Run one flow for a worker", Hidden: true, Args: arguments(cobra.NoArgs), RunE: action(hold)})
	return worker
}

func work(call invocation) error {
	settings, err := temporalSettings(call.Command)
	if err != nil {
		return err
	} else if settings.Address == "" {
		return usagef("worker needs --temporal ADDRESS, or TAP_TEMPORAL")
	}
	here, err := openHome(call.Command)
	if err != nil {
		return err
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	worker := cluster.Worker{Settings: settings, Home: here, Command: []string{executable, "--home", here.Dir(), "worker", "hold"}, Log: standardLog()}
	return worker.Run(call.ctx)
}

func hold(call invocation) error {
	here, err := openHome(call.Command)
	if err != nil {
		return err
	}
	return cluster.Hold(call.ctx, here, os.Stdin, os.Stdout, standardLog())
}

func standardLog() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }
