package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"tap/repl/demo/stage"
	"tap/runtime/control"
)

func newDemoCommand() *cobra.Command {
	var servers stage.Servers
	demo := &cobra.Command{
		Use:   "demo",
		Short: "Try tap on a sample shop with live orders",
		Long: `Makes a sample shop, starts order traffic and a flow that joins its six tables, and opens the prompt.
Type tutorial there for a short course.

The demo has a temporary home of its own. On exit it stops every flow there, and removes that home.
It uses SQLite files unless you name servers, where it replaces only what an earlier demo made.`,
		Example: `  tap demo
  tap demo --mysql mysql://root@localhost/tap_demo --mongodb mongodb://localhost/tap_demo`,
		Args: arguments(cobra.NoArgs),
		RunE: action(func(call invocation) error { return runDemo(call, servers) }),
	}
	demo.Flags().StringVar(&servers.MySQL, "mysql", "", "keep the shop in MySQL, at this `URL`: mysql://USER:PASSWORD@HOST:PORT/DATABASE")
	demo.Flags().StringVar(&servers.MongoDB, "mongodb", "", "keep the views in MongoDB, at this `URI`: mongodb://HOST:PORT/DATABASE")
	return demo
}

func runDemo(call invocation, servers stage.Servers) (err error) {
	if call.Flag(homeFlag).Changed {
		return usagef("the demo has a temporary home of its own, so it takes no --home")
	}
	for _, name := range []string{"mysql", "mongodb"} {
		if flag := call.Flag(name); flag.Changed && flag.Value.String() == "" {
			return usagef("--%s needs an address", name)
		}
	}
	// Output to a closed pipe must not end this process before it has stopped its flows.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)

	dir, err := os.MkdirTemp("", "tap-demo-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	backend, err := localAt(dir)
	if err != nil {
		return err
	}
	controller := control.New(backend.Home(), backend)
	running := stage.New(controller, os.Stderr)
	defer func() { err = errors.Join(err, running.Close()) }()
	if err := running.Open(call.ctx, servers); err != nil {
		return fmt.Errorf("demo: %w", err)
	}
	fmt.Fprint(os.Stderr, running.Welcome())
	shell := newShell(controller)
	shell.Temporary = true
	shell.JoinDemo(running)
	return call.interact(shell)
}
