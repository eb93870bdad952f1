package postgres

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// staging gathers a transaction's rows in temporary tables, and applies them all in one statement,
// at whose end the server checks the foreign keys. That lets through rows in any order, and cycles.
type staging struct {
	*writeTx
	stages []*stage
}

var _ sqltarget.Stager = (*staging)(nil)

// stage is a temporary table with the outcome for some rows of a table: its columns, after those of [bookkeeping].
type stage struct {
	linkedTable
	name string
	// layout is nil for a table that the transaction does not write.
	layout *targetLayout
	// shapes has the columns that each kind of new row is given, and updated all that change in a stored row.
	shapes  [][]int
	updated []int
	// These say whether it has any such rows.
	deletes, lifts, hasNullKeys bool
}

// The first three columns of a stage name a write. Then come the place of a new row's columns in
// the shapes, whether the row is to go, where it is stored, and the round in which it was lifted.
const (
	ofWrite     = `"tap table", "tap index", "tap delete"`
	bookkeeping = `0 AS "tap table", 0::int8 AS "tap index", false AS "tap delete", 0 AS "tap shape", false AS "tap gone",
		tableoid AS "tap part", ctid AS "tap row", 0 AS "tap lifted"`
)

// isAt is the condition that a row of a stage is about a row of its table, given the alias of each.
func isAt(staged, stored string) string {
	return fmt.Sprintf(`%s."tap row" = %s.ctid AND %[1]s."tap part" = %[2]s.tableoid`, staged, stored)
}

// of lists columns of an alias.
func of(alias string, columns []string) string {
	return sqltarget.List(columns, ", ", func(name string) string { return alias + "." + quoteName(name) })
}

// stageOf is nil for a table that has none.
func (s *staging) stageOf(oid uint32) *stage {
	if i := slices.IndexFunc(s.stages, func(st *stage) bool { return st.Table.OID == oid }); i >= 0 {
		return s.stages[i]
	}
	return nil
}

// open makes a table's stage, unless it has one.
func (s *staging) open(oid uint32) (*stage, error) {
	if st := s.stageOf(oid); st != nil {
		return st, nil
	}
	r, err := readLinkedTable(s.ctx, s.db.within(s.session), oid)
	if err != nil {
		return nil, err
	}
	st := &stage{linkedTable: r, name: fmt.Sprint("pg_temp.tap_stage_", oid)}
	if i := slices.IndexFunc(s.layouts, func(l *targetLayout) bool { return l.table.definition.OID == oid }); i >= 0 {
		st.layout = s.layouts[i]
	}
	s.stages = append(s.stages, st)
	return st, s.execute(fmt.Sprintf("CREATE TEMPORARY TABLE %s ON COMMIT DROP AS SELECT %s, %s FROM %s AS stored WITH NO DATA",
		st.name, bookkeeping, sqltarget.List(r.Columns, ", ", linkedColumn.stored), r.Table.source()))
}

// isWritten reports whether a table is one of the transaction's, with writes or without.
func (s *staging) isWritten(table linkedName) bool {
	return slices.ContainsFunc(s.layouts, func(l *targetLayout) bool { return l.table.definition.OID == table.OID })
}

// stored is the column without its domain, whose constraints a stage must not have.
func (c linkedColumn) stored() string { return "stored." + quoteName(c.Name) + "::" + c.Cast }

// Stage locks the stored rows, and takes from them what the writes leave as it is.
func (s *staging) Stage(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	l := s.layouts[table]
	st, err := s.open(l.table.definition.OID)
	if err != nil {
		return err
	}
	isDelete, shape := group == nil, -1
	if isDelete {
		group, st.deletes = &sqltarget.Group{Insert: l.Key}, true
	} else {
		shape = st.admit(group)
	}
	values := sqltarget.List(st.Columns, ", ", func(column linkedColumn) string {
		position := l.Find(column.Name)
		switch field := slices.Index(group.Insert, position); {
		case field < 0:
			return column.stored()
		case field < len(l.Key) || slices.Contains(group.Update, position):
			return l.typed(field, position)
		default:
			return fmt.Sprintf(`CASE WHEN stored."tap row" IS NULL THEN %s ELSE %s END`, l.typed(field, position), column.stored())
		}
	})
	match := "false"
	if len(l.Key) > 0 {
		match = l.keyMatch(l.NullParts(rows)) + " FOR UPDATE"
		st.hasNullKeys = st.hasNullKeys || l.NullParts(rows) != nil
	}
	indexes := sqltarget.List(rows, ",", func(row sqltarget.Row) string { return strconv.Itoa(row.Index) })
	sql := fmt.Sprintf(`INSERT INTO %s SELECT %d, ('{%s}'::int8[])[incoming.n], %t, %d, %[4]t, stored."tap part", stored."tap row", 0, %[6]s FROM %s
		LEFT JOIN LATERAL (SELECT tableoid AS "tap part", ctid AS "tap row", * FROM %s AS stored WHERE %s) AS stored ON true`,
		st.name, table, indexes, isDelete, shape, values, numbered(len(group.Insert)), l.qualified, match)
	return s.send(table, rowStatement{sql: sql, columns: group.Insert, writes: !isDelete}, rows)
}

// admit notes a group's columns, and gives their place in the shapes.
func (st *stage) admit(group *sqltarget.Group) int {
	st.update(slices.Concat(st.layout.respelledKey(), group.Update)...)
	shape := slices.IndexFunc(st.shapes, func(columns []int) bool { return slices.Equal(columns, group.Insert) })
	if shape < 0 {
		shape, st.shapes = len(st.shapes), append(st.shapes, group.Insert)
	}
	return shape
}

func (st *stage) update(columns ...int) {
	st.updated = slices.Compact(slices.Sorted(slices.Values(append(st.updated, columns...))))
}

func (s *staging) ApplyStaged(limit int) ([]connectors.Refusal, error) {
	if len(s.stages) == 0 {
		return nil, nil
	}
	statements := []string{"SET LOCAL enable_hashjoin = on", "SET LOCAL enable_mergejoin = on"}
	for _, st := range s.stages {
		completing, err := st.complete()
		if err != nil {
			return nil, err
		}
		statements = append(statements, completing...)
	}
	if err := s.execute(statements...); err != nil {
		return nil, err
	}
	if refusals, err := s.findRefusals(limit); err != nil || len(refusals) > 0 {
		return refusals, err
	}
	if err := s.lift(); err != nil {
		return nil, err
	}
	var deletes, updates, inserts []string
	for _, st := range s.stages {
		deletes = append(deletes, st.deleteStatements()...)
		updates = append(updates, st.updateStatements()...)
		inserts = append(inserts, st.insertStatements()...)
	}
	return nil, s.executeAsOne(slices.Concat(deletes, updates, inserts))
}

// executeAsOne runs statements in order, as parts of one.
func (s *staging) executeAsOne(statements []string) error {
	if len(statements) == 0 {
		return nil
	}
	parts, counts := make([]string, len(statements)), make([]string, len(statements))
	for i, statement := range statements {
		parts[i] = fmt.Sprintf("step%d AS (%s RETURNING 1)", i, statement)
		counts[i] = fmt.Sprintf("SELECT pg_catalog.count(*) FROM step%d", i)
	}
	return s.execute("WITH " + strings.Join(parts, ", ") + " " + strings.Join(counts, " UNION ALL "))
}

// complete gives the statements that turn deletes into marks, and compute generated columns.
func (st *stage) complete() (statements []string, err error) {
	l := st.layout
	if st.deletes && l.DeletedAt >= 0 {
		now, err := l.DeletionTime()
		if err != nil {
			return nil, err
		}
		mark := fmt.Sprintf("%s = coalesce(s.%[1]s, %s)", l.quoted(l.DeletedAt), l.literal(l.DeletedAt, now))
		both := fmt.Sprintf(`d."tap delete" AND NOT s."tap delete" AND %s`, st.sameKey("s", "d"))
		statements = append(statements,
			fmt.Sprintf("UPDATE %s s SET %s FROM %[1]s d WHERE %[3]s", st.name, mark, both),
			fmt.Sprintf("DELETE FROM %s d USING %[1]s s WHERE %s", st.name, both),
			fmt.Sprintf(`UPDATE %s s SET %s, "tap gone" = false WHERE "tap delete"`, st.name, mark))
		st.deletes = false
		st.update(l.DeletedAt)
	}
	statements = append(statements, fmt.Sprintf(`DELETE FROM %s WHERE "tap delete" AND "tap row" IS NULL`, st.name))
	for _, column := range st.Columns {
		if column.Generated {
			statements = append(statements, fmt.Sprintf("UPDATE %s SET %s = %s", st.name, quoteName(column.Name), column.Expression))
		}
	}
	return append(statements, "ANALYZE "+st.name), nil
}

// sameKey compares nulls within arrays, where they are equal. No index serves that, but a hash join does.
func (st *stage) sameKey(a, b string) string {
	l := st.layout
	return sqltarget.List(l.Names(l.Key), " AND ", func(name string) string {
		left, right := a+"."+quoteName(name), b+"."+quoteName(name)
		if !st.hasNullKeys || !l.Spec.AllowsNull(name) {
			return left + " = " + right
		}
		return fmt.Sprintf("ARRAY[%s::%s] = ARRAY[%s::%[2]s] AND (%[1]s IS NULL) = (%[3]s IS NULL)", left, l.table.facts.Columns[name].Cast, right)
	})
}

// The last statement finds rows by their keys, since a trigger may have moved them by then.

func (st *stage) deleteStatements() []string {
	if !st.deletes {
		return nil
	}
	return []string{fmt.Sprintf(`DELETE FROM %s AS stored USING %s s WHERE s."tap gone" AND s."tap lifted" = 0 AND %s`,
		st.Table.source(), st.name, st.sameKey("stored", "s"))}
}

func (st *stage) updateStatements() []string {
	if len(st.updated) == 0 || len(st.layout.Key) == 0 {
		return nil
	}
	set := sqltarget.List(st.updated, ", ", func(i int) string { return st.layout.quoted(i) + " = s." + st.layout.quoted(i) })
	return []string{fmt.Sprintf(`UPDATE %s AS stored SET %s FROM %s s WHERE NOT s."tap gone" AND s."tap row" IS NOT NULL AND s."tap lifted" = 0 AND %s`,
		st.Table.source(), set, st.name, st.sameKey("stored", "s"))}
}

func (st *stage) insertStatements() (statements []string) {
	insert := func(columns []string, condition string) {
		statements = append(statements, fmt.Sprintf(`INSERT INTO %s (%s) OVERRIDING SYSTEM VALUE SELECT %[2]s FROM %s WHERE %s ORDER BY "tap index"`,
			st.Table.qualified(), sqltarget.List(columns, ", ", quoteName), st.name, condition))
	}
	if st.lifts {
		var columns []string
		for _, column := range st.Columns {
			if !column.Generated {
				columns = append(columns, column.Name)
			}
		}
		insert(columns, `"tap lifted" > 0 AND NOT "tap gone"`)
	}
	for shape, columns := range st.shapes {
		insert(st.layout.Names(columns), fmt.Sprint(`"tap row" IS NULL AND "tap shape" = `, shape))
	}
	return statements
}
