package postgres

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

const (
	// minCopyRows is the fewest new rows that are worth a COPY of their own.
	minCopyRows = 50
	// waryWrites is how many writes do without COPY after it has failed, since a
	// replay or a shared table that has some of the keys probably has more.
	waryWrites = 8
)

// rowSet is a statement with its rows.
type rowSet struct {
	statement rowStatement
	rows      []sqltarget.Row
}

// Write first tries the whole batch as one transaction. If a row spoils that, it
// goes through the statements one by one, and finds the rows to reject. Deletes
// go first, because they free unique values.
func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	l := t.layout.Load()
	plan := l.Plan(writes)
	deletes, err := t.deletesOf(l, plan)
	if err != nil {
		return nil, err
	}
	sets, mayCopy := deletes, t.wary.Add(-1) < 0
	for _, group := range plan.Groups {
		sets = append(sets, l.upsertsOf(group, func(row sqltarget.Row) bool { return mayCopy && writes[row.Index].New })...)
	}
	var refused []connectors.Rejection
	if err = t.commit(ctx, l, sets...); isRowError(err) {
		if errorCode(err) == codeDuplicateKey {
			t.wary.Store(waryWrites)
		}
		refused, err = t.writeCarefully(ctx, l, deletes, plan.Groups)
	}
	if err != nil {
		return nil, t.conn.explainWrite(l.Name, err)
	}
	return plan.Rejected(refused), nil
}

func (t *target) deletesOf(l *targetLayout, plan sqltarget.Plan) (sets []rowSet, err error) {
	if len(plan.Deletes) == 0 {
		return nil, nil
	}
	var now connectors.Value
	if l.DeletedAt >= 0 {
		now, err = l.DeletionTime(t.conn.zone)
	}
	return []rowSet{{l.deleteStatement(now), plan.Deletes}}, err
}

// upsertsOf copies the rows that are probably new, if there are enough of them.
func (l *targetLayout) upsertsOf(group *sqltarget.Group, isNew func(sqltarget.Row) bool) []rowSet {
	count := 0
	for _, row := range group.Rows {
		if isNew(row) {
			count++
		}
	}
	switch {
	case count < minCopyRows:
		return []rowSet{{l.upsertStatement(group), group.Rows}}
	case count == len(group.Rows):
		return []rowSet{{l.copyStatement(group), group.Rows}}
	}
	fresh := slices.DeleteFunc(slices.Clone(group.Rows), func(row sqltarget.Row) bool { return !isNew(row) })
	return []rowSet{{l.upsertStatement(group), slices.DeleteFunc(slices.Clone(group.Rows), isNew)}, {l.copyStatement(group), fresh}}
}

func (t *target) commit(ctx context.Context, l *targetLayout, sets ...rowSet) error {
	if len(sets) == 0 {
		return nil
	}
	return t.conn.transact(ctx, func(s *pgx.Conn) error {
		for _, set := range sets {
			if err := l.send(ctx, s, set.statement, set.rows); err != nil {
				return err
			}
		}
		return nil
	})
}

func (t *target) writeCarefully(ctx context.Context, l *targetLayout, deletes []rowSet, groups []*sqltarget.Group) (kept []connectors.Rejection, err error) {
	for _, set := range deletes {
		if kept, err = t.isolate(ctx, l, set); err != nil {
			return nil, err
		}
	}
	// A key that its column's type cannot read has no row to delete.
	kept = slices.DeleteFunc(kept, func(r connectors.Rejection) bool { return isUnreadableKey(r.Cause) })
	refused, err := sqltarget.Retry(groups, func(group *sqltarget.Group, rows []sqltarget.Row) ([]connectors.Rejection, error) {
		return t.isolate(ctx, l, rowSet{l.upsertStatement(group), rows})
	})
	return append(kept, refused...), err
}

// isolate commits a set, and halves it for as long as a row spoils it.
func (t *target) isolate(ctx context.Context, l *targetLayout, set rowSet) ([]connectors.Rejection, error) {
	err := t.commit(ctx, l, set)
	if !isRowError(err) {
		return nil, err
	}
	if len(set.rows) == 1 {
		return []connectors.Rejection{{Index: set.rows[0].Index, Cause: explainRejection(err)}}, nil
	}
	half := len(set.rows) / 2
	first, err := t.isolate(ctx, l, rowSet{set.statement, set.rows[:half]})
	if err != nil {
		return nil, err
	}
	second, err := t.isolate(ctx, l, rowSet{set.statement, set.rows[half:]})
	return append(first, second...), err
}
