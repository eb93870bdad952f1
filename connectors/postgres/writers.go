package postgres

import (
	"context"
	"fmt"
	"strings"

	"tap/connectors"
)

// writerChecker is a [connectors.WriterChecker]. It goes by locks, which every role can see.
type writerChecker struct{ db *pool }

// writersQuery finds who has a lock for writing on one of the tables $2 of the schema $1, or on a partition of one.
const writersQuery = `SELECT coalesce(array_agg(DISTINCT coalesce('process ' || l.pid, 'a prepared transaction')), '{}')
	FROM pg_locks l JOIN pg_class t ON t.oid IN (l.relation, pg_partition_root(l.relation)) JOIN pg_namespace n ON n.oid = t.relnamespace
	WHERE l.database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND l.mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
	AND n.nspname = $1::text AND t.relname = ANY ($2::text[])`

func (w *writerChecker) CheckWriters(ctx context.Context, tables []string) connectors.Findings {
	var writers []string
	err := w.db.queryRow(ctx, writersQuery, []any{w.db.schema, tables}, &writers)
	if err == nil && len(writers) > 0 {
		err = connectors.WithRemedy(fmt.Errorf("a transaction has written and not ended: %s", strings.Join(writers, ", ")),
			"find it in pg_stat_activity or pg_prepared_xacts, and let it end")
	}
	return connectors.Problem(err)
}
