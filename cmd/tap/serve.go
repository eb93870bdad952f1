package main

import (
	"fmt"
	"net"

	"github.com/spf13/cobra"

	"tap/runtime/supervise"
)

func newServeCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "serve",
		Short: "Keep a home's flows alive, start scheduled ones, and serve metrics",
		Long: `Starts again each flow that was started and has not been stopped, after a crash or a reboot.
Starts full_sync flows on their schedules. Serves /metrics for Prometheus, and /healthz.
The flows that it starts read env() from its environment, and go on when it exits.`,
		Example: "  tap --home /var/lib/tap serve",
		Args:    arguments(cobra.NoArgs),
		RunE:    action(serve),
	}
	command.Flags().String("listen", supervise.DefaultAddress, "the `address` of /metrics and /healthz; :9464 opens them to the network")
	return command
}

func serve(call invocation) error {
	address, _ := call.Flags().GetString("listen")
	if _, _, err := net.SplitHostPort(address); err != nil {
		return usagef("--listen is %q: want HOST:PORT, as in %s", address, supervise.DefaultAddress)
	}
	backend, err := openLocal(call.Command)
	if err != nil {
		return err
	}
	if err := supervise.Serve(call.ctx, backend, address, standardLog()); err != nil {
		return fmt.Errorf("serve: %w", err)
	}
	return nil
}
