package wal

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/jackc/pglogrepl"
)

// The types of Message that matter. Any other can be passed over.
const (
	Keepalive = 'k'
	Begin     = 'B'
	Commit    = 'C'
	Relation  = 'R'
	Insert    = 'I'
	Update    = 'U'
	Delete    = 'D'
	Truncate  = 'T'
)

const (
	// epochMicros is the start of the year 2000, from which the server counts time.
	epochMicros = 946_684_800_000_000
	// backlogAge is the age at which a transaction counts as part of a backlog.
	backlogAge = 100 * time.Millisecond
)

// ErrMalformed is the error for a message that does not follow the protocol.
var ErrMalformed = errors.New("the server sent a malformed replication message")

// Message is one message of the stream. It is reused, so that rows cost no allocation.
type Message struct {
	Type byte
	// LSN is where a Begin's commit record starts, where a Commit's ends, and how
	// far the server has decoded at a Keepalive.
	LSN LSN
	// XID and CommitMicros, since 1970, belong to a Begin.
	XID          uint32
	CommitMicros int64
	sentMicros   int64

	// OID is the relation of a row, and Old and New its versions, which are empty where absent.
	OID      uint32
	Old, New Tuple
	// Layout belongs to a Relation, and Truncated to a Truncate.
	Layout    *pglogrepl.RelationMessage
	Truncated []uint32
}

// Tuple is a row's text, in the order of its Relation's columns.
type Tuple struct {
	// Cells has nil for null, and for the Unchanged.
	Cells [][]byte
	// Unchanged lists the values stored out of line that an update left alone, and did not log.
	Unchanged []int
	// KeyOnly means that the columns outside the replica identity are left null.
	KeyOnly bool
}

// IsEvent reports whether the message is a row or a truncation.
func (m *Message) IsEvent() bool {
	return m.Type == Insert || m.Type == Update || m.Type == Delete || m.Type == Truncate
}

func (m *Message) isBacklog() bool { return m.sentMicros-m.CommitMicros > backlogAge.Microseconds() }

func (m *Message) parse(data []byte) error {
	r := reader{data: data}
	m.Type = r.byte()
	if m.Type == Keepalive {
		m.LSN = LSN(r.uint64())
		return r.err
	}
	r.take(16) // two places in the log that say nothing about commit order
	m.sentMicros = r.micros()
	body := r.data
	m.Type = r.byte()
	switch m.Type {
	case Begin:
		m.LSN = LSN(r.uint64())
		m.CommitMicros = r.micros()
		m.XID = r.uint32()
	case Commit:
		r.take(9) // flags, and the record's start
		m.LSN = LSN(r.uint64())
	case Insert, Update, Delete:
		m.parseRow(&r)
	case Relation, Truncate:
		return m.parseRare(body)
	}
	return r.err
}

func (m *Message) parseRow(r *reader) {
	m.OID = r.uint32()
	m.Old = m.Old.emptied()
	m.New = m.New.emptied()
	for len(r.data) > 0 && r.err == nil {
		version, tuple := r.byte(), &m.Old
		if version == 'N' {
			tuple = &m.New
		}
		tuple.KeyOnly = version == 'K'
		tuple.parse(r)
	}
}

func (t Tuple) emptied() Tuple { return Tuple{Cells: t.Cells[:0], Unchanged: t.Unchanged[:0]} }

func (t *Tuple) parse(r *reader) {
	for i := range int(binary.BigEndian.Uint16(r.take(2))) {
		var cell []byte
		switch r.byte() {
		case pglogrepl.TupleDataTypeNull:
		case pglogrepl.TupleDataTypeToast:
			t.Unchanged = append(t.Unchanged, i)
		case pglogrepl.TupleDataTypeText:
			cell = r.take(int(r.uint32()))
		default:
			r.err = ErrMalformed
		}
		t.Cells = append(t.Cells, cell)
	}
}

func (m *Message) parseRare(body []byte) error {
	parsed, err := pglogrepl.Parse(body)
	switch parsed := parsed.(type) {
	case *pglogrepl.RelationMessage:
		m.Layout = parsed
	case *pglogrepl.TruncateMessage:
		m.Truncated = parsed.RelationIDs
	default:
		return errors.Join(ErrMalformed, err)
	}
	return nil
}

// reader gives zeros once its data has run out.
type reader struct {
	data []byte
	err  error
}

func (r *reader) take(n int) []byte {
	if n > len(r.data) {
		r.data, r.err = nil, ErrMalformed
		return make([]byte, 8)
	}
	taken := r.data[:n:n]
	r.data = r.data[n:]
	return taken
}

func (r *reader) byte() byte     { return r.take(1)[0] }
func (r *reader) uint32() uint32 { return binary.BigEndian.Uint32(r.take(4)) }
func (r *reader) uint64() uint64 { return binary.BigEndian.Uint64(r.take(8)) }
func (r *reader) micros() int64  { return int64(r.uint64()) + epochMicros }
