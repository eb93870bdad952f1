package sqlite

import (
	"context"
	"database/sql"

	"tap/connectors"
)

// writerChecker is a [connectors.WriterChecker]. A file has one writer at a time, so it takes that turn itself.
type writerChecker struct{ db *database }

func (w *writerChecker) CheckWriters(ctx context.Context, _ []string) (findings connectors.Findings) {
	if w.db.checkWritable("") != nil {
		findings.Warn("open transactions cannot be seen, as this user may not write the file")
		return findings
	}
	return connectors.Problem(w.db.write(ctx, func(*sql.Tx) error { return nil }))
}
