package completion

import (
	"cmp"
	"errors"
	"strings"

	"tap/connectors"
	"tap/repl/terminal"
)

// Flows lists the saved flows.
func (r *Request) Flows() (found []terminal.Suggestion) {
	flows, _ := r.Home.Flows() // the readable ones will do
	for _, flow := range flows {
		found = append(found, terminal.Suggestion{Text: flow.Name})
	}
	return found
}

// DataSources lists the saved data sources.
func (r *Request) DataSources() (found []terminal.Suggestion) {
	sources, _ := r.Home.DataSources() // likewise
	for _, source := range sources {
		found = append(found, terminal.Suggestion{Text: source.Name, Help: source.Driver})
	}
	return found
}

// Tables lists the ways to name a table. It asks only the data source that typed names, or the one in use.
func (r *Request) Tables(typed string) []terminal.Suggestion {
	if dataSource, _, dotted := strings.Cut(typed, "."); dotted {
		for _, saved := range r.DataSources() {
			if strings.EqualFold(saved.Text, dataSource) {
				return Spelled(r.tablesOf(saved.Text), func(table string) string { return saved.Text + "." + table })
			}
		}
	}
	return append(r.tablesOf(r.Session.Using()), Spelled(r.DataSources(), func(name string) string { return name + "." })...)
}

// SourceTables lists the tables that a saved flow, or the one in a variable, reads.
func (r *Request) SourceTables(flow string) []terminal.Suggestion {
	return sourceTables(r.flowNamed(flow))
}

// Fields lists the fields that a saved flow, or the one in a variable, writes.
func (r *Request) Fields(flow string) []terminal.Suggestion { return r.fieldsAfter(r.flowNamed(flow)) }

func (r *Request) flowNamed(name string) value {
	if saved, err := r.Home.Flow(name); err == nil {
		return flowOf(saved.Steps)
	}
	return value{Shape: r.Session.Inspect(name)}
}

func sourceTables(flow value) (found suggestions) {
	for _, step := range flow.Steps {
		if step.Read != nil {
			found = append(found, Named(step.Read.Tables...)...)
		} else if step.Lookup != nil && step.Lookup.Chain != nil {
			found = append(found, sourceTables(flowOf(step.Lookup.Chain.Steps))...)
		} else if step.Lookup != nil {
			found = append(found, Named(step.Lookup.Table)...)
		}
	}
	return found
}

func (r *Request) tablesOf(dataSource string) (found suggestions) {
	for _, table := range r.ask(question{dataSource: dataSource}).tables {
		found = append(found, terminal.Suggestion{Text: table, Help: "table"})
	}
	return found
}

// Columns lists the columns of some tables, with the paths of nested fields.
func (r *Request) Columns(dataSource string, tables ...string) (found []terminal.Suggestion) {
	const mostTables = 8
	for _, table := range tables[:min(len(tables), mostTables)] {
		if table != "" {
			found = append(found, paths("", r.ask(question{dataSource, table}).columns)...)
		}
	}
	return found
}

func paths(parent string, columns []connectors.Column) (found suggestions) {
	for _, column := range columns {
		found = append(found, terminal.Suggestion{Text: parent + column.Name, Help: cmp.Or(column.Native, column.Kind.String())})
		found = append(found, paths(parent+column.Name+".", column.Fields)...)
	}
	return found
}

func (r *Request) ask(q question) answer {
	if _, err := r.Home.DataSource(q.dataSource); err != nil {
		return answer{}
	}
	known := r.Schemas.ask(q)
	switch {
	case known.busy:
		r.pending = q.dataSource
	case errors.Is(known.err, connectors.ErrNoTable):
		r.failure = errors.New(q.dataSource + " has no table " + q.table)
	case known.err != nil:
		r.failure = known.err
	}
	return known
}
