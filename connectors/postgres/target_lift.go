package postgres

import (
	"fmt"
	"slices"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// lift deletes the rows that are still in the way, which the last statement puts back as they are
// staged. All rows that refer to them go and come back too, so that no foreign key acts or fails.
// It is the last resort: for values that no spare could replace, or that a foreign key refers to.
func (s *staging) lift() error {
	for _, st := range s.stages {
		for _, index := range st.Indexes {
			if err := s.liftHolders(st, index); err != nil {
				return err
			}
		}
	}
	grown := slices.DeleteFunc(slices.Clone(s.stages), func(st *stage) bool { return !st.lifts })
	for round := 1; len(grown) > 0; round++ {
		var err error
		if grown, err = s.liftChildren(grown, round); err != nil {
			return err
		}
	}
	if err := s.actOnLifted(); err != nil {
		return err
	}
	var deletes []string
	for _, st := range s.stages {
		if st.lifts {
			deletes = append(deletes, fmt.Sprintf(`DELETE FROM %s AS stored USING %s s WHERE s."tap lifted" > 0 AND %s`, st.Table.source(), st.name, isAt("s", "stored")))
		}
	}
	return s.executeAsOne(deletes)
}

// change runs statements, and reports whether any found a row.
func (s *staging) change(statements ...string) (found bool, err error) {
	results, err := resultsOf(s.ctx, s.session, statements)
	for _, result := range results {
		found = found || result.CommandTag.RowsAffected() > 0
	}
	return found, err
}

// liftHolders marks the rows whose values in an index others take. The last statement's order, of deletes,
// updates and inserts, frees most in time. But a foreign key's action would not see that they have a new holder.
func (s *staging) liftHolders(st *stage, index exclusiveIndex) error {
	isReferredTo := slices.ContainsFunc(st.Keys, func(key foreignKey) bool {
		return key.Parent.OID == st.Table.OID && (key.OnDelete != noAction || key.OnUpdate != noAction) &&
			sqltarget.SameSet(key.ParentColumns, index.Columns)
	})
	if !index.Unique || index.Deferrable {
		return nil
	}
	with, _ := st.claims(index)
	found, err := s.change(fmt.Sprintf(`%s UPDATE %s s SET "tap lifted" = 1 FROM held WHERE %s AND NOT held.is_own AND (%t OR NOT held.is_new AND NOT s."tap gone")`,
		with, st.name, isHolder, isReferredTo))
	st.lifts = st.lifts || found
	return err
}

// liftChildren marks and locks the children of the rows that were lifted in a round. It gives the stages that have more now.
func (s *staging) liftChildren(parents []*stage, round int) (grown []*stage, err error) {
	for _, st := range parents {
		for _, key := range st.Keys {
			if key.Parent.OID != st.Table.OID {
				continue
			}
			children := fmt.Sprintf(`FROM %s AS stored WHERE (%s) IN (SELECT %s FROM %s p JOIN %s AS parent ON %s WHERE p."tap lifted" = %d)`,
				key.Child.source(), of("stored", key.Columns), of("parent", key.ParentColumns), st.name, st.Table.source(), isAt("p", "parent"), round)
			found, err := s.change("SELECT " + children + " LIMIT 1")
			if err != nil {
				return nil, err
			}
			if !found {
				continue
			}
			child, err := s.open(key.Child.OID)
			if err != nil {
				return nil, err
			}
			found, err = s.change(
				fmt.Sprintf(`UPDATE %s SET "tap lifted" = %d WHERE "tap lifted" = 0 AND ("tap part", "tap row") IN (SELECT stored.tableoid, stored.ctid %s)`, child.name, round+1, children),
				fmt.Sprintf(`INSERT INTO %s SELECT NULL, NULL, false, NULL, false, stored.tableoid, stored.ctid, %d, %s %s AND NOT EXISTS (SELECT FROM %[1]s s WHERE %[5]s) FOR UPDATE OF stored`,
					child.name, round+1, sqltarget.List(child.Columns, ", ", linkedColumn.stored), children, isAt("s", "stored")))
			if err != nil {
				return nil, err
			}
			if found && !slices.Contains(grown, child) {
				child.lifts, grown = true, append(grown, child)
			}
		}
	}
	return grown, nil
}

// actOnLifted does to the staged rows of other tables what their foreign keys would have done.
func (s *staging) actOnLifted() error {
	var statements []string
	for _, st := range s.stages {
		for _, key := range st.Keys {
			if parent := s.stageOf(key.Parent.OID); st.layout == nil && key.Child.OID == st.Table.OID && parent != nil && parent.lifts {
				statements = append(statements, s.actionStatements(key, st, parent)...)
			}
		}
	}
	for changed := len(statements) > 0; changed; {
		var err error
		if changed, err = s.change(statements...); err != nil {
			return err
		}
	}
	return nil
}

// actionStatements change no row twice.
func (s *staging) actionStatements(key foreignKey, child, parent *stage) (statements []string) {
	old, next := of("parent", key.ParentColumns), of("p", key.ParentColumns)
	add := func(action connectors.ReferentialAction, columns []string, cascade, when string) {
		set := cascade
		if action != connectors.Cascade {
			set = sqltarget.List(columns, ", ", func(name string) string { return quoteName(name) + " = " + child.valueAfter(action, name) })
			when += fmt.Sprintf(` AND (%s) = (%s) AND c."tap shape" IS DISTINCT FROM %d`, of("c", key.Columns), old, len(statements))
			set += fmt.Sprintf(`, "tap shape" = %d`, len(statements))
		}
		if action != "" {
			statements = append(statements, fmt.Sprintf(`UPDATE %s c SET %s FROM %s AS stored, %s AS parent, %s p
				WHERE %s AND (%s) = (%s) AND %s AND p."tap lifted" > 0 AND NOT c."tap gone" AND %s`,
				child.name, set, child.Table.source(), parent.Table.source(), parent.name, isAt("c", "stored"), of("stored", key.Columns), old, isAt("p", "parent"), when))
		}
	}
	cleared := key.Cleared
	if len(cleared) == 0 {
		cleared = key.Columns
	}
	add(actions[key.OnDelete], cleared, `"tap gone" = true`, `p."tap gone" AND `+s.willLackParent(key, old))
	add(actions[key.OnUpdate], key.Columns, fmt.Sprintf("(%s) = ROW(%s)", sqltarget.List(key.Columns, ", ", quoteName), next),
		fmt.Sprintf(`NOT p."tap gone" AND (%s) IS DISTINCT FROM (%s) AND (%s) IS DISTINCT FROM (%[1]s)`, next, old, of("c", key.Columns)))
	return statements
}

func (st *stage) valueAfter(action connectors.ReferentialAction, name string) string {
	if action != sqltarget.SetDefault {
		return "NULL"
	}
	return st.Columns[slices.IndexFunc(st.Columns, func(column linkedColumn) bool { return column.Name == name })].Expression
}
