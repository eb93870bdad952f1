package mysql

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

// defaultReadTimeout is how long the log's connection may go without a heartbeat.
const defaultReadTimeout = 30 * time.Second

// stream is the binlog on a session of its own, with errors that give a remedy.
type stream struct {
	*binlog.Stream
	db      *pool
	session *session
	// executed is the server's set of GTIDs at the start.
	executed string
}

func (sl *serverLog) openStream(ctx context.Context, from binlog.Point) (*stream, error) {
	s, err := sl.db.dial(ctx)
	if err != nil {
		return nil, err
	}
	s.broken = true // it will take no more commands
	opened := &stream{db: sl.db, session: s}
	if err := s.during(ctx, func() error { return opened.start(ctx, from, sl.pulse()) }); err != nil {
		s.close()
		return nil, err
	}
	return opened, nil
}

func (sl *serverLog) pulse() binlog.Pulse {
	if sl.isFiltered.Load() {
		return binlog.Pulse{Heartbeat: filteredHeartbeat, Silence: sl.readTimeout}
	}
	return binlog.Pulse{Heartbeat: sl.readTimeout / 6, Silence: sl.readTimeout}
}

func (s *stream) start(ctx context.Context, from binlog.Point, pulse binlog.Pulse) error {
	rows, err := s.session.rows("SELECT " + s.session.logServer() +
		s.session.either(", @@global.gtid_mode, @@global.gtid_executed", ", 'ON', @@global.gtid_binlog_state"))
	if err != nil {
		return err
	}
	server, gtidMode := rows[0][0], rows[0][1]
	s.executed = rows[0][2]
	if server != from.Server {
		if gtidMode != "ON" || from.GTIDs == "" {
			return connectors.WithRemedy(
				fmt.Errorf("%s is not the server whose log the flow was reading, and without GTIDs its place cannot be found", s.db.address),
				"point the data source at the earlier server, or "+resetRemedy)
		}
		if err := s.checkHolds(from.GTIDs); err != nil {
			return err
		}
	}
	s.Stream, err = binlog.Open(ctx, s.session.client, binlog.Server{Name: server, MariaDB: s.session.mariaDB}, from, pulse)
	return s.explain(ctx, from, err)
}

// checkHolds fails if a server that took another's place lacks some of its transactions.
func (s *stream) checkHolds(gtids string) error {
	if binlog.Holds(strings.ReplaceAll(s.executed, "\n", ""), gtids) {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("%s is another server, and lacks transactions that the flow has read", s.db.address),
		"start the flow again once that server has caught up, or "+resetRemedy)
}

func (s *stream) next(ctx context.Context) (binlog.Event, error) {
	event, err := s.Next(ctx)
	if err != nil {
		return event, s.explain(ctx, s.Point(), err)
	}
	return event, nil
}

func (s *stream) explain(ctx context.Context, at binlog.Point, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, binlog.ErrCorrupt), errors.Is(err, binlog.ErrReplaced):
		return connectors.WithRemedy(fmt.Errorf("read on from %s: %w", at, err), resetRemedy)
	}
	if err = classify(err); errorCode(err) == wire.ER_MASTER_FATAL_ERROR_READING_BINLOG {
		return connectors.WithRemedy(fmt.Errorf("the server no longer has its binary log from %s on: %w", at, err),
			resetRemedy+"; a longer binlog_expire_logs_seconds lets a flow stay stopped for longer "+
				"(on RDS, run CALL mysql.rds_set_configuration('binlog retention hours', 168))")
	}
	return s.db.explainPrivilege("REPLICATION SLAVE", err)
}

func (s *stream) close() { s.session.close() }

// fileCreated reads when a point's file was begun, in Unix seconds.
func (sl *serverLog) fileCreated(ctx context.Context, at binlog.Point) (uint32, error) {
	opened, err := sl.openStream(ctx, binlog.Point{Server: at.Server, File: at.File, Offset: binlog.FirstOffset})
	if err != nil {
		return 0, err
	}
	defer opened.close()
	return opened.Point().Created, nil
}

// ahead is nil for a point that the stream has reached.
func (s *stream) ahead(point binlog.Point) *binlog.Point {
	if s.Reached(point) {
		return nil
	}
	return &point
}
