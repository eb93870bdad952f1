package cascade

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/state"
)

// version is a row's values in the columns of its [table]. Nil is no row.
type version []connectors.Value

func (v version) pick(places []int) connectors.Key {
	picked := make(connectors.Key, len(places))
	for i, place := range places {
		picked[i] = v[place]
	}
	return picked
}

func areSame(a, b []connectors.Value) bool { return slices.EqualFunc(a, b, connectors.Value.Equal) }

func (t *table) versionOf(row connectors.Record) version { return version(row.Key(t.columns)) }

func (t *table) keyOf(v version) connectors.Key { return connectors.Key(v[:len(t.schema.Key)]) }

// entry is a stored version, with its group under each of its table's parents.
type entry struct {
	version version
	groups  []connectors.Value
}

func (t *table) get(txn *state.Txn, id string) entry {
	values, found := txn.GetValues(t.versions, "", id, connectors.KindArray, connectors.KindArray)
	if !found {
		return entry{}
	}
	return entry{values[0].Array(), values[1].Array()}
}

// replace stores next in place of old. Either may be no row.
func (t *table) replace(ctx context.Context, txn *state.Txn, old entry, next version) error {
	if !t.keepsVersions() || areSame(old.version, next) {
		return nil
	}
	if old.version != nil {
		id := t.keyOf(old.version).ID()
		txn.Delete(t.versions, "", id)
		for _, group := range old.groups {
			if group.Text() != "" {
				txn.Delete(t.references, group.Text(), id)
			}
		}
	}
	if next == nil {
		return nil
	}
	id, groups := t.keyOf(next).ID(), make([]connectors.Value, len(t.parents))
	for i, l := range t.parents {
		group, err := l.group(ctx, l.toParent.apply(next.pick(l.referring)))
		if err != nil {
			return err
		}
		if group != "" {
			txn.Set(t.references, group, id, nil)
		}
		groups[i] = connectors.BytesOf(group)
	}
	txn.Set(t.versions, "", id, state.Pack(connectors.Array(next), connectors.Array(groups)))
	return nil
}

// put stores a version, in place of any other with its key.
func (t *table) put(ctx context.Context, txn *state.Txn, next version) error {
	return t.replace(ctx, txn, t.get(txn, t.keyOf(next).ID()), next)
}

// putRows stores rows that were read from the table.
func (t *table) putRows(ctx context.Context, txn *state.Txn, rows []connectors.Record) error {
	if err := t.prefold(ctx, rows); err != nil {
		return err
	}
	for _, row := range rows {
		if err := t.put(ctx, txn, t.versionOf(row)); err != nil {
			return err
		}
	}
	return nil
}

// prefold saves each of some rows a query of its own for its groups.
func (t *table) prefold(ctx context.Context, rows []connectors.Record) error {
	for _, l := range t.parents {
		referred := func(row connectors.Record) connectors.Key { return l.toParent.apply(row.Key(l.Columns)) }
		if err := l.learn(ctx, rows, referred); err != nil {
			return err
		}
	}
	return nil
}

// maxFolded bounds the texts whose folded forms one column remembers.
const maxFolded = 20_000

// grouper names the group of a link's rows that refer to one parent, whose key they may spell in any way that its collation takes for equal.
type grouper struct {
	// prefix sets the link's groups apart from those of its table's other links.
	prefix      string
	comparisons []string
	folders     []connectors.Folder
	// folded has, for each column, the texts that only the server could fold.
	folded []map[string]connectors.Value
}

func newGrouper(ctx context.Context, source connectors.Collator, table *table, columns []string, number int) (grouper, error) {
	g := grouper{prefix: connectors.Key{connectors.Int(int64(number))}.ID()}
	for _, name := range columns {
		comparison, err := compareWithItself(ctx, source, table, name)
		if err != nil {
			return g, err
		}
		g.comparisons = append(g.comparisons, comparison.Name)
		g.folders = append(g.folders, comparison.Left)
		g.folded = append(g.folded, map[string]connectors.Value{})
	}
	return g, nil
}

func compareWithItself(ctx context.Context, source connectors.Collator, table *table, name string) (connectors.Comparison, error) {
	column := table.column(name)
	if column.Kind != connectors.KindText {
		return connectors.Comparison{}, nil
	}
	collations, err := source.Collations(ctx, table.name)
	if err != nil && !isChangedAhead(err) {
		return connectors.Comparison{}, err
	}
	if collations[name] == "" { // the log will tell of the DDL
		return connectors.Comparison{}, nil
	}
	operand := connectors.Operand{Column: column, Collation: collations[name]}
	return source.Comparison(ctx, operand, operand)
}

// group is empty for values with a null among them, which refer to nothing.
func (g *grouper) group(ctx context.Context, values connectors.Key) (string, error) {
	if values.HasNull() {
		return "", nil
	}
	group := []byte(g.prefix)
	for i, v := range values {
		folded, done := g.folders[i].Try(v)
		if !done {
			if err := g.fold(ctx, i, []connectors.Value{v}); err != nil {
				return "", err
			}
			folded = g.folded[i][v.Text()]
		}
		group = connectors.AppendKey(group, folded)
	}
	return string(group), nil
}

func (g *grouper) learn(ctx context.Context, rows []connectors.Record, valuesOf func(connectors.Record) connectors.Key) error {
	for i, folder := range g.folders {
		if folder.Remote == nil {
			continue
		}
		values := make([]connectors.Value, len(rows))
		for j, row := range rows {
			values[j] = valuesOf(row)[i]
		}
		if err := g.fold(ctx, i, values); err != nil {
			return err
		}
	}
	return nil
}

// fold makes sure that a column remembers those of the values that need the server.
func (g *grouper) fold(ctx context.Context, column int, values []connectors.Value) error {
	known := g.folded[column]
	if len(known) > maxFolded {
		clear(known)
	}
	values = slices.DeleteFunc(values, func(v connectors.Value) bool {
		_, remembered := known[v.Text()]
		_, local := g.folders[column].Try(v)
		return remembered || local
	})
	folded, err := g.folders[column].Fold(ctx, values)
	for i := range folded {
		known[values[i].Text()] = folded[i]
	}
	return err
}
