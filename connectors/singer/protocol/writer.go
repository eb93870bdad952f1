package protocol

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"time"

	"tap/connectors"
)

// Writer writes messages through a buffer. It is for one goroutine at a time.
type Writer struct {
	out     *bufio.Writer
	streams map[string]*writtenStream
}

type writtenStream struct {
	shape          *shape
	key, bookmarks []string
}

// NewWriter makes a Writer.
func NewWriter(w io.Writer) *Writer {
	return &Writer{out: bufio.NewWriterSize(w, 64<<10), streams: map[string]*writtenStream{}}
}

// DeletedAtColumn is for the columns of a stream that may have deletes.
func DeletedAtColumn() connectors.Column {
	return connectors.Column{Name: DeletedAtField, Kind: connectors.KindInstant, Scale: microseconds, Nullable: true}
}

// Schema declares a stream's columns and key, or declares them anew.
func (w *Writer) Schema(stream string, table connectors.Table, bookmarkProperties ...string) error {
	w.streams[stream] = &writtenStream{shapeOfTable(table), table.Key, bookmarkProperties}
	return w.writeSchema(stream)
}

func (w *Writer) writeSchema(stream string) error {
	s := w.streams[stream]
	return w.write(newMessage(TypeSchema).text("stream", stream).add("schema", s.shape.tableSchema()).
		add("key_properties", textArray(s.key)).add("bookmark_properties", textArray(s.bookmarks)))
}

// Record writes a row. If the stream's schema lacks one of its fields or does
// not allow a value, as happens where columns are a sample, a wider SCHEMA goes first.
func (w *Writer) Record(stream string, row connectors.Record) error {
	s := w.streams[stream]
	if s == nil {
		return fmt.Errorf("stream %q has no schema yet", stream)
	}
	if s.shape.admitRow(row) {
		if err := w.writeSchema(stream); err != nil {
			return err
		}
	}
	record, _ := withZones(connectors.Object(row))
	return w.write(newMessage(TypeRecord).text("stream", stream).add("record", record))
}

// Delete writes a row, which needs only its key, with [DeletedAtField].
func (w *Writer) Delete(stream string, row connectors.Record, at time.Time) error {
	return w.Record(stream, row.With(DeletedAtField, connectors.Instant(at)))
}

// State writes a STATE, and flushes.
func (w *Writer) State(state json.RawMessage) error {
	value, err := parseExact(state)
	if err != nil {
		return fmt.Errorf("write the state: %w", err)
	}
	if err := w.write(newMessage(TypeState).add("value", value)); err != nil {
		return err
	}
	return w.Flush()
}

// Flush empties the buffer.
func (w *Writer) Flush() error { return w.out.Flush() }

func newMessage(messageType MessageType) *object {
	return new(object).text("type", string(messageType))
}

func (w *Writer) write(message *object) error {
	_, err := w.out.Write(append(connectors.AppendJSON(w.out.AvailableBuffer(), message.value()), '\n'))
	return err
}
