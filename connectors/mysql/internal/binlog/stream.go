package binlog

import (
	"bytes"
	"context"
	"errors"
	"math"
	"time"

	"github.com/go-mysql-org/go-mysql/client"
	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// ErrReplaced is the error for a file that is not the one that a point was in.
var ErrReplaced = errors.New("the binary log has been started afresh")

// Stream is an open log, for one goroutine.
type Stream struct {
	dump    *dump
	decoder *decoder
	history history
	// at is the last boundary that the caller has passed, and read is the end of
	// the last event. Neither holds GTIDs.
	at, read Point
	byGTID   bool
	mariaDB  bool

	// The transaction under way.
	index     int
	open      bool // it has begun
	explicit  bool // with BEGIN or XA START, so a statement does not end it
	void      bool // it was passed before, or did nothing
	committed time.Time
}

// Server is the one that a stream reads.
type Server struct {
	// Name is as in [Point.Server].
	Name    string
	MariaDB bool
}

// Open asks a server for its log. A point of another server is found by its
// GTIDs. The stream is closed by closing conn.
func Open(ctx context.Context, conn *client.Conn, server Server, from Point, pulse Pulse) (*Stream, error) {
	s := &Stream{read: Point{Server: server.Name}, mariaDB: server.MariaDB, byGTID: from.Server != server.Name || from.Ahead}
	if s.mariaDB {
		s.decoder = newDecoder(wire.MariaDBFlavor)
		s.history = &domains{skipping: s.byGTID}
		s.read.Ahead = s.byGTID
	} else {
		s.decoder = newDecoder(wire.MySQLFlavor)
		s.history = new(executedSet)
	}
	if err := s.history.start(from.GTIDs); err != nil {
		return nil, err
	}
	command, err := s.request(conn, from)
	if err != nil {
		return nil, err
	}
	if s.dump, err = startDump(conn, pulse, command); err != nil {
		return nil, err
	}
	for s.read.Created == 0 || !s.byGTID && s.read.Offset < from.Offset {
		if _, err := s.receive(ctx); err != nil {
			return nil, err
		}
		s.decoder.unpacking = false
	}
	if !s.byGTID && from.Created != 0 && from.Created != s.read.Created {
		return nil, ErrReplaced
	}
	s.at = s.read
	return s, nil
}

// request gives the command that asks for the log. MariaDB takes GTIDs from a variable.
func (s *Stream) request(conn *client.Conn, from Point) (command []byte, err error) {
	switch {
	case !s.byGTID && from.Offset > math.MaxUint32: // more than the command can say
		return fileCommand(from.File, FirstOffset), nil
	case !s.byGTID:
		return fileCommand(from.File, uint32(from.Offset)), nil
	case !s.mariaDB:
		return gtidCommand(s.history.(*executedSet).executed), nil
	default:
		_, err = conn.Execute("SET @slave_connect_state = '" + s.history.(*domains).connectState() + "'")
		return fileCommand("", FirstOffset), err
	}
}

// Point is the last boundary passed.
func (s *Stream) Point() Point {
	point := s.at
	point.GTIDs = s.history.String()
	return point
}

// Reached is [Point.Reached] for the last boundary passed.
func (s *Stream) Reached(mark Point) bool {
	if mark.Server == s.at.Server {
		return s.at.Reached(mark)
	}
	return s.Point().Reached(mark)
}

// Committed is when the latest transaction to begin was committed on this server.
// MariaDB logs only the second in which its last statement began, where it was first run.
func (s *Stream) Committed() time.Time { return s.committed }

// Transaction names the one under way by its GTID, or else by where it starts.
func (s *Stream) Transaction() string {
	if gtid := s.history.gtid(); gtid != "" {
		return gtid
	}
	return s.at.String()
}

// Ready reports whether Next has an event at hand.
func (s *Stream) Ready(ctx context.Context) bool { return s.decoder.unpacking || s.dump.ready(ctx) }

// Pass moves the point past an event marked Last, and reports whether that is a
// move. The caller does so once it has dealt with the whole transaction, before
// it asks for another event.
func (s *Stream) Pass() bool {
	moved := s.at != s.read
	s.history.pass()
	s.at = s.read
	s.index = 0
	s.open = false
	s.explicit = false
	s.void = false
	s.decoder.unpacking = false
	return moved
}

// Next waits for an event.
func (s *Stream) Next(ctx context.Context) (Event, error) {
	var parsed *replication.BinlogEvent
	var err error
	if s.decoder.unpacking {
		parsed, err = s.decoder.unpack()
	} else {
		parsed, err = s.receive(ctx)
	}
	if err != nil {
		return Event{}, err
	}
	event, err := s.interpret(parsed)
	if s.void {
		return Event{Last: event.Last}, err
	}
	return event, err
}

// receive reads an event from the server, and notes where it ends.
func (s *Stream) receive(ctx context.Context) (*replication.BinlogEvent, error) {
	raw, err := s.dump.next(ctx)
	if err != nil {
		return nil, err
	}
	event, err := s.decoder.parse(raw)
	if err != nil {
		return nil, err
	}
	end := event.Header.LogPos
	switch body := event.Event.(type) {
	case *replication.RotateEvent:
		if file := string(body.NextLogName); file != s.read.File {
			s.read = Point{Server: s.read.Server, File: file, Offset: body.Position, Ahead: s.read.Ahead}
		}
		return event, nil
	case *replication.HeartbeatEvent:
		// It tells of transactions left out for their GTIDs, and that none is left to skip.
		if !s.byGTID || s.open || uint64(end) < s.read.Offset {
			return event, nil
		}
		s.read.Ahead = false
	case *replication.FormatDescriptionEvent:
		s.read.Created = max(event.Header.Timestamp, 1)
	}
	// MariaDB gives no end to events that it makes up, nor from 11.4 to those inside a transaction.
	if end != 0 || !s.mariaDB && event.Header.EventType != replication.FORMAT_DESCRIPTION_EVENT {
		s.read.Offset = widen(s.read.Offset, end)
	}
	return event, nil
}

// widen finds the offset at or after last whose low bits are end. An event has
// only 32 bits for it, and a file can be longer.
func widen(last uint64, end uint32) uint64 { return last + uint64(end-uint32(last)) }

func (s *Stream) interpret(parsed *replication.BinlogEvent) (event Event, err error) {
	repeated, err := s.history.observe(parsed.Event)
	s.void = s.void || repeated
	switch body := parsed.Event.(type) {
	case *replication.HeartbeatEvent:
		return Event{Last: !s.open}, nil // not counted: it is not in the file
	case *replication.GTIDEvent:
		s.begin(body.ImmediateCommitTime())
	case *replication.GtidTaggedLogEvent:
		s.begin(body.ImmediateCommitTime())
	case *replication.MariadbGTIDEvent:
		event, err = s.beginGroup(parsed, body)
	case *replication.TableMapEvent:
		event, err = tableMap(body, s.decoder.body(parsed.RawData))
	case *replication.RowsEvent:
		event = Event{Kind: Rows, Table: body.Table, Body: s.decoder.rowsBody, rows: body, rowsAt: s.decoder.rowsAt}
	case *replication.XIDEvent:
		event.Last = true
	case *replication.QueryEvent:
		event = s.statement(body)
	case *replication.ExecuteLoadQueryEvent:
		event = Event{Kind: Statement, Query: loadQuery(body, s.decoder.body(parsed.RawData))}
	case *replication.GenericEvent:
		switch parsed.Header.EventType {
		case replication.XA_PREPARE_LOG_EVENT:
			event = Event{Kind: Prepare, Last: true, OnePhase: len(body.Data) > 0 && body.Data[0] != 0}
		case replication.INCIDENT_EVENT:
			event = Event{Kind: Incident, Last: !s.explicit}
		default:
		}
	}
	s.index++
	event.Index, event.Last = s.index, event.Last || !s.open
	return event, err
}

func (s *Stream) begin(committed time.Time) { s.open, s.index, s.committed = true, 0, committed }

func (s *Stream) statement(query *replication.QueryEvent) Event {
	switch text := query.Query; {
	case string(text) == "BEGIN":
		s.explicit = true
		return Event{}
	case string(text) == "COMMIT":
		return Event{Last: true}
	case bytes.HasPrefix(text, []byte("XA START")):
		s.explicit = true
	}
	return Event{Kind: Statement, Query: query, Last: !s.explicit || string(query.Query) == "ROLLBACK"}
}

// loadQuery finds the statement that the library leaves undecoded.
func loadQuery(load *replication.ExecuteLoadQueryEvent, body []byte) *replication.QueryEvent {
	const fixedPart = 26
	status := body[fixedPart:]
	names := status[load.StatusVars:]
	return &replication.QueryEvent{StatusVars: status[:load.StatusVars], Schema: names[:load.SchemaLength], Query: names[int(load.SchemaLength)+1:]}
}
