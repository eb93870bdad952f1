package home

import (
	"context"
	"fmt"
	"log/slog"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
)

// ConnectorOf is [Home.Connector] for data sources that another home has saved.
func (h *Home) ConnectorOf(sources []graph.DataSource, log *slog.Logger) Connector {
	return func(ctx context.Context, name string, maxConnections int) (connectors.Conn, error) {
		i := slices.IndexFunc(sources, func(source graph.DataSource) bool { return source.Name == name })
		if i < 0 {
			return nil, connectors.WithRemedy(fmt.Errorf("the data source %q did not come with the flow", name), "write its whole name in quotes in the script, and save the flow again")
		}
		conn, err := h.connect(ctx, sources[i], connectors.Config{Log: log.With("data_source", name), MaxConnections: maxConnections})
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return conn, nil
	}
}
