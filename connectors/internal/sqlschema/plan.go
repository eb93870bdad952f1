package sqlschema

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Server is a target.
type Server struct {
	Dialect Dialect
	// Zone is that of its zoneless date-times.
	Zone *time.Location
	// Table spells a table's name.
	Table func(name string) string
	// Declare is [sqltarget.Dialect.Declare].
	Declare func(context.Context, connectors.TargetSpec) ([]sqltarget.Declared, error)
	InUse   []Name
}

// table is one whose schema is being planned.
type table struct {
	*connectors.TableSchema
	spec   connectors.TargetSpec
	server Server
	plan   *connectors.SchemaPlan

	columns     []*column
	indexes     []index
	checks      []check
	foreignKeys []foreignKey
}

// Plan is [connectors.SchemaBuilder.PlanSchema]. The Definition of an index is a statement, that of a check or
// a foreign key is a clause of the table's definition, and that of a comment is its text.
func (s Server) Plan(ctx context.Context, specs []connectors.TargetSpec) (connectors.SchemaPlan, error) {
	var plan connectors.SchemaPlan
	var tables []*table
	for _, spec := range specs {
		declared, err := s.Declare(ctx, spec)
		if err != nil {
			return plan, err
		}
		tb := &table{TableSchema: spec.Schema, spec: spec, server: s, plan: &plan}
		for _, d := range declared {
			if source := spec.Schema.Field(d.Name); source != nil {
				tb.columns = append(tb.columns, &column{ColumnSchema: source, declared: d})
			}
		}
		tb.planColumns()
		tb.planIndexes()
		tables = append(tables, tb)
	}
	for _, tb := range tables {
		tb.planForeignKeys(tables)
		tb.planChecks()
		tb.noteFolding()
		for _, other := range tb.Others {
			tb.note("%s is left out", other)
		}
	}
	s.addNamed(tables)
	return plan, nil
}

// addNamed adds the indexes and the constraints, once all of them have names.
func (s Server) addNamed(tables []*table) {
	var requests []*request
	var additions []func()
	inUse := slices.Clone(s.InUse)
	for _, tb := range tables {
		if s.Dialect == Postgres {
			inUse = append(inUse, Name{Name: tb.Target + "_pkey"})
		}
		inUse = append(inUse, Name{Name: tb.Target})
		ask := func(part connectors.SchemaPart, source string, spell func(name string) string, footing []string) {
			r := newRequest(part.Kind, tb.Target, part.Name)
			requests = append(requests, r)
			additions = append(additions, func() {
				if r.Name.Name != part.Name {
					tb.note("the %s %s is named %s", part.Kind, part.Name, r.Name.Name)
				}
				part.Name, part.Definition, part.Exists = r.Name.Name, spell(r.Name.Name), r.exists
				tb.add(part, source, footing...)
			})
		}
		for _, x := range tb.indexes {
			part := connectors.SchemaPart{Kind: connectors.PartIndex, Name: x.Name}
			if tb.isConstraint(x) {
				part.Kind = connectors.PartUnique
			}
			part.Concurrent = s.Dialect == Postgres && part.Kind == connectors.PartIndex // CREATE INDEX shares its lock
			ask(part, x.Name, func(name string) string { return tb.spellIndex(x, name) }, typesOf(x.columns))
		}
		for _, k := range tb.checks {
			spell := func(name string) string { return fmt.Sprintf("CONSTRAINT %s CHECK (%s)", tb.quote(name), k.condition) }
			ask(connectors.SchemaPart{Kind: connectors.PartCheck, Name: k.name}, k.skippedAs, spell, typesOf(k.columns))
		}
		for _, key := range tb.foreignKeys {
			part := connectors.SchemaPart{Kind: connectors.PartForeignKey, Name: key.Name, Parent: key.Parent, Key: key.Reference}
			ask(part, key.Name, func(name string) string { return tb.spellForeignKey(key, name) }, tb.footing(key))
		}
	}
	s.Dialect.choose(requests, inUse)
	for _, add := range additions {
		add()
	}
}

// add takes the source's name for a part, and whatever else it must be built again for.
func (tb *table) add(part connectors.SchemaPart, source string, footing ...string) {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %v %q", part.Definition, part.Rules, footing))
	part.Table, part.Signature = tb.Target, base64.RawURLEncoding.EncodeToString(sum[:6])
	if source != "" {
		part.SourceName = tb.Name + "." + source
	}
	tb.plan.Parts = append(tb.plan.Parts, part)
}

func typesOf(columns []*column) (types []string) {
	for _, c := range columns {
		types = append(types, c.declared.SQL)
	}
	return types
}

func (tb *table) note(format string, args ...any) {
	tb.plan.Notes = append(tb.plan.Notes, connectors.SchemaNote{Table: tb.Target, Text: fmt.Sprintf(format, args...)})
}

// leaveOut notes why something cannot be carried over, and reports whether there is a cause.
func (tb *table) leaveOut(what string, cause error) bool {
	if cause != nil {
		tb.note("%s is left out: %v", what, cause)
	}
	return cause != nil
}

func (tb *table) skips(name string) error {
	if slices.Contains(tb.Skipped, name) {
		return errors.New("skip= names it")
	}
	return nil
}

func (tb *table) dialect() Dialect { return Dialect(tb.Dialect) }

func (tb *table) isAlike() bool { return tb.dialect() == tb.server.Dialect }

func (tb *table) quote(name string) string { return tb.server.Dialect.quoteName(name) }

func (tb *table) sql() string { return tb.server.Table(tb.Target) }

// field finds a column by its name in the copy. It is nil if there is none.
func (tb *table) field(name string) *column {
	if i := slices.IndexFunc(tb.columns, func(c *column) bool { return c.Field == name }); i >= 0 {
		return tb.columns[i]
	}
	return nil
}

// copied finds a column by its name at the source, and says why the copy may not have its values.
func (tb *table) copied(name string) (*column, error) {
	var c *column
	if source := tb.Column(name); source != nil {
		c = tb.field(source.Field)
	}
	switch {
	case c == nil:
		return nil, fmt.Errorf("the flow does not copy %s.%s", tb.Name, name)
	case c.Changed, c.ChangedInside:
		return c, fmt.Errorf("the flow may change the values of %s.%s", tb.Name, name)
	default:
		return c, nil
	}
}

// keyed is copied for a key, to which a hash does no harm.
func (tb *table) keyed(name string) (*column, error) {
	c, err := tb.copied(name)
	if c != nil && c.Hash != "" {
		return c, nil
	}
	return c, err
}
