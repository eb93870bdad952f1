// Package singer runs a Singer tap as a source, or a Singer target as a sink.
//
// A pass over a table is one run of the tap, with only that stream selected.
// All the tables of a sink go to one run of the target. A program that uses this
// driver must call [RunGuard] first.
package singer

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"tap/connectors"
)

// Driver declares the singer data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    "singer",
		Summary: "A Singer tap as a source, or a Singer target as a target. Each stream is a table",
		Example: `DataSource("singer", "Desk", {"command": ["tap-desk"], "config": {"api_key": env("DESK_KEY")}}).type("source").save()`,
		Options: []connectors.Option{
			{Name: "command", Type: connectors.OptionJSON, Required: true, Help: "The program and its first arguments, as a list. No shell reads them"},
			{Name: "config", Type: connectors.OptionJSON, Secret: true, Help: "The program's settings, as a dict. It gets them in a private file, with --config"},
			{Name: "directory", Type: connectors.OptionPath, Default: ".", Help: "The folder that the program runs in. By default, the one where the data source is saved"},
		},
		Connect: connect,
	}
}

// program is a tap or a target, ready to be run.
type program struct {
	// name is for messages, which leave out the arguments as they may hold a secret.
	name      string
	path      string
	arguments []string
	directory string
	config    map[string]json.RawMessage
	secrets   *strings.Replacer
	log       *slog.Logger
}

type conn struct {
	*program
	identity connectors.Identity
	// isSource means that the program is known to be a tap.
	isSource bool

	discovering *semaphore.Weighted
	discovered  *streams
	// catalogFlags is nil until a run has shown how the tap takes its catalog.
	catalogFlags atomic.Pointer[[]string]
	// warned has the warnings that later passes do not repeat.
	warned sync.Map

	sink *sink
}

// connect runs nothing, since it cannot tell a tap from a target.
func connect(_ context.Context, config connectors.Config) (connectors.Conn, error) {
	p, err := newProgram(config)
	if err != nil {
		return nil, err
	}
	return &conn{
		program: p, isSource: config.MustExist, discovering: semaphore.NewWeighted(1), sink: newSink(p),
		// The config is no part of it, so that a new token does not cost a flow its state.
		identity: connectors.Identity{Server: "singer " + config.Name, Database: p.name},
	}, nil
}

func newProgram(config connectors.Config) (*program, error) {
	var command []string
	if json.Unmarshal([]byte(config.Options["command"]), &command) != nil || len(command) == 0 || command[0] == "" {
		return nil, errors.New(`option "command": want a list of text that starts with the program, such as ["tap-desk"]`)
	}
	p := &program{name: filepath.Base(command[0]), path: command[0], arguments: command[1:], log: config.Log}
	settings := cmp.Or(config.Options["config"], "{}")
	parsed, err := connectors.ParseJSON(settings)
	if err != nil || json.Unmarshal([]byte(settings), &p.config) != nil || p.config == nil {
		return nil, errors.New(`option "config": want a dict`)
	}
	p.secrets = secretsOf(parsed)
	if p.directory, err = filepath.Abs(config.Options["directory"]); err != nil {
		return nil, err
	}
	if info, err := os.Stat(p.directory); err != nil || !info.IsDir() {
		return nil, connectors.WithRemedy(fmt.Errorf("the folder %s does not exist", p.directory), `create it, or set "directory" to another`)
	}
	if strings.Contains(p.path, "/") && !filepath.IsAbs(p.path) {
		p.path = filepath.Join(p.directory, p.path)
	}
	if p.path, err = exec.LookPath(p.path); err != nil {
		return nil, connectors.WithRemedy(fmt.Errorf("the command %q cannot be run: %w", command[0], errors.Unwrap(err)),
			"install it or give its whole path, and make each argument an item of its own in the list")
	}
	return p, nil
}

// Ping tries the config, if that can be done without running a target.
func (c *conn) Ping(ctx context.Context) (err error) {
	if c.isSource {
		_, err = c.streams(ctx)
	}
	return err
}

func (c *conn) Identity(context.Context) (connectors.Identity, error) { return c.identity, nil }

func (c *conn) Close() error { return c.sink.close() }
