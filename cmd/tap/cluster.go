package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"tap/runtime/cluster"
	"tap/runtime/control"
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

// pointAtCluster makes the controller act on the cluster that the command names, if it names one.
func pointAtCluster(command *cobra.Command, controller *control.Controller) error {
	settings, err := temporalSettings(command)
	if err == nil && settings.Address != "" {
		controller.UseCluster(cluster.NewClient(settings, controller.Home()))
	}
	return err
}
