package mysql

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

// gtidPatience bounds the wait for an exact set of GTIDs.
const gtidPatience = 2 * time.Second

// logStatus is the end of the binlog, and the databases that it is limited to or leaves out.
type logStatus struct {
	end           binlog.Point
	only, ignored string
}

func (c *conn) logStatus(ctx context.Context) (logStatus, error) {
	var rows [][]string
	var server string
	err := c.with(ctx, func(s *session) (err error) {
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
		return logStatus{end: binlog.Point{Server: server}}, c.explainPrivilege(c.statusPrivilege(), err)
	}
	if len(rows) == 0 {
		return logStatus{}, connectors.WithRemedy(errors.New("the binary log is off, and CDC needs it"),
			"restart the server %s (on RDS, turn on automated backups; on Aurora, set binlog_format = ROW in the cluster's parameter group), or use full_sync()",
			c.either("without skip-log-bin or disable-log-bin", "with log-bin and binlog-format=ROW"))
	}
	offset, err := strconv.ParseUint(rows[0][1], 10, 64)
	return logStatus{binlog.Point{Server: server, File: rows[0][0], Offset: offset}, rows[0][2], rows[0][3]}, err
}

// logEnd is the end of the binlog, provided that it records this database.
func (c *conn) logEnd(ctx context.Context) (binlog.Point, error) {
	status, err := c.logStatus(ctx)
	if err == nil {
		c.logInUse.Store(true)
		c.logIsFiltered.Store(status.only != "" || status.ignored != "")
	}
	listed := func(list string) bool { return slices.Contains(strings.Split(c.fold(list), ","), c.fold(c.database)) }
	switch {
	case status.only != "" && !listed(status.only):
		err = connectors.WithRemedy(fmt.Errorf("the binary log leaves out %s, because binlog-do-db is %s", c.database, status.only),
			"restart the server with binlog-do-db=%s as well", c.database)
	case status.only == "" && listed(status.ignored):
		err = connectors.WithRemedy(fmt.Errorf("the binary log leaves out %s, because of binlog-ignore-db", c.database),
			"restart the server without binlog-ignore-db=%s", c.database)
	}
	return status.end, err
}

// lastingEnd is logEnd with the GTIDs that would find it on a promoted replica.
// The server's set lags behind its log, so it is read once those commits are
// through. If they take long the point has no GTIDs, and gains them at the next file.
func (c *conn) lastingEnd(ctx context.Context) (binlog.Point, error) {
	end, err := c.logEnd(ctx)
	if err != nil {
		return end, err
	}
	if c.mariaDB {
		end.GTIDs, err = c.gtidsAt(ctx, end)
		return end, err
	}
	if rows, err := c.rows(ctx, "SELECT @@global.gtid_mode"); err != nil || rows[0][0] != "ON" {
		return end, err
	}
	limited, cancel := context.WithTimeout(ctx, gtidPatience)
	defer cancel()
	if err := c.awaitLoggedCommits(limited); errors.Is(err, context.DeadlineExceeded) {
		return end, ctx.Err()
	} else if err != nil {
		return end, err
	}
	end.GTIDs, err = c.executedGTIDs(ctx)
	return end, err
}

// gtidsAt has MariaDB read a file up to a point. It cannot past 4 GiB.
func (c *conn) gtidsAt(ctx context.Context, at binlog.Point) (string, error) {
	if at.Offset > math.MaxUint32 {
		return "", nil
	}
	rows, err := c.rows(ctx, fmt.Sprintf("SELECT IF(gtids = '', '%s', gtids) FROM (SELECT BINLOG_GTID_POS(%s, %d) AS gtids LIMIT 1) at",
		binlog.NoTransactions, quoteText(at.File), at.Offset))
	if err != nil {
		return "", c.explainPrivilege("REPLICATION SLAVE", err)
	}
	return rows[0][0], nil
}

func (c *conn) executedGTIDs(ctx context.Context) (string, error) {
	rows, err := c.rows(ctx, "SELECT @@global.gtid_executed")
	if err != nil {
		return "", err
	}
	return strings.ReplaceAll(rows[0][0], "\n", ""), nil
}

// Capture changes nothing: the server keeps its log by age, not for a reader.
func (c *conn) Capture(ctx context.Context, _ string, tables []connectors.Table) (connectors.Position, error) {
	end, err := c.lastingEnd(ctx)
	if err != nil {
		return nil, err
	}
	if end.Created, err = c.fileCreated(ctx, end); err != nil {
		return nil, err
	}
	names := make([]string, len(tables))
	for i, table := range tables {
		names[i] = table.Name
	}
	ids, err := c.baselines(ctx, names)
	if err != nil {
		return nil, err
	}
	return position{Point: end, IDs: ids}.encode(), nil
}

func (c *conn) Release(context.Context, string) error { return nil }

func (c *conn) explainPrivilege(privilege string, err error) error {
	if code := errorCode(err); code == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR || code == wire.ER_ACCESS_DENIED_ERROR {
		return c.lacks(privilege)
	}
	return err
}

var errLacksPrivilege = errors.New("lacks what CDC needs")

func (c *conn) lacks(privileges string) error {
	return connectors.WithRemedy(fmt.Errorf("the account %s %w: %s", quoteText(c.username), errLacksPrivilege, privileges),
		"run %s, or grant that to one of its default roles", c.grant(privileges, "*.*"))
}
