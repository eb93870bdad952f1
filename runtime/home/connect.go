package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
)

// Connector opens a saved data source. Zero connections means the driver's default.
type Connector = func(ctx context.Context, dataSource string, maxConnections int) (connectors.Conn, error)

// Connector connects with the settings that are saved at the time of each call,
// and sends the drivers' warnings to log, unless that is nil.
func (h *Home) Connector(log *slog.Logger) Connector { return h.connector(h.DataSource, log, false) }

// Reader is [Home.Connector] for a caller that only reads. It creates no missing database.
func (h *Home) Reader(log *slog.Logger) Connector { return h.connector(h.DataSource, log, true) }

// ConnectorOf is [Home.Connector] for data sources that another home has saved.
func (h *Home) ConnectorOf(sources []graph.DataSource, log *slog.Logger) Connector {
	find := func(name string) (graph.DataSource, error) {
		if i := slices.IndexFunc(sources, func(source graph.DataSource) bool { return source.Name == name }); i >= 0 {
			return sources[i], nil
		}
		missing := fmt.Errorf("the data source %q did not come with the flow", name)
		return graph.DataSource{}, connectors.WithRemedy(missing, "write its whole name in quotes in the script, and save the flow again")
	}
	return h.connector(find, log, false)
}

func (h *Home) connector(find func(name string) (graph.DataSource, error), log *slog.Logger, mustExist bool) Connector {
	log = cmp.Or(log, slog.New(slog.DiscardHandler))
	return func(ctx context.Context, name string, maxConnections int) (connectors.Conn, error) {
		source, err := find(name)
		if err != nil {
			return nil, err
		}
		conn, err := h.connect(ctx, source, connectors.Config{Log: log.With("data_source", name), MaxConnections: maxConnections, MustExist: mustExist})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", source.Name, err)
		}
		return conn, nil
	}
}

// Connect opens a saved data source for a look at its tables.
func (h *Home) Connect(ctx context.Context, name string) (connectors.Conn, error) {
	return h.Connector(nil)(ctx, name, 0)
}

func (h *Home) testConnection(ctx context.Context, source graph.DataSource) error {
	conn, err := h.connect(ctx, source, connectors.Config{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	if pinger, ok := conn.(connectors.Pinger); ok {
		return errors.Join(pinger.Ping(ctx), conn.Close())
	}
	_, err = conn.Tables(ctx)
	return errors.Join(err, conn.Close())
}

func (h *Home) connect(ctx context.Context, source graph.DataSource, config connectors.Config) (connectors.Conn, error) {
	if h.IsOffline() {
		return nil, errors.New("a test connects to no database")
	}
	driver, err := h.Driver(source.Driver)
	if err != nil {
		return nil, err
	}
	if config.Options, err = resolve(driver, source.Settings); err != nil {
		return nil, err
	}
	config.Name, config.MustExist = source.Name, config.MustExist || source.Role == graph.RoleSource
	if h.draft != nil {
		return h.draft.connect(ctx, driver, config)
	}
	return driver.Connect(ctx, config)
}

func resolve(driver connectors.Driver, settings map[string]graph.Setting) (connectors.Options, error) {
	var findings connectors.Findings
	given := connectors.Options{}
	for _, name := range slices.Sorted(maps.Keys(settings)) {
		option, err := driver.Option(name)
		if err == nil {
			given[name], err = settings[name].Resolve(func(reference graph.Setting) (string, error) { return valueOf(option, reference) })
		}
		findings.Refuse(err)
	}
	if err := findings.Err(); err != nil {
		return nil, err
	}
	return driver.Resolve(given)
}
