package postgres

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
	"tap/connectors/postgres/internal/column"
)

// rowStatement is SQL for any number of rows. Unless it is a COPY, it has one
// array parameter for each column. A COPY lacks its format.
type rowStatement struct {
	sql string
	// columns are the positions in the table of each row's values.
	columns []int
	// writes is false for a statement whose rows are only keys to find.
	writes, isCopy bool
	// touchesAll means that a row which the statement passes over has collided with another key's.
	touchesAll bool
}

// incoming is the parameters as a table.
func incoming(columns int) string {
	parameters, names := incomingColumns(columns)
	return fmt.Sprintf("unnest(%s) AS incoming (%s)", parameters, names)
}

// numbered is [incoming], with a column n that counts the rows from 1.
func numbered(columns int) string {
	parameters, names := incomingColumns(columns)
	return fmt.Sprintf("unnest(%s) WITH ORDINALITY AS incoming (%s, n)", parameters, names)
}

func incomingColumns(columns int) (parameterList, nameList string) {
	parameters, names := make([]string, columns), make([]string, columns)
	for i := range columns {
		parameters[i] = fmt.Sprintf("$%d", i+1)
		names[i] = fmt.Sprintf("v%d", i)
	}
	return strings.Join(parameters, ", "), strings.Join(names, ", ")
}

// typed is the ith value of an incoming row, in the type of the column at position.
func (l *targetLayout) typed(i, position int) string {
	return fmt.Sprintf("incoming.v%d::%s", i, l.table.facts.Columns[l.Columns[position].Name].Cast)
}

func (l *targetLayout) copyStatement(group *sqltarget.Group) rowStatement {
	sql := fmt.Sprintf("COPY %s (%s) FROM STDIN", l.qualified, sqltarget.List(group.Insert, ", ", l.quoted))
	return rowStatement{sql: sql, columns: group.Insert, writes: true, isCopy: true}
}

// upsertStatement only appends to a table with no key.
func (l *targetLayout) upsertStatement(group *sqltarget.Group) rowStatement {
	if len(l.Key) == 0 {
		return l.copyStatement(group)
	}
	values := make([]string, len(group.Insert))
	for i, position := range group.Insert {
		values[i] = l.typed(i, position)
	}
	loose, update, action := l.looseKey(), slices.Concat(l.respelledKey(), group.Update), "NOTHING"
	if len(update) == 0 {
		update = loose
	}
	if len(update) > 0 {
		action = "UPDATE SET " + sqltarget.List(update, ", ", func(i int) string { return l.quoted(i) + " = excluded." + l.quoted(i) })
	}
	if len(loose) > 0 {
		action += " WHERE " + sqltarget.List(loose, " AND ", func(i int) string { return sameSpelling("stored."+l.quoted(i), "excluded."+l.quoted(i)) })
	}
	sql := fmt.Sprintf("INSERT INTO %s AS stored (%s) OVERRIDING SYSTEM VALUE SELECT %s FROM %s ON CONFLICT (%s) DO %s", l.qualified,
		sqltarget.List(group.Insert, ", ", l.quoted), strings.Join(values, ", "), incoming(len(values)), sqltarget.List(l.Key, ", ", l.quoted), action)
	return rowStatement{sql: sql, columns: group.Insert, writes: true, touchesAll: len(loose) > 0}
}

// These statements are for keys with nulls in the same columns.

func (l *targetLayout) deleteStatement(nulls []int) rowStatement {
	from, match := l.join(len(l.Key), nulls)
	return rowStatement{sql: fmt.Sprintf("DELETE FROM %s AS stored USING %s WHERE %s", l.qualified, from, match), columns: l.Key}
}

func (l *targetLayout) markStatement(now connectors.Value, nulls []int) rowStatement {
	from, match := l.join(len(l.Key), nulls)
	sql := fmt.Sprintf("UPDATE %s AS stored SET %s = %s FROM %s WHERE stored.%[2]s IS NULL AND %[5]s", l.qualified, l.quoted(l.DeletedAt),
		l.literal(l.DeletedAt, now), from, match)
	return rowStatement{sql: sql, columns: l.Key}
}

// updateStatement sets some of the columns that each row has values for.
func (l *targetLayout) updateStatement(columns, updated, nulls []int) rowStatement {
	from, match := l.join(len(columns), nulls)
	set := sqltarget.List(updated, ", ", func(i int) string { return l.quoted(i) + " = " + l.typed(slices.Index(columns, i), i) })
	return rowStatement{sql: fmt.Sprintf("UPDATE %s AS stored SET %s FROM %s WHERE %s", l.qualified, set, from, match), columns: columns, writes: true}
}

// join gives the incoming rows as a FROM list, and the condition that a stored row is one of theirs.
//
// Keys with nulls are looked up one by one. Left to itself, a planner that expects few nulls
// would compare every stored row that has them with every incoming one. Their rows are
// then known by their places, and so must be locked by an earlier statement if they are to change.
func (l *targetLayout) join(columns int, nulls []int) (from, match string) {
	if nulls == nil {
		return incoming(columns), l.keyMatch(nil)
	}
	return fmt.Sprintf(`%s, LATERAL (SELECT tableoid AS "tap part", ctid AS "tap row" FROM %s AS stored WHERE %s OFFSET 0) AS found`,
		incoming(columns), l.qualified, l.keyMatch(nulls)), isAt("found", "stored")
}

func (l *targetLayout) literal(position int, v connectors.Value) string {
	return quoteText(column.Format(l.Columns[position].Column, v))
}

// keyMatch joins incoming keys to stored rows, and spares a row whose key is spelled otherwise.
func (l *targetLayout) keyMatch(nulls []int) string {
	var conditions []string
	loose := l.looseKey()
	for i, position := range l.Key {
		stored := "stored." + l.quoted(position)
		if slices.Contains(nulls, position) {
			conditions = append(conditions, stored+" IS NULL")
			continue
		}
		conditions = append(conditions, stored+" = "+l.typed(i, position))
		if slices.Contains(loose, position) {
			conditions = append(conditions, sameSpelling(stored, fmt.Sprintf("incoming.v%d", i)))
		}
	}
	return strings.Join(conditions, " AND ")
}

// looseKey lists the key's columns in which the server may take distinct text for equal.
func (l *targetLayout) looseKey() []int {
	index, _ := l.KeyIndex(l.Spec.Table.Key)
	return slices.DeleteFunc(slices.Clone(l.Key), func(i int) bool { return index.Loose[l.Columns[i].Name] == "" && !l.table.codecs[i].IsParsed() })
}

// respelledKey lists the key's columns that an upsert must set too, since the row that it finds may spell them otherwise.
func (l *targetLayout) respelledKey() []int {
	return slices.DeleteFunc(slices.Clone(l.Key), func(i int) bool { return !l.table.codecs[i].HasEqualSpellings() })
}

// sameSpelling compares what two values print as, which a cast to text does not always give.
func sameSpelling(a, b string) string {
	return fmt.Sprintf(`concat(%s) COLLATE "C" = concat(%s) COLLATE "C"`, a, b)
}

// roundTripQuery finds an incoming value that a column would change, and what it would become.
func (l *targetLayout) roundTripQuery(position int) string {
	held := "incoming.v0::" + l.Columns[position].Native
	return fmt.Sprintf("SELECT incoming.v0, %s FROM %s WHERE NOT %s LIMIT 1", held, incoming(1), sameSpelling(held, "incoming.v0"))
}
