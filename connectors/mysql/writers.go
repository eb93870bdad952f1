package mysql

import (
	"context"
	"fmt"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

// writerChecker is a [connectors.WriterChecker]. InnoDB does not say which tables
// a transaction has written, so each counts whose connection uses this database.
type writerChecker struct{ db *pool }

func (w *writerChecker) CheckWriters(ctx context.Context, _ []string) (findings connectors.Findings) {
	rows, err := w.db.rows(ctx, `SELECT p.ID FROM information_schema.INNODB_TRX t JOIN information_schema.PROCESSLIST p ON p.ID = t.trx_mysql_thread_id
		WHERE t.trx_rows_modified > 0 AND p.DB = DATABASE() LIMIT 1`)
	switch {
	case errorCode(err) == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR:
		findings.Warn("open transactions cannot be seen without %s", w.db.grant("PROCESS", "*.*"))
	case err != nil:
		findings.Refuse(err)
	case len(rows) > 0:
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("a transaction has written and not ended: connection %s", rows[0][0]),
			"find it in information_schema.INNODB_TRX, and let it end"))
	}
	return findings
}
