package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
)

// typoTimeout is how long the prompt waits for a data source to list its tables.
const typoTimeout = 2 * time.Second

// typos catches a mistyped table in the statement that names it. It leaves a script's
// file alone: there save() reports the same, at the same line, and no database may be at hand.
type typos struct {
	session *Session
	// named has the tables of the running statement that are yet to be looked for.
	named []namedTable
	// listed has the tables of the data sources that the running statement has asked.
	listed map[string][]string
	// silent has the data sources that gave no answer, and are not asked again.
	silent []string
}

type namedTable struct {
	flow              *flow
	dataSource, table string
	// label starts a warning.
	label string
}

// noteTables is given the tables that a call reads. For a person, a plain name that is close to that of a
// table is an error. Any other missing table may be made before save(), and so gets a warning.
func (c *call) noteTables(dataSource string, tables []string, isPlain bool) {
	t := &c.session.typos
	if c.err != nil || !c.session.echoing {
		return
	}
	for _, table := range tables {
		named := namedTable{c.receiver.(*flow), dataSource, table, c.origin() + ": " + c.label}
		if isPlain && c.session.options.Interactive {
			if hint, missing := t.lookFor(c.ctx(), named); missing && hint != "" {
				c.check(connectors.WithRemedy(fmt.Errorf("%s has no table %q%s", dataSource, table, hint),
					"for a table that is yet to be made, write Source(%q)", dataSource+"."+table))
				return
			}
		}
		t.named = append(t.named, named)
	}
}

// endStatement warns of the missing tables. A save has looked for itself, and a failure says enough.
func (t *typos) endStatement(ctx context.Context, failed bool) {
	const remedy = "save() needs it by then; undo() takes the last step back"
	var warnings []string
	t.listed = nil
	for _, named := range t.named {
		if failed || !named.flow.changed() {
			continue
		}
		if hint := t.dataSourceHint(named.dataSource); hint != "" {
			warnings = append(warnings, fmt.Sprintf("%sno data source %q is saved%s\n  %s", named.label, named.dataSource, hint, remedy))
		} else if hint, missing := t.lookFor(ctx, named); missing {
			warnings = append(warnings, fmt.Sprintf("%s%s has no table %q%s\n  %s", named.label, named.dataSource, named.table, hint, remedy))
		}
	}
	t.session.warn(warnings)
	t.named, t.listed = nil, nil
}

// dataSourceHint is empty unless the name is only close to that of a saved data source.
func (t *typos) dataSourceHint(name string) string {
	saved, _ := t.session.control.Home().DataSources() // the readable ones will do
	names := make([]string, len(saved))
	for i, source := range saved {
		names[i] = source.Name
	}
	if slices.Contains(names, name) {
		return ""
	}
	return spell.Hint(name, names)
}

// lookFor reports a table as missing only if that is certain, and no flow is to make it.
func (t *typos) lookFor(ctx context.Context, named namedTable) (hint string, missing bool) {
	if slices.Contains(t.silent, named.dataSource) || slices.Contains(t.listed[named.dataSource], named.table) || t.isWritten(named) {
		return "", false
	}
	limited, cancel := context.WithTimeout(ctx, typoTimeout)
	defer cancel()
	tables, missing := t.ask(limited, named)
	if limited.Err() != nil && ctx.Err() == nil {
		t.silent = append(t.silent, named.dataSource)
	}
	if t.listed == nil {
		t.listed = map[string][]string{}
	}
	t.listed[named.dataSource] = tables
	return spell.Hint(named.table, tables), missing
}

func (t *typos) ask(ctx context.Context, named namedTable) (tables []string, missing bool) {
	conn, err := t.session.control.Home().Reader(nil)(ctx, named.dataSource, 1)
	if err != nil {
		return nil, false
	}
	defer conn.Close()
	tables, err = conn.Tables(ctx)
	if err != nil || slices.Contains(tables, named.table) {
		return tables, false
	}
	_, err = conn.Describe(ctx, named.table) // the database may take another spelling
	return tables, errors.Is(err, connectors.ErrNoTable)
}

// isWritten reports whether a flow, saved or in a variable, may write the table.
func (t *typos) isWritten(named namedTable) bool {
	flows, _ := t.session.control.Home().Flows() // the readable ones will do
	for _, v := range t.session.scope.Globals {
		if f, ok := v.(*flow); ok {
			flows = append(flows, f.graph())
		}
	}
	return slices.ContainsFunc(flows, func(f graph.Flow) bool { return mayWrite(f, named.dataSource, named.table) })
}

func mayWrite(f graph.Flow, dataSource, table string) bool {
	mayKeepName := slices.ContainsFunc(f.Steps, func(s graph.Step) bool { return s.Read != nil && s.Read.Takes(table) })
	renames := slices.ContainsFunc(f.Steps, func(s graph.Step) bool { return s.RenameTable != nil })
	return slices.ContainsFunc(f.Steps, func(s graph.Step) bool {
		if s.Write == nil || s.Write.DataSource != dataSource {
			return false
		}
		return renames || slices.Contains(s.Write.Tables, table) || len(s.Write.Tables) == 0 && mayKeepName
	})
}
