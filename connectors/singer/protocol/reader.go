package protocol

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"

	"tap/connectors"
)

// MessageType is a message's "type".
type MessageType string

// The types of message that a [Reader] returns.
const (
	TypeSchema          MessageType = "SCHEMA"
	TypeRecord          MessageType = "RECORD"
	TypeState           MessageType = "STATE"
	TypeActivateVersion MessageType = "ACTIVATE_VERSION"
)

// Message is one line of a tap's output.
type Message struct {
	Type MessageType
	Line int
	// Stream is empty for a STATE.
	Stream string
	// Table is the stream's latest schema, for a SCHEMA or a RECORD. It is Open if
	// the schema lists no fields or says that there are more.
	Table connectors.Table
	// Record has the fields that were sent, also those that the schema lacks.
	// Neither it nor Table has [DeletedAtField], which becomes Deleted.
	Record  connectors.Record
	Deleted bool
	// Version is the table version of an ACTIVATE_VERSION or a RECORD, or empty.
	Version string
	// State is the value of a STATE, on one line.
	State json.RawMessage
}

// Reader reads a tap's messages.
type Reader struct {
	// Wanted, unless nil, chooses the streams whose messages are returned.
	Wanted func(stream string) bool
	// Dropped, unless nil, is told of each RECORD of another stream.
	Dropped func(stream string)

	in      *bufio.Reader
	name    string
	log     *slog.Logger
	line    int
	streams map[string]*readStream
	skipped map[MessageType]bool
	decoder decoder
}

type readStream struct {
	shape *shape
	table connectors.Table
	// names are the last record's, for the next to share.
	names []string
}

// NewReader makes a Reader whose errors start with name and the line.
func NewReader(r io.Reader, name string, log *slog.Logger) *Reader {
	return &Reader{in: bufio.NewReaderSize(r, 64<<10), name: name, log: log, streams: map[string]*readStream{}, skipped: map[MessageType]bool{}}
}

// Assume reads a stream's records by the schema of one of [Catalog.Tables], until it sends its own.
func (r *Reader) Assume(stream string, catalog *Catalog, table string) {
	if s := catalog.find(table); s != nil {
		r.streams[stream] = &readStream{shape: s.shape, table: s.shape.table(stream, s.key(s.IsView || s.root.IsView))}
	}
}

// Next returns the next message, or io.EOF. It skips blank lines, and unknown
// types of message, each of which it logs once.
func (r *Reader) Next() (Message, error) {
	for {
		r.line++
		line, err := r.readLine()
		if errors.Is(err, io.EOF) {
			return Message{}, io.EOF
		}
		m := Message{Line: r.line}
		line = bytes.TrimSpace(line)
		if len(line) > 0 {
			err = r.parse(line, &m)
		}
		if err != nil {
			return Message{}, r.ErrorAt(m, err)
		} else if m.Type != "" {
			return m, nil
		}
	}
}

// ErrorAt puts a message's line and stream before an error.
func (r *Reader) ErrorAt(m Message, err error) error {
	if m.Stream != "" {
		err = fmt.Errorf("stream %q: %w", m.Stream, err)
	}
	return fmt.Errorf("%s, line %d: %w", r.name, m.Line, err)
}

// readLine does without bufio.Scanner, which searches a long line again after each read.
func (r *Reader) readLine() ([]byte, error) {
	var parts [][]byte
	for size := 0; ; {
		part, err := r.in.ReadSlice('\n')
		size += len(part)
		if size > MaxBytes {
			return nil, fmt.Errorf("the line is longer than %d MB", MaxBytes>>20)
		}
		switch {
		case errors.Is(err, bufio.ErrBufferFull):
			parts = append(parts, bytes.Clone(part))
		case err != nil && (size == 0 || !errors.Is(err, io.EOF)):
			return nil, err
		case parts == nil:
			return part, nil
		default:
			return bytes.Join(append(parts, part), nil), nil
		}
	}
}

// parse leaves the type empty for a message to skip.
func (r *Reader) parse(line []byte, m *Message) error {
	fields, err := parseWithin(line, connectors.MaxRowValues)
	if err != nil {
		return explainNonFinite(line, err)
	}
	if member(fields, "type").Kind() != connectors.KindText {
		return errors.New(`not a Singer message: it must be an object with a "type"`)
	}
	switch messageType := MessageType(strings.ToUpper(member(fields, "type").Text())); messageType {
	case TypeState:
		if fields.Object().Index("value") < 0 {
			return errors.New(`a STATE needs a "value"`)
		}
		m.Type, m.State = TypeState, connectors.AppendJSON(nil, member(fields, "value"))
	case TypeSchema, TypeRecord, TypeActivateVersion, "BATCH":
		stream := member(fields, "stream")
		if stream.Kind() != connectors.KindText || stream.Text() == "" {
			return fmt.Errorf(`a message of type %s needs the name of its "stream"`, messageType)
		}
		if r.Wanted == nil || r.Wanted(stream.Text()) {
			m.Type, m.Stream = messageType, stream.Text()
			return r.parseForStream(fields.Object(), m)
		}
		if messageType == TypeRecord && r.Dropped != nil {
			r.Dropped(stream.Text())
		}
	default:
		const mostLogged = 100
		if !r.skipped[messageType] && len(r.skipped) < mostLogged {
			r.skipped[messageType] = true
			r.log.Warn("skipping messages of an unknown type", "type", fmt.Sprintf("%.60s", messageType), "from", r.name, "line", r.line)
		}
	}
	return nil
}

func (r *Reader) parseForStream(fields connectors.Record, m *Message) error {
	if version := fields.Get("version"); !version.IsNull() {
		m.Version = version.String()
	}
	switch m.Type {
	case TypeSchema:
		return r.parseSchema(fields, m)
	case TypeRecord:
		return r.parseRecord(fields.Get("record"), m)
	case TypeActivateVersion:
		if m.Version == "" {
			return errors.New(`an ACTIVATE_VERSION needs a "version"`)
		}
		return nil
	default:
		return connectors.WithRemedy(errors.New("a BATCH message keeps its rows in files, which are not read"),
			"turn batching off: remove batch_config from the tap's config")
	}
}

func (r *Reader) parseSchema(fields connectors.Record, m *Message) error {
	s, err := parseSchema(fields.Get("schema"))
	if err != nil {
		return err
	}
	var key names
	if err := unmarshal(`"key_properties"`, connectors.AppendJSON(nil, fields.Get("key_properties")), &key); err != nil {
		return err
	}
	if len(key) == 0 {
		key = nil
	}
	m.Table = s.table(m.Stream, key)
	r.streams[m.Stream] = &readStream{shape: s, table: m.Table}
	return nil
}

func (r *Reader) parseRecord(record connectors.Value, m *Message) error {
	stream := r.streams[m.Stream]
	if stream == nil {
		return errors.New("a RECORD came before the stream's SCHEMA")
	} else if record.Kind() != connectors.KindObject {
		return connectors.Quoting(fmt.Errorf(`"record" is %s, and must be an object`, excerpt(record)), excerpt(record))
	}
	deletedAt := record.Object().Get(DeletedAtField)
	m.Deleted = !deletedAt.IsNull() && !deletedAt.Equal(connectors.Text("")) && !deletedAt.Equal(connectors.Bool(false))
	m.Table, m.Record = stream.table, record.Object().Without(DeletedAtField)
	if slices.Equal(m.Record.Names, stream.names) {
		m.Record.Names = stream.names
	}
	stream.names = m.Record.Names
	warned := r.decoder.hasCutTime
	err := r.decoder.decodeFields(stream.shape, m.Record, 1)
	if !warned && r.decoder.hasCutTime {
		r.log.Warn("date-times lose their digits past microseconds", "stream", m.Stream, "from", r.name, "line", r.line)
	}
	return err
}
