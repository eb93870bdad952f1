package postgres

import (
	"fmt"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// check is a query for the writes that have one cause of refusal.
type check struct {
	query string
	cause error
}

// findRefusals judges the outcome of what is staged. It gives only the first kind of fault that it finds,
// since a delete that leaves a row without its parent would otherwise be blamed on both.
func (s *staging) findRefusals(limit int) (refusals []connectors.Refusal, err error) {
	for _, checksOf := range []func(*stage) []check{s.duplicateChecks, s.referrerChecks, s.parentChecks} {
		for _, st := range s.stages {
			for _, c := range checksOf(st) {
				err := stream(s.ctx, s.session, fmt.Sprintf("%s ORDER BY 1, 2 LIMIT %d", c.query, limit), func(cells [][]byte) error {
					table, _ := strconv.Atoi(string(cells[0]))
					index, err := strconv.Atoi(string(cells[1]))
					refusals = append(refusals, connectors.Refusal{Table: table, Index: index, Delete: string(cells[2]) == "t", Cause: c.cause})
					return err
				})
				if err != nil || len(refusals) >= limit {
					return refusals, err
				}
			}
		}
		if len(refusals) > 0 {
			break
		}
	}
	return refusals, nil
}

// claims starts a query with two tables: claim, the staged rows that a unique index will have,
// and held, the stored row that has each one's values now. It also lists the claims' parts.
func (st *stage) claims(index exclusiveIndex) (with, parts string) {
	var named, names, equal, present []string
	for i, part := range index.Parts {
		if index.NullsEqual {
			part = "ARRAY[" + part + "]"
		}
		named = append(named, fmt.Sprintf("%s AS k%d", part, i))
		names = append(names, fmt.Sprintf("c.k%d", i))
		equal = append(equal, fmt.Sprintf("c.k%d = h.k%[1]d", i))
		present = append(present, part+" IS NOT NULL")
	}
	with = fmt.Sprintf(`WITH claim AS (SELECT ctid AS id, %s, "tap part", "tap row", %s FROM %s WHERE NOT "tap gone" AND %s AND (%s)),
		held AS (SELECT c.id, h.holder_part, h.holder_row, c."tap row" IS NULL AS is_new, (c."tap part", c."tap row") IS NOT DISTINCT FROM (h.holder_part, h.holder_row) AS is_own
			FROM claim c JOIN (SELECT tableoid AS holder_part, ctid AS holder_row, %[2]s FROM %[6]s WHERE %[5]s) h ON %[7]s) `,
		ofWrite, strings.Join(named, ", "), st.name, strings.Join(present, " AND "), index.Condition, st.Table.source(), strings.Join(equal, " AND "))
	return with, strings.Join(names, ", ")
}

// isHolder is the condition that the staged row s is the one in held.
const isHolder = `s."tap row" = held.holder_row AND s."tap part" = held.holder_part`

// duplicateChecks lets a row keep the values that it has, and else gives them to the first.
func (s *staging) duplicateChecks(st *stage) (checks []check) {
	for _, index := range st.Indexes {
		if !index.Unique {
			continue
		}
		with, parts := st.claims(index)
		checks = append(checks, check{fmt.Sprintf(`%s SELECT %s FROM (
			SELECT c."tap table", c."tap index", c."tap delete", held.id IS NOT NULL AND s."tap row" IS NULL AS is_taken,
				row_number() OVER (PARTITION BY %s ORDER BY held.is_own IS NOT TRUE, c."tap index") AS turn
			FROM claim c LEFT JOIN held ON held.id = c.id LEFT JOIN %s s ON %s) claims WHERE is_taken OR turn > 1`,
			with, ofWrite, parts, st.name, isHolder), sqltarget.ErrDuplicate(index.Name)})
	}
	return checks
}

// searches gives queries, of which one finds a row if a table will have some values in some columns.
func (s *staging) searches(table linkedName, columns []string, values string) []string {
	match := fmt.Sprintf("(%s) = (%s)", of("kept", columns), values)
	stored := fmt.Sprintf("SELECT FROM %s AS kept WHERE %s", table.source(), match)
	st := s.stageOf(table.OID)
	if st == nil {
		return []string{stored}
	}
	return []string{
		fmt.Sprintf("%s AND NOT EXISTS (SELECT FROM %s other WHERE %s)", stored, st.name, isAt("other", "kept")),
		fmt.Sprintf(`SELECT FROM %s AS kept WHERE NOT kept."tap gone" AND %s`, st.name, match),
	}
}

// willLackParent is the condition that no parent will have some values.
func (s *staging) willLackParent(key foreignKey, values string) string {
	return sqltarget.List(s.searches(key.Parent, key.ParentColumns, values), " AND ", func(search string) string { return "NOT EXISTS (" + search + ")" })
}

// referrerChecks finds the writes that take a parent from rows which stay. In other tables, an action may see to those.
func (s *staging) referrerChecks(st *stage) (checks []check) {
	for _, key := range st.Keys {
		if key.Parent.OID != st.Table.OID || !key.Child.Readable {
			continue
		}
		old, isWritten := of("stored", key.ParentColumns), s.isWritten(key.Child)
		releases := fmt.Sprintf(`CASE WHEN s."tap gone" THEN %t ELSE %t AND (%s) IS DISTINCT FROM (%s) END`,
			isWritten || actions[key.OnDelete] == "", isWritten || actions[key.OnUpdate] == "", of("s", key.ParentColumns), old)
		query := sqltarget.List(s.searches(key.Child, key.Columns, old), " UNION ", func(search string) string {
			return fmt.Sprintf("SELECT %s FROM %s s JOIN %s AS stored ON %s WHERE %s AND %s AND EXISTS (%s)",
				ofWrite, st.name, st.Table.source(), isAt("s", "stored"), releases, s.willLackParent(key, old), search)
		})
		checks = append(checks, check{query, key.shared(s.db.schema).ErrReferredTo()})
	}
	return checks
}

func (s *staging) parentChecks(st *stage) (checks []check) {
	for _, key := range st.Keys {
		if key.Child.OID == st.Table.OID && key.Parent.Readable {
			values := of("s", key.Columns)
			checks = append(checks, check{
				fmt.Sprintf(`SELECT %s FROM %s s WHERE NOT s."tap gone" AND (%s) IS NOT NULL AND %s`, ofWrite, st.name, values, s.willLackParent(key, values)),
				key.shared(s.db.schema).ErrOrphan(),
			})
		}
	}
	return checks
}
