package mysql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
	"tap/internal/await"
)

// gtidTimeout bounds the wait for an exact set of GTIDs.
const gtidTimeout = 2 * time.Second

// serverLog tells where the server's binary log ends and whether reads see all
// of it, and opens streams of it.
type serverLog struct {
	db          *pool
	readTimeout time.Duration
	// inUse is set once a log position is out, which reads must then keep up with.
	inUse atomic.Bool
	// isFiltered says that the log left out some database when its end was last read.
	isFiltered atomic.Bool
}

// logStatus is the end of the binlog, and the databases that it is limited to or leaves out.
type logStatus struct {
	end           binlog.Point
	only, ignored string
}

func (sl *serverLog) logStatus(ctx context.Context) (logStatus, error) {
	var rows [][]string
	var server string
	err := sl.db.withSession(ctx, func(s *session) (err error) {
		if rows, err = s.rows("SELECT " + s.logServer()); err != nil {
			return err
		}
		server, rows = rows[0][0], nil
		query := "SHOW BINARY LOG STATUS"
		if order, _ := s.client.CompareServerVersion("8.2.0"); order < 0 || s.mariaDB {
			query = "SHOW MASTER STATUS"
		}
		rows, err = s.rows(query)
		return err
	})
	if err != nil {
		return logStatus{end: binlog.Point{Server: server}}, sl.db.explainPrivilege(sl.db.statusPrivilege(), err)
	}
	if len(rows) == 0 {
		return logStatus{}, connectors.WithRemedy(errors.New("the binary log is off, and CDC needs it"),
			"restart the server %s (on RDS, turn on automated backups; on Aurora, set binlog_format = ROW in the cluster's parameter group), or use full_sync()",
			sl.db.either("without skip-log-bin or disable-log-bin", "with log-bin and binlog-format=ROW"))
	}
	offset, err := strconv.ParseUint(rows[0][1], 10, 64)
	return logStatus{binlog.Point{Server: server, File: rows[0][0], Offset: offset}, rows[0][2], rows[0][3]}, err
}

// logEnd is the end of the binlog, provided that it records this database.
func (sl *serverLog) logEnd(ctx context.Context) (binlog.Point, error) {
	status, err := sl.logStatus(ctx)
	if err == nil {
		sl.inUse.Store(true)
		sl.isFiltered.Store(status.only != "" || status.ignored != "")
	}
	listed := func(list string) bool {
		return slices.Contains(strings.Split(sl.db.fold(list), ","), sl.db.fold(sl.db.database))
	}
	switch {
	case status.only != "" && !listed(status.only):
		err = connectors.WithRemedy(fmt.Errorf("the binary log leaves out %s, because binlog-do-db is %s", sl.db.database, status.only),
			"restart the server with binlog-do-db=%s as well", sl.db.database)
	case status.only == "" && listed(status.ignored):
		err = connectors.WithRemedy(fmt.Errorf("the binary log leaves out %s, because of binlog-ignore-db", sl.db.database),
			"restart the server without binlog-ignore-db=%s", sl.db.database)
	}
	return status.end, err
}

// logEndWithGTIDs is logEnd with the GTIDs that would find it on a promoted replica.
// The server's set lags behind its log, so it is read once those commits are
// through. If they take long the point has no GTIDs, and gains them at the next file.
func (sl *serverLog) logEndWithGTIDs(ctx context.Context) (binlog.Point, error) {
	end, err := sl.logEnd(ctx)
	if err != nil {
		return end, err
	}
	if sl.db.mariaDB {
		end.GTIDs, err = sl.gtidsAt(ctx, end)
		return end, err
	}
	if rows, err := sl.db.rows(ctx, "SELECT @@global.gtid_mode"); err != nil || rows[0][0] != "ON" {
		return end, err
	}
	limited, cancel := context.WithTimeout(ctx, gtidTimeout)
	defer cancel()
	if err := sl.awaitLoggedCommits(limited); errors.Is(err, context.DeadlineExceeded) {
		return end, ctx.Err()
	} else if err != nil {
		return end, err
	}
	end.GTIDs, err = sl.executedGTIDs(ctx)
	return end, err
}

// gtidsAt has MariaDB read a file up to a point. It cannot past 4 GiB.
func (sl *serverLog) gtidsAt(ctx context.Context, at binlog.Point) (string, error) {
	if at.Offset > math.MaxUint32 {
		return "", nil
	}
	rows, err := sl.db.rows(ctx, fmt.Sprintf("SELECT IF(gtids = '', '%s', gtids) FROM (SELECT BINLOG_GTID_POS(%s, %d) AS gtids LIMIT 1) at",
		binlog.NoTransactions, quoteText(at.File), at.Offset))
	if err != nil {
		return "", sl.db.explainPrivilege("REPLICATION SLAVE", err)
	}
	return rows[0][0], nil
}

func (sl *serverLog) executedGTIDs(ctx context.Context) (string, error) {
	rows, err := sl.db.rows(ctx, "SELECT @@global.gtid_executed")
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(rows[0][0], "\n", ""), nil
}

// isReplica is false if the server will not say. MySQL before 8.0.22 lacks SHOW REPLICA
// STATUS. On MariaDB that needs a further privilege, so a status variable is read instead.
func (sl *serverLog) isReplica(ctx context.Context) bool {
	rows, _ := sl.db.rows(ctx, sl.db.either("SHOW REPLICA STATUS", "SHOW GLOBAL STATUS WHERE Variable_name = 'Slaves_running' AND Value > 0"))
	return len(rows) > 0
}

const maxPollInterval = 100 * time.Millisecond

// commitsUnderWay is what the server shows of transactions that are in the
// binlog but not yet visible. Each holds its GTID, or counts as an ongoing
// anonymous transaction, from before it is logged until the engine commits it.
type commitsUnderWay struct {
	owned     []string
	anonymous int64
	// logged counts the transactions written to the binlog, and also those rolled back.
	logged int64
	// awaitingReplica says that a commit waits on semi-sync, and released counts those that no longer do.
	awaitingReplica bool
	released        int64
}

// past reports whether all that was under way at first is through. A busy
// server always has some anonymous commit under way. But they finish in order,
// so it is enough that those under way are no more than were logged since.
// Rollbacks could give that impression behind a long wait for a replica, which therefore
// must also be seen to end.
func (now commitsUnderWay) past(first commitsUnderWay) bool {
	if slices.ContainsFunc(now.owned, func(gtid string) bool { return slices.Contains(first.owned, gtid) }) {
		return false
	}
	return now.anonymous == 0 ||
		now.logged-first.logged >= now.anonymous && (!now.awaitingReplica || now.released-first.released > first.anonymous)
}

// awaitLoggedCommits returns once all that is in the binlog now can be read.
func (sl *serverLog) awaitLoggedCommits(ctx context.Context) error {
	defer sl.db.log.Waiting(ctx, sl.whyCommitsWait)()
	if sl.db.mariaDB {
		return sl.awaitSnapshotAtEnd(ctx)
	}
	return sl.db.withSession(ctx, func(s *session) error {
		first, err := s.commitsUnderWay()
		if err != nil || first.past(first) {
			return err
		}
		return await.Doubling(ctx, time.Millisecond, maxPollInterval, func() (bool, error) {
			now, err := s.commitsUnderWay()
			return now.past(first), err
		})
	})
}

// whyCommitsWait guesses by the server's role. A replica's applier counts as
// committing from the start of each transaction, long before it logs that.
func (sl *serverLog) whyCommitsWait(ctx context.Context) string {
	if !sl.db.mariaDB && sl.isReplica(ctx) {
		return sl.db.address + " is a replica, and reads wait for the transaction that its applier has begun; " +
			"if the applier is blocked, SHOW PROCESSLIST there shows on which lock"
	}
	return "waiting for a logged commit on " + sl.db.address + " to become visible; a semi-synchronous replica may be down"
}

// awaitSnapshotAtEnd relies on MariaDB's telling how much of its log a new snapshot would see.
func (sl *serverLog) awaitSnapshotAtEnd(ctx context.Context) error {
	const file, offset = "Binlog_snapshot_file", "Binlog_snapshot_position"
	status, err := sl.logStatus(ctx)
	if err != nil {
		return err
	}
	return sl.db.withSession(ctx, func(s *session) error {
		return await.Doubling(ctx, time.Millisecond, maxPollInterval, func() (bool, error) {
			snapshot, err := s.globals("STATUS", file, offset)
			if err != nil {
				return false, err
			}
			visible := binlog.Point{Server: status.end.Server, File: snapshot[file]}
			visible.Offset, err = strconv.ParseUint(snapshot[offset], 10, 64)
			return visible.Reached(status.end), err
		})
	})
}

func (s *session) commitsUnderWay() (now commitsUnderWay, err error) {
	const anonymous, source, master = "Ongoing_anonymous_transaction_count", "Rpl_semi_sync_source_", "Rpl_semi_sync_master_"
	status, err := s.globals("STATUS", anonymous, "Binlog_cache_use", "Binlog_stmt_cache_use",
		source+"wait_sessions", source+"yes_tx", source+"no_tx", master+"wait_sessions", master+"yes_tx", master+"no_tx")
	if err != nil {
		return now, err
	}
	sum := func(names ...string) (total int64) {
		for _, name := range names {
			n, _ := strconv.ParseInt(status[name], 10, 64) // absent without its plugin
			total += n
		}
		return total
	}
	now.anonymous = sum(anonymous)
	now.logged = sum("Binlog_cache_use", "Binlog_stmt_cache_use")
	now.awaitingReplica = sum(source+"wait_sessions", master+"wait_sessions") > 0
	now.released = sum(source+"yes_tx", source+"no_tx", master+"yes_tx", master+"no_tx")
	rows, err := s.rows("SELECT @@global.gtid_owned")
	if err != nil {
		return now, err
	}
	for entry := range strings.FieldsFuncSeq(rows[0][0], func(r rune) bool { return r == ':' || r == ',' }) {
		if strings.Contains(entry, "#") { // a transaction's number, and its thread
			now.owned = append(now.owned, strings.TrimSpace(entry))
		}
	}
	return now, nil
}
