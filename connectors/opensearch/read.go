package opensearch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	"tap/connectors"
	"tap/connectors/internal/astext"
)

const (
	documentsPerPage, keysPerPage = 500, 5000
	// scrollTime is how long the reader of one page may take.
	scrollTime = "10m"
)

// hit is a document that has been searched for or asked for by id.
type hit struct {
	outcome
	ID      string          `json:"_id"`
	Version int64           `json:"_version"`
	Source  json.RawMessage `json:"_source"`
}

func emitHits(hits []hit, emit func(hit, connectors.Record) error) error {
	for _, found := range hits {
		switch {
		case found.Cause.Type != "":
			found.Status = http.StatusServiceUnavailable
			if found.Cause.Type == "index_not_found_exception" {
				found.Status = http.StatusNotFound
			}
			return connectors.Transient(found.outcome)
		case found.Source == nil:
			continue
		}
		document, err := astext.ParseJSON(found.Source)
		if err != nil {
			return fmt.Errorf("read the document %q: %w", found.ID, err)
		}
		if err := emit(found, document.Object()); err != nil {
			return err
		}
	}
	return nil
}

// get needs no refresh.
func (c *conn) get(ctx context.Context, name string, ids []string, emit func(hit, connectors.Record) error) error {
	for page := range slices.Chunk(ids, documentsPerPage) {
		var answer struct{ Docs []hit }
		if err := c.call(ctx, http.MethodPost, pathOf(name)+"/_mget", object{"ids": page}, &answer); err != nil {
			return err
		}
		if err := emitHits(answer.Docs, emit); err != nil {
			return err
		}
	}
	return nil
}

func (c *conn) refresh(ctx context.Context, name string) error {
	var answer shards
	err := c.call(ctx, http.MethodPost, pathOf(name)+"/_refresh", nil, &answer)
	return cmp.Or(err, answer.check())
}

// page is a part of a search's result.
type page struct {
	shards
	Scroll string `json:"_scroll_id"`
	Hits   struct {
		Total struct{ Value int64 }
		Hits  []hit
	}
}

func (c *conn) search(ctx context.Context, name, parameters string, request object) (first page, err error) {
	if err = c.refresh(ctx, name); err == nil {
		err = c.call(ctx, http.MethodPost, pathOf(name)+"/_search?allow_partial_search_results=false"+parameters, request, &first)
	}
	return first, cmp.Or(err, first.check())
}

func (c *conn) count(ctx context.Context, name string) (int64, error) {
	result, err := c.search(ctx, name, "", object{"size": 0, "track_total_hits": true})
	return result.Hits.Total.Value, err
}

// scroll gives the documents that an index has at the time of the call.
func (c *conn) scroll(ctx context.Context, name string, size int, withSource bool, emit func([]hit) error) error {
	last, err := c.search(ctx, name, "&scroll="+scrollTime, object{"size": size, "_source": withSource, "sort": "_doc"})
	if err != nil {
		return err
	}
	id := last.Scroll
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = c.call(ctx, http.MethodDelete, "/_search/scroll", object{"scroll_id": id}, nil) // it also expires
	}()
	for len(last.Hits.Hits) > 0 {
		if err := emit(last.Hits.Hits); err != nil {
			return err
		}
		id, last = last.Scroll, page{}
		err := c.call(ctx, http.MethodPost, "/_search/scroll", object{"scroll": scrollTime, "scroll_id": id}, &last)
		if err != nil || last.check() != nil {
			return connectors.Transient(cmp.Or(err, last.check())) // a restart forgets the scroll
		}
	}
	return nil
}

func (t *target) StoredKey(key connectors.Key) connectors.Key {
	if len(t.memo.Keying) == 0 {
		return key
	}
	id, err := t.memo.Keying.id(key)
	if err != nil {
		return key
	}
	return t.memo.Keying.key(id)
}

func (t *target) keyOf(found hit) connectors.Key {
	if len(t.memo.Keying) == 0 {
		return nil
	}
	return t.memo.Keying.key(found.ID)
}

func (t *target) Keys(ctx context.Context, emit func([]connectors.Key) error) error {
	ix, err := t.current(ctx, t.spec.Table.Name)
	if err != nil {
		return err
	}
	return t.scroll(ctx, ix.name, keysPerPage, false, func(hits []hit) error {
		keys := make([]connectors.Key, len(hits))
		for i, found := range hits {
			keys[i] = t.keyOf(found)
		}
		return emit(keys)
	})
}

func (t *target) StoredRow(write connectors.Write) (connectors.Record, error) {
	if len(t.memo.Keying) > 0 {
		if _, err := t.memo.Keying.id(write.Key); err != nil {
			return connectors.Record{}, err
		}
	}
	document, err := astext.Row(t.document(write.Row))
	return t.withInstants(document), err
}

// withInstants reads the times that a flow has added, which it compares with others.
func (t *target) withInstants(document connectors.Record) connectors.Record {
	for i, name := range document.Names {
		isTime := name == connectors.ValidFromField || name == connectors.ValidToField || name == connectors.CommittedAtField
		if t.spec.Journal && isTime && document.Values[i].Kind() == connectors.KindText {
			document.Values[i] = astext.ReadKey(connectors.KindInstant, document.Values[i].Text())
		}
	}
	return document
}

func (t *target) Rows(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) error {
	ix, err := t.current(ctx, t.spec.Table.Name)
	if err != nil {
		return err
	}
	emitRow := func(found hit, document connectors.Record) error {
		return emit(t.keyOf(found), t.withInstants(document))
	}
	if keys == nil {
		return t.scroll(ctx, ix.name, documentsPerPage, true, func(hits []hit) error { return emitHits(hits, emitRow) })
	}
	var ids []string
	for _, key := range keys {
		if id, err := t.memo.Keying.id(key); err == nil {
			ids = append(ids, id)
		}
	}
	return t.get(ctx, ix.name, ids, emitRow)
}

func (*conn) PeekOnly() {}

// Describe, Count, Scan and Fetch show a table as searches see it, with each document's _id.

func (c *conn) Describe(ctx context.Context, table string) (connectors.Table, error) {
	found, err := c.find(ctx, table)
	if found.live == nil {
		return connectors.Table{}, cmp.Or(err, errNoIndex(table))
	}
	columns := []connectors.Column{{Name: connectors.IDField, Kind: connectors.KindText}}
	fields := found.live.mapping.Properties
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		columns = append(columns, connectors.Column{Name: name, Kind: connectors.KindAny, Nullable: true, Native: fields[name].kind(), Driver: "opensearch"})
	}
	return connectors.Table{Name: table, Columns: columns, Key: []string{connectors.IDField}, Open: true}, nil
}

func (c *conn) Count(ctx context.Context, table string, _ bool) (int64, error) {
	if err := c.checkName(table); err != nil {
		return 0, err
	}
	return c.count(ctx, c.prefix+table)
}

func withID(found hit, document connectors.Record) connectors.Record {
	return connectors.Record{
		Names:  append([]string{connectors.IDField}, document.Names...),
		Values: append([]connectors.Value{connectors.Text(found.ID)}, document.Values...),
	}
}

func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return nil, c.scroll(ctx, c.prefix+request.Table.Name, min(request.BatchRows, documentsPerPage), true, func(hits []hit) error {
		var rows []connectors.Record
		err := emitHits(hits, func(found hit, document connectors.Record) error {
			rows = append(rows, withID(found, document))
			return nil
		})
		if err != nil {
			return err
		}
		return emit(rows)
	})
}

func (c *conn) Fetch(ctx context.Context, table connectors.Table, keys []connectors.Key) (rows []connectors.Record, err error) {
	ids := make([]string, len(keys))
	for i, key := range keys {
		ids[i] = astext.KeyText(key[0])
	}
	err = c.get(ctx, c.prefix+table.Name, ids, func(found hit, document connectors.Record) error {
		rows = append(rows, withID(found, document))
		return nil
	})
	return rows, err
}
