package mysql

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors/mysql/internal/binlog"
	"tap/internal/await"
)

const longestCommitPoll = 100 * time.Millisecond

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
// Rollbacks could feign that behind a long wait for a replica, which therefore
// must also be seen to end.
func (now commitsUnderWay) past(first commitsUnderWay) bool {
	if slices.ContainsFunc(now.owned, func(gtid string) bool { return slices.Contains(first.owned, gtid) }) {
		return false
	}
	return now.anonymous == 0 ||
		now.logged-first.logged >= now.anonymous && (!now.awaitingReplica || now.released-first.released > first.anonymous)
}

// awaitLoggedCommits returns once all that is in the binlog now can be read.
func (c *conn) awaitLoggedCommits(ctx context.Context) error {
	defer c.log.Waiting(ctx, c.whyCommitsWait)()
	if c.mariaDB {
		return c.awaitSnapshotAtEnd(ctx)
	}
	return c.with(ctx, func(s *session) error {
		first, err := s.commitsUnderWay()
		if err != nil || first.past(first) {
			return err
		}
		return await.Doubling(ctx, time.Millisecond, longestCommitPoll, func() (bool, error) {
			now, err := s.commitsUnderWay()
			return now.past(first), err
		})
	})
}

// whyCommitsWait guesses by the server's role. A replica's applier counts as
// committing from the start of each transaction, long before it logs that.
func (c *conn) whyCommitsWait(ctx context.Context) string {
	if !c.mariaDB && c.isReplica(ctx) {
		return c.address + " is a replica, and reads wait for the transaction that its applier has begun; " +
			"if the applier is blocked, SHOW PROCESSLIST there shows on which lock"
	}
	return "waiting for a logged commit on " + c.address + " to become visible; a semi-synchronous replica may be down"
}

// awaitSnapshotAtEnd relies on MariaDB's telling how much of its log a new snapshot would see.
func (c *conn) awaitSnapshotAtEnd(ctx context.Context) error {
	const file, offset = "Binlog_snapshot_file", "Binlog_snapshot_position"
	status, err := c.logStatus(ctx)
	if err != nil {
		return err
	}
	return c.with(ctx, func(s *session) error {
		return await.Doubling(ctx, time.Millisecond, longestCommitPoll, func() (bool, error) {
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
	now.anonymous, now.logged = sum(anonymous), sum("Binlog_cache_use", "Binlog_stmt_cache_use")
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
