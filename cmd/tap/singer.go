package main

import (
	"cmp"
	"errors"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"tap/connectors/singer/protocol"
	"tap/runtime/home"
	"tap/runtime/pipe"
)

// pipeGrace is how long a Singer command may take to end after a signal. One that
// is stuck on a full pipe never would.
const pipeGrace = 5 * time.Second

const configHelp = `The config is {"datasource": "NAME"} for a saved data source, or a connector's own
options with its "type", such as {"type": "sqlite", "path": "shop.db"}.`

// commandLine gives the arguments. Meltano passes only flags, so the name of a
// link to this program stands for a command. A file of such a name that is no
// link, like tap-linux-amd64, does so only when it is given a config.
func commandLine() []string {
	args := os.Args[1:]
	var command string
	switch name := filepath.Base(os.Args[0]); {
	case strings.HasPrefix(name, "tap-"):
		command = "singer"
	case strings.HasPrefix(name, "target-"):
		command = "singer-target"
	}
	if command == "" || len(args) > 0 && !strings.HasPrefix(args[0], "-") || !isCalledThroughLink() && !slices.ContainsFunc(args, isConfigFlag) {
		return args
	}
	return append([]string{command}, args...)
}

func isCalledThroughLink() bool {
	path, _ := exec.LookPath(os.Args[0]) // with no path, Readlink fails
	_, err := os.Readlink(path)
	return err == nil
}

func isConfigFlag(arg string) bool { return arg == "-c" || strings.HasPrefix(arg, "--config") }

func newSingerCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "singer --config FILE",
		Short: "Act as a Singer tap for any data source",
		Long: "Singer writes a data source's rows to standard output as Singer messages, by full table,\n" +
			"replication key or change log. Without a catalog it writes every table.\n\n" + configHelp + ` It may add "start_date".`,
		Example: `  tap singer --config shop.json --discover > catalog.json
  tap singer --config shop.json --catalog catalog.json --state state.json`,
		Args: arguments(cobra.NoArgs),
		RunE: action(withGrace(runSinger)),
	}
	flags := command.Flags()
	flags.StringP("config", "c", "", "the JSON `file` that names the data source")
	flags.BoolP("discover", "d", false, "print the catalog, and no rows")
	flags.String("catalog", "", "the JSON `file` that selects streams, fields and methods")
	flags.StringP("properties", "p", "", "an older name for the catalog's `file`")
	flags.StringP("state", "s", "", "the JSON `file` of bookmarks to go on from")
	flags.Bool("release", false, "remove what LOG_BASED runs added to the source, such as triggers")
	return command
}

func newSingerTargetCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "singer-target --config FILE",
		Short: "Act as a Singer target for any data source",
		Long: "Singer-target reads Singer messages from standard input, and writes each stream to the table\n" +
			"of its name. It prints a state once the rows before it are durable.\n\n" + configHelp,
		Example: `  tap singer --config shop.json | tap singer-target --config copy.json`,
		Args:    arguments(cobra.NoArgs),
		RunE:    action(withGrace(runSingerTarget)),
	}
	command.Flags().StringP("config", "c", "", "the JSON `file` that names the data source")
	return command
}

func withGrace(do func(invocation) error) func(invocation) error {
	return func(call invocation) error {
		result := make(chan error, 1)
		go func() { result <- do(call) }()
		select {
		case err := <-result:
			return err
		case <-call.ctx.Done():
		}
		select {
		case err := <-result:
			return err
		case <-time.After(pipeGrace):
			return call.ctx.Err()
		}
	}
}

func (call invocation) text(flag string) string { return call.Flag(flag).Value.String() }

func (call invocation) isSet(flag string) bool { return call.text(flag) == "true" }

func (call invocation) pipeConfig() (pipe.Config, error) {
	if call.text("config") == "" {
		return pipe.Config{}, usagef("%s needs --config FILE", call.Name())
	}
	return pipe.ReadConfig(call.text("config"))
}

func (call invocation) pipeEnvironment() pipe.Environment {
	return pipe.Environment{
		Drivers: drivers(), Log: slog.New(slog.NewTextHandler(os.Stderr, nil)),
		OpenHome: func() (*home.Home, error) { return openHome(call.Command) },
	}
}

func runSinger(call invocation) (err error) {
	if call.isSet("discover") && call.isSet("release") {
		return usagef("give either --discover or --release, not both")
	}
	config, err := call.pipeConfig()
	if err != nil {
		return err
	}
	catalog, state, err := call.catalogAndState()
	if err != nil {
		return err
	}
	tap, err := pipe.OpenTap(call.ctx, call.pipeEnvironment(), config)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, tap.Close()) }()
	switch {
	case call.isSet("discover"):
		return tap.Discover(call.ctx, os.Stdout)
	case call.isSet("release"):
		return tap.Release(call.ctx)
	}
	return tap.Sync(call.ctx, catalog, state, os.Stdout)
}

// catalogAndState refuses an empty path, which would otherwise select everything or start over.
func (call invocation) catalogAndState() (catalog *protocol.Catalog, state protocol.State, err error) {
	for _, flag := range []string{"catalog", "properties", "state"} {
		if call.Flags().Changed(flag) && call.text(flag) == "" {
			return nil, state, usagef("--%s needs a file", flag)
		}
	}
	path := cmp.Or(call.text("catalog"), call.text("properties"))
	if older := call.text("properties"); older != "" && older != path {
		return nil, state, usagef("give either --catalog or --properties, not both")
	}
	if path != "" {
		catalog, err = protocol.ReadCatalog(path)
	}
	if err == nil && call.text("state") != "" {
		state, err = protocol.ReadState(call.text("state"))
	}
	return catalog, state, err
}

func runSingerTarget(call invocation) error {
	config, err := call.pipeConfig()
	if err != nil {
		return err
	}
	target, err := pipe.OpenTarget(call.ctx, call.pipeEnvironment(), config)
	if err != nil {
		return err
	}
	return errors.Join(target.Load(call.ctx, os.Stdin, os.Stdout), target.Close())
}
