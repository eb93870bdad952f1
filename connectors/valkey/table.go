package valkey

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	client "github.com/valkey-io/valkey-go"

	"tap/connectors"
	"tap/connectors/internal/astext"
)

// table is a prefix, open for writing or for reading back.
type table struct {
	conn     *conn
	name     string
	spec     connectors.TargetSpec
	spelling spelling
}

// newTable keeps to the memo's kinds where those of the columns are only a sample's.
func newTable(c *conn, spec connectors.TargetSpec) *table {
	t := &table{conn: c, name: spec.Table.Name, spec: spec, spelling: spelling{Version: spellingVersion}}
	last := readSpelling(spec.Memo).Fields
	for i, name := range spec.Table.Key {
		field := keyField{name, connectors.KindAny}
		if spec.Table.Open && i < len(last) && last[i].Name == name {
			field = last[i]
		} else if place := connectors.ColumnIndex(spec.Table.Columns, name); place >= 0 {
			field.Kind = family(spec.Table.Columns[place].Kind)
		}
		t.spelling.Fields = append(t.spelling.Fields, field)
	}
	return t
}

func (t *table) Memo() []byte {
	memo, _ := json.Marshal(t.spelling) // plain fields always encode
	return memo
}

// pending is a write, with its place in the batch and the name of its key.
type pending struct {
	*connectors.Write
	index int
	name  string
}

func (t *table) Write(ctx context.Context, writes []connectors.Write) (rejections []connectors.Rejection, err error) {
	page, size := make([]pending, 0, min(len(writes), pageKeys)), 0
	for i := range writes {
		switch id, err := t.spelling.id(writes[i].Key); {
		case err == nil:
			page, size = append(page, pending{&writes[i], i, t.name + ":" + id}), size+writes[i].Row.Size()
		case !writes[i].Delete: // a key with no id has no row to delete
			rejections = append(rejections, connectors.Rejection{Index: i, Cause: err})
		}
		if len(page) == pageKeys || size >= 2*connectors.MaxBatchBytes || i == len(writes)-1 {
			refused, err := t.writePage(ctx, page)
			if err != nil {
				return nil, err
			}
			rejections, page, size = append(rejections, refused...), page[:0], 0
		}
	}
	return rejections, nil
}

// buffers holds the JSON of a page.
var buffers = sync.Pool{New: func() any { return new([]byte) }}

func (t *table) writePage(ctx context.Context, page []pending) (rejections []connectors.Rejection, err error) {
	buffer := buffers.Get().(*[]byte)
	err = t.conn.change(ctx, t.name, func(link client.DedicatedClient) (commands client.Commands, err error) {
		stored, err := t.readForUpdate(ctx, link, page)
		if err != nil {
			return nil, err
		}
		var pairs, deleted []string
		text := (*buffer)[:0]
		rejections = nil
		for _, w := range page {
			old, found := stored[w.name]
			row, sets := t.outcome(w.Write, old, found)
			switch start := len(text); {
			case found && old.isOtherType && !w.Delete:
				rejections = append(rejections, connectors.Rejection{Index: w.index, Cause: errOtherType(w.name)})
			case sets:
				text = connectors.AppendJSON(text, connectors.Object(row))
				pairs = append(pairs, w.name, client.BinaryString(text[start:]))
			case w.Delete && !t.spec.MarkDeleted && !old.isOtherType:
				deleted = append(deleted, w.name)
			}
		}
		*buffer = text
		if deleted != nil {
			commands = append(commands, link.B().Del().Key(deleted...).Build())
		}
		if pairs != nil {
			commands = append(commands, link.B().Arbitrary("MSET").Args(pairs...).Build())
		}
		return commands, nil
	})
	if err == nil { // otherwise the client may still be sending it
		buffers.Put(buffer)
	}
	return rejections, err
}

func errOtherType(key string) error {
	return connectors.WithRemedy(fmt.Errorf("%q holds a hash, a list or the like, which the flow has not written", key), "delete that key, or write to another table")
}

// readForUpdate reads the rows that a page's writes depend on. In a shared table it watches them too.
func (t *table) readForUpdate(ctx context.Context, link client.DedicatedClient, page []pending) (map[string]entry, error) {
	var names []string
	for _, w := range page {
		isBlind := w.Delete && !t.spec.MarkDeleted || !w.Delete && w.Only == nil && (w.New || t.spec.Replace)
		if t.spec.Shared || !isBlind {
			names = append(names, w.name)
		}
	}
	if t.spec.Shared && names != nil {
		if err := link.Do(ctx, link.B().Watch().Key(names...).Build()).Error(); err != nil {
			return nil, t.conn.explain(err)
		}
	}
	return t.conn.read(ctx, link, names)
}

// outcome is the row that a write leaves, if it sets one.
func (t *table) outcome(w *connectors.Write, old entry, found bool) (row connectors.Record, sets bool) {
	switch {
	case w.Delete && t.spec.MarkDeleted && found:
		row = old.row()
		return row.With(connectors.DeletedAtField, connectors.Instant(time.Now())), !old.isOtherType && row.Get(connectors.DeletedAtField).IsNull()
	case w.Delete:
		return row, false
	case !found || t.spec.Replace && w.Only == nil:
		return w.Row, true
	}
	isSet := func(name string) bool { return slices.Contains(w.Only, name) }
	if w.Only == nil {
		isSet = func(name string) bool { return w.Row.Index(name) >= 0 || slices.Contains(t.spec.Written, name) }
	}
	for i, name := range w.Row.Names {
		if w.Only == nil || isSet(name) {
			row.Names, row.Values = append(row.Names, name), append(row.Values, w.Row.Values[i])
		}
	}
	kept := old.row()
	for i, name := range kept.Names {
		if !isSet(name) {
			row.Names, row.Values = append(row.Names, name), append(row.Values, kept.Values[i])
		}
	}
	return row, true
}

// entry is what a key holds.
type entry struct {
	text        string
	isOtherType bool
}

// row has no fields unless the entry is a JSON object.
func (e entry) row() connectors.Record {
	if v, err := astext.ParseJSON([]byte(e.text)); err == nil && v.Kind() == connectors.KindObject {
		return v.Object()
	}
	return connectors.Record{}
}

// read gives those of the keys that exist. MGET would hide one of another type.
func (c *conn) read(ctx context.Context, link client.CommandClient, names []string) (map[string]entry, error) {
	if len(names) == 0 {
		return nil, nil
	}
	gets := make(client.Commands, len(names))
	for i, name := range names {
		gets[i] = link.B().Get().Key(name).Build()
	}
	entries := make(map[string]entry, len(names))
	for i, result := range link.DoMulti(ctx, gets...) {
		switch text, err := result.ToString(); {
		case client.IsValkeyNil(err):
		case err == nil, strings.HasPrefix(err.Error(), "WRONGTYPE"):
			entries[names[i]] = entry{text, err != nil}
		default:
			return nil, c.explain(err)
		}
	}
	return entries, nil
}

func (t *table) StoredKey(key connectors.Key) connectors.Key {
	if id, err := t.spelling.id(key); err == nil {
		return t.spelling.key(id)
	}
	return key
}

func (t *table) keyAt(name string) connectors.Key { return t.spelling.key(name[len(t.name)+1:]) }

func (t *table) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	return t.conn.scanRows(ctx, t.name, func(names []string) error {
		keys := make([]connectors.Key, len(names))
		for i, name := range names {
			keys[i] = t.keyAt(name)
		}
		return emit(keys)
	})
}

func (t *table) StoredRow(write connectors.Write) (connectors.Record, error) {
	if _, err := t.spelling.id(write.Key); err != nil {
		return connectors.Record{}, err
	}
	return astext.Row(write.Row)
}

func (t *table) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	emitRows := func(names []string) error {
		const pageRows = 250 // rows may be large
		for page := range slices.Chunk(names, pageRows) {
			entries, err := t.conn.read(ctx, t.conn.client, page)
			for i := 0; i < len(page) && err == nil; i++ {
				if e, found := entries[page[i]]; found {
					err = emit(t.keyAt(page[i]), e.row())
				}
			}
			if err != nil {
				return err
			}
		}
		return nil
	}
	if keys == nil {
		return t.conn.scanRows(ctx, t.name, emitRows)
	}
	var names []string
	for _, key := range keys {
		if id, err := t.spelling.id(key); err == nil {
			names = append(names, t.name+":"+id)
		}
	}
	return emitRows(names)
}
