package mysql

import (
	"context"
	"slices"
	"strings"
	"time"
)

const (
	longestCommitPoll = 100 * time.Millisecond
	warnOfCommitAfter = 10 * time.Second
	// Commits pass in groups through three stages, so one that was logged before
	// this many later steps of progress is taken to be through.
	stepsPastACommit = 4
)

// commitsUnderWay is what the server shows of transactions that are in the
// binlog but not yet visible. Each holds its GTID, or counts as an ongoing
// anonymous transaction, from before it is logged until the engine commits it.
type commitsUnderWay struct {
	owned     []string
	anonymous bool
	// acknowledged counts semi-synchronous commits, and is empty unless one is waiting.
	acknowledged string
}

// awaitLoggedCommits returns once all that is in the binlog now can be read.
func (c *conn) awaitLoggedCommits(ctx context.Context) error {
	var owned []string
	var progress string
	steps, started := -1, time.Now()
	for pause := time.Millisecond; ; pause = min(2*pause, longestCommitPoll) {
		now, err := c.commitsUnderWay(ctx)
		if err != nil {
			return err
		}
		if steps >= 0 {
			now.owned = slices.DeleteFunc(now.owned, func(gtid string) bool { return !slices.Contains(owned, gtid) })
		}
		if owned = now.owned; len(owned) == 0 && (!now.anonymous || steps >= stepsPastACommit) {
			return nil
		}
		latest, err := c.commitProgress(ctx, now)
		if err != nil {
			return err
		}
		if latest != progress {
			progress, steps = latest, steps+1
		}
		if time.Since(started) > warnOfCommitAfter {
			c.warnOnce("waiting for a logged commit to become visible; a semi-synchronous replica may be down")
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// commitProgress changes as anonymous commits get through, on a server too busy
// ever to show none. The log also grows behind a commit that awaits a replica,
// so then only acknowledgements count.
func (c *conn) commitProgress(ctx context.Context, now commitsUnderWay) (string, error) {
	if now.acknowledged != "" {
		return now.acknowledged, nil
	}
	status, err := c.logStatus(ctx)
	return status.end.String(), err
}

func (c *conn) commitsUnderWay(ctx context.Context) (now commitsUnderWay, err error) {
	const anonymous, source, master = "Ongoing_anonymous_transaction_count", "Rpl_semi_sync_source_", "Rpl_semi_sync_master_"
	err = c.with(ctx, func(s *session) error {
		status, err := s.globals("STATUS", anonymous,
			source+"wait_sessions", source+"yes_tx", source+"no_tx", master+"wait_sessions", master+"yes_tx", master+"no_tx")
		if err != nil {
			return err
		}
		now.anonymous = status[anonymous] != "0"
		for _, plugin := range []string{source, master} {
			if waiting := status[plugin+"wait_sessions"]; waiting != "" && waiting != "0" {
				now.acknowledged = status[plugin+"yes_tx"] + "+" + status[plugin+"no_tx"]
			}
		}
		rows, err := s.rows("SELECT @@global.gtid_owned")
		if err != nil {
			return err
		}
		for entry := range strings.FieldsFuncSeq(rows[0][0], func(r rune) bool { return r == ':' || r == ',' }) {
			if strings.Contains(entry, "#") { // a transaction's number, and its thread
				now.owned = append(now.owned, strings.TrimSpace(entry))
			}
		}
		return nil
	})
	return now, err
}
