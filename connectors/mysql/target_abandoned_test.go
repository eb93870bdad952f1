package mysql_test

import (
	"context"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/poll"
)

func TestAnAbandonedWriteNeverLands(t *testing.T) {
	f := newSinkFixture(t, "CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(9)); INSERT INTO t VALUES (1, 'first'), (2, 'first')")
	target := f.open(f.specOf("t", "t"))
	blocker, err := f.database.DB.BeginTx(t.Context(), nil)
	f.must(err)
	_, err = blocker.Exec("SELECT v FROM t WHERE id = 1 FOR UPDATE")
	f.must(err)
	inserting := func() (count int) {
		f.must(f.database.DB.QueryRow("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'INSERT%'").Scan(&count))
		return count
	}

	ctx, abandon := context.WithCancel(t.Context())
	result := make(chan error, 1)
	go func() {
		one, two := connectortest.Row("id", 1, "v", "old"), connectortest.Row("id", 2, "v", "old")
		_, err := target.Write(ctx, []connectors.Write{{Key: one.Values[:1], Row: one}, {Key: two.Values[:1], Row: two}})
		result <- err
	}()
	poll.Until(t, "the write to wait for the lock", func() bool { return inserting() > 0 })
	abandon()
	if <-result == nil {
		t.Fatal("the write was not blocked")
	}

	f.expectRejected(f.put(target, connectortest.Row("id", 2, "v", "new")))
	f.must(blocker.Rollback())
	poll.Until(t, "the abandoned write to end", func() bool { return inserting() == 0 })
	f.expect("SELECT v FROM t ORDER BY id FOR UPDATE", "first; new")
}
