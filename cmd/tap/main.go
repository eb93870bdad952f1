// Tap keeps live views of databases: it builds flows at a prompt or from a
// script, and runs each as a process of its own.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"tap/connectors"
	"tap/connectors/file"
	"tap/connectors/kafka"
	"tap/connectors/mongodb"
	"tap/connectors/mysql"
	"tap/connectors/opensearch"
	"tap/connectors/postgres"
	"tap/connectors/rest"
	"tap/connectors/rowtext"
	"tap/connectors/singer"
	"tap/connectors/sqlite"
	"tap/connectors/valkey"
	"tap/repl"
)

const (
	exitFailed = 1
	exitUsage  = 2
	// exitChanges is for a plan that has some.
	exitChanges = 3
)

func drivers() []connectors.Driver {
	return []connectors.Driver{
		mysql.Driver(), postgres.Driver(), mongodb.Driver(), sqlite.Driver(), opensearch.Driver(), file.CSV(), file.JSONL(), rest.Driver(), singer.Driver(),
		kafka.Driver(), valkey.Driver(), valkey.Redis(),
	}
}

func main() {
	singer.RunGuard()
	os.Exit(execute())
}

func execute() int {
	root := newRootCommand()
	root.SetArgs(commandLine())
	command, err := root.ExecuteC()
	if err == nil {
		return 0
	} else if errors.Is(err, errChanges) {
		return exitChanges
	}
	rowtext.Tell(os.Stderr, err.Error())
	switch {
	case errors.As(err, new(usageError)):
		fmt.Fprintf(os.Stderr, "  see: %s --help\n", command.CommandPath())
		return exitUsage
	case repl.IsUsage(err):
		return exitUsage
	}
	return exitFailed
}

// usageError is a wrong command line.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// untilTerminated ends ctx on a request to exit. A hang-up is one, except under nohup.
func untilTerminated(ctx context.Context) (context.Context, context.CancelFunc) {
	if signal.Ignored(syscall.SIGHUP) {
		return signal.NotifyContext(ctx, syscall.SIGTERM)
	}
	return signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGHUP)
}

// untilInterrupted ends ctx on Ctrl-C.
func untilInterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(ctx, os.Interrupt)
}
