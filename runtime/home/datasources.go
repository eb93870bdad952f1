package home

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
)

func (h *Home) dataSources() catalog[graph.DataSource] {
	return catalog[graph.DataSource]{
		kind:     dataSourceKind,
		command:  "show dbs",
		newest:   graph.DataSourceVersion,
		identify: func(source graph.DataSource) (string, string) { return source.ID, source.Name },
	}.read(h, dataSourcesDir, func(entry string) string { return entry })
}

func (h *Home) dataSourcePath(id string) string {
	return filepath.Join(h.dir, dataSourcesDir, id+".json")
}

// DataSources lists the saved data sources by name. With an error, it still
// gives those that could be read.
func (h *Home) DataSources() ([]graph.DataSource, error) {
	saved := h.dataSources()
	return saved.items, saved.unreadable
}

// DataSource finds a saved data source, or wraps ErrNotFound.
func (h *Home) DataSource(name string) (graph.DataSource, error) { return h.dataSources().find(name) }

// SaveDataSource checks a data source, tests its connection and stores it.
// Saving a name again updates it and keeps its id.
func (h *Home) SaveDataSource(ctx context.Context, source graph.DataSource) (graph.DataSource, error) {
	if err := checkDataSourceName(source.Name); err != nil {
		return graph.DataSource{}, err
	}
	source, err := h.normalize(source)
	if err == nil && !h.IsOffline() {
		err = h.testConnection(ctx, source)
	}
	if err == nil {
		err = h.change(func() error { return h.storeDataSource(&source) })
	}
	if err != nil {
		return graph.DataSource{}, fmt.Errorf("%s: %w", source.Name, err)
	}
	return source, nil
}

func checkDataSourceName(name string) error {
	if err := checkName("data source", name); err != nil {
		return err
	}
	if strings.Contains(name, ".") {
		dotted := fmt.Errorf("the data source name %q has a dot, which separates a data source from its table", name)
		return connectors.WithRemedy(dotted, "call it %q", strings.ReplaceAll(name, ".", "_"))
	}
	return nil
}

// normalize gives source as it is stored: with its defaults, and with absolute paths.
func (h *Home) normalize(source graph.DataSource) (graph.DataSource, error) {
	driver, err := h.Driver(source.Driver)
	if err != nil {
		return source, err
	}
	source.Version, source.Driver = source.Format(), driver.Name
	source.Role = cmp.Or(source.Role, graph.RoleBoth)
	if !slices.Contains([]graph.Role{graph.RoleSource, graph.RoleTarget, graph.RoleBoth}, source.Role) {
		return source, fmt.Errorf("type is %q: want %s, %s or %s", source.Role, graph.RoleSource, graph.RoleTarget, graph.RoleBoth)
	}
	given := source.Settings
	source.Settings = map[string]graph.Setting{}
	maps.Copy(source.Settings, given)
	for _, option := range driver.Options {
		path := cmp.Or(given[option.Name].Text, option.Default)
		if option.Type == connectors.OptionPath && path != "" && !given[option.Name].IsReference() {
			if path, err = filepath.Abs(path); err != nil {
				return source, err
			}
			source.Settings[option.Name] = graph.Setting{Text: path}
		}
	}
	return source, nil
}

func (h *Home) storeDataSource(source *graph.DataSource) (err error) {
	if source.ID, _, err = h.dataSources().idFor(source.Name); err != nil {
		return err
	}
	for _, flow := range h.flows().items {
		for _, step := range flow.AllSteps() {
			if name, role := access(step); name == source.Name && !allows(source.Role, role) {
				inUse := fmt.Errorf("type is %q, but the flow %q uses it as a %s", source.Role, flow.Name, role)
				return connectors.WithRemedy(inUse, "save it with .type(%q), or change that flow first", graph.RoleBoth)
			}
		}
	}
	if h.draft != nil {
		return h.draft.put(dataSourceKind, source.ID, *source)
	}
	return WriteFile(h.dataSourcePath(source.ID), source)
}

// DeleteDataSource forgets a data source, unless a saved flow uses it.
func (h *Home) DeleteDataSource(name string) error {
	return h.change(func() error {
		source, err := h.DataSource(name)
		if err != nil {
			return err
		}
		flows, err := h.Flows()
		if err != nil {
			return err
		}
		var users []string
		for _, flow := range flows {
			if uses(flow, source.Name) {
				users = append(users, fmt.Sprintf("%q", flow.Name))
			}
		}
		if users != nil {
			inUse := errors.New("the data source " + source.Name + " is in use")
			return connectors.WithRemedy(inUse, "first delete the flows that use it: %s", strings.Join(users, ", "))
		}
		if h.draft != nil {
			return h.draft.put(dataSourceKind, source.ID, nil)
		}
		return os.Remove(h.dataSourcePath(source.ID))
	})
}
