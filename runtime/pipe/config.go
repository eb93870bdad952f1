// Package pipe makes any data source a Singer tap or target, on a pair of pipes.
//
// Neither end stores anything of its own. A [Tap] is given its state and writes
// the next one after the rows that it covers. A [Target] gives a state back once
// those rows are durable, and whoever runs the pipeline keeps it.
package pipe

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
	"tap/runtime/graph"
	"tap/runtime/home"
)

const defaultConsumer = "singer"

// Config is the file behind --config.
type Config struct {
	// DataSource is a saved one's name. Otherwise Type names a connector, and Options are its own.
	DataSource, Type string
	Options          connectors.Options
	// StartDate and Consumer are for a tap, and may be empty.
	StartDate, Consumer string
	// IgnoreCascades lets a LOG_BASED stream miss the changes that foreign keys make.
	IgnoreCascades bool
}

// ReadConfig reads and checks a config. Its errors quote no option's value.
func ReadConfig(path string) (Config, error) {
	data, err := protocol.ReadJSON(path)
	if err != nil {
		return Config{}, fmt.Errorf("read the config: %w", err)
	}
	config, err := parseConfig(string(data))
	if err != nil {
		return Config{}, fmt.Errorf("%s: %w", path, err)
	}
	return config, nil
}

func parseConfig(text string) (Config, error) {
	whole, err := connectors.ParseJSON(text)
	if err != nil {
		return Config{}, err
	} else if whole.Kind() != connectors.KindObject {
		return Config{}, errors.New("a config must be a JSON object")
	}
	config := Config{Options: connectors.Options{}}
	own := map[string]*string{"datasource": &config.DataSource, "type": &config.Type, "start_date": &config.StartDate, "consumer": &config.Consumer}
	for i, name := range whole.Object().Names {
		switch v := whole.Object().Values[i]; {
		case v.IsNull():
		case name == "ignore_cascades" && v.Kind() == connectors.KindBool:
			config.IgnoreCascades = v.Bool()
		case name == "ignore_cascades":
			return Config{}, fmt.Errorf("%q must be true or false", name)
		case own[name] == nil:
			config.Options[name] = v.String()
		case v.Kind() != connectors.KindText:
			return Config{}, fmt.Errorf("%q must be text", name)
		default:
			*own[name] = v.Text()
		}
	}
	return config, config.check()
}

func (c Config) check() error {
	var findings connectors.Findings
	if (c.DataSource == "") == (c.Type == "") {
		findings.Refuse(connectors.WithRemedy(errors.New(`a config needs either "datasource" or "type"`),
			`write {"datasource": "NAME"} for a saved data source, or a connector's options with, for example, "type": "mysql"`))
	} else if c.DataSource != "" && len(c.Options) > 0 {
		findings.Refuse(fmt.Errorf(`a saved data source has its own options, so %q cannot go with "datasource"`, slices.Sorted(maps.Keys(c.Options))))
	}
	if _, ok := connectors.ParseMoment(c.StartDate, time.UTC); !ok && c.StartDate != "" {
		findings.Refuse(fmt.Errorf("start_date is %.100q: want an ISO 8601 date or date-time, such as 2025-01-31", c.StartDate))
	}
	if !regexp.MustCompile(`^[a-z0-9]{0,32}$`).MatchString(c.Consumer) {
		findings.Refuse(fmt.Errorf("consumer is %.100q: want at most 32 lower-case letters and digits", c.Consumer))
	}
	return findings.Err()
}

// Environment is what a command runs in.
type Environment struct {
	Drivers []connectors.Driver
	// OpenHome is called only for a config that names a saved data source.
	OpenHome func() (*home.Home, error)
	Log      *slog.Logger
}

// connect opens the config's data source, as a source or as a target.
func (e Environment) connect(ctx context.Context, config Config, role graph.Role) (connectors.Conn, error) {
	if config.DataSource != "" {
		return e.connectSaved(ctx, config.DataSource, role)
	}
	driver, err := home.FindDriver(e.Drivers, config.Type)
	if err != nil {
		return nil, err
	}
	options, err := driver.Resolve(config.Options)
	if err != nil {
		return nil, err
	}
	for _, option := range driver.Options {
		if path := options[option.Name]; option.Type == connectors.OptionPath && path != "" {
			if options[option.Name], err = filepath.Abs(path); err != nil {
				return nil, err
			}
		}
	}
	return driver.Connect(ctx, connectors.Config{Options: options, Log: e.Log, MustExist: role == graph.RoleSource})
}

func (e Environment) connectSaved(ctx context.Context, name string, role graph.Role) (connectors.Conn, error) {
	h, err := e.OpenHome()
	if err != nil {
		return nil, err
	}
	saved, err := h.DataSource(name)
	if err != nil {
		return nil, err
	}
	if saved.Role != role && saved.Role != graph.RoleBoth {
		misused := fmt.Errorf("%s has type %q, so it cannot be a %s", saved.Name, saved.Role, role)
		return nil, connectors.WithRemedy(misused, "save the data source again with .type(%q)", graph.RoleBoth)
	}
	return h.Connector(e.Log)(ctx, name, 0)
}
