package main

import (
	"log/slog"
	"os"

	"github.com/spf13/cobra"

	"tap/runtime/cluster"
)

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
	controller, err := openController(call.Command)
	if err != nil {
		return err
	}
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	here := controller.Home()
	worker := cluster.Worker{Settings: settings, Home: here, Command: []string{executable, "--home", here.Dir(), "worker", "hold"}, Log: standardLog()}
	return worker.Run(call.ctx)
}

func hold(call invocation) error {
	controller, err := openController(call.Command)
	if err != nil {
		return err
	}
	return cluster.Hold(call.ctx, controller.Home(), os.Stdin, os.Stdout, standardLog())
}

func standardLog() *slog.Logger { return slog.New(slog.NewTextHandler(os.Stderr, nil)) }
