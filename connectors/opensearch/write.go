package opensearch

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"time"

	"tap/connectors"
)

const (
	requestBytes = 5 << 20
	// The pause doubles after each round in which nothing was taken. Past maxPause, a busy server is left to the engine's own retries.
	firstPause, maxPause = 50 * time.Millisecond, 15 * time.Second
)

var currentVersion = regexp.MustCompile(`current version \[(\d+)\] is higher or equal to the one provided \[\d+\]$`)

// item is a write that has yet to take effect.
type item struct {
	*connectors.Write
	index int
	id    string
	// version is the highest that the document is known to have had, and stored is nil unless it has been read.
	version int64
	stored  *connectors.Record
}

// batch is one call of Write.
type batch struct {
	*target
	limit      int
	rejections []connectors.Rejection
	// again has the items for the next round, and obstacle is why the last of them failed.
	again    []*item
	obstacle error
}

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	b := &batch{target: t, limit: requestBytes}
	items := make([]item, len(writes))
	for i := range writes {
		it := &items[i]
		it.Write, it.index = &writes[i], i
		var err error
		if len(t.memo.Keying) > 0 {
			it.id, err = t.memo.Keying.id(it.Key)
		}
		switch {
		case it.Delete && (err != nil || it.id == ""): // no document has this key
		case err != nil:
			b.reject(it, err)
		default:
			b.again = append(b.again, it)
		}
	}
	if err := t.mapValues(ctx, writes); err != nil {
		return nil, err
	}
	for pause := firstPause; ; {
		tried := len(b.again)
		if err := b.round(ctx); err != nil || b.again == nil {
			return b.rejections, t.explainMissing(ctx, err)
		}
		if len(b.again) == tried {
			pause *= 2
		}
		if pause > maxPause {
			return nil, connectors.Transient(b.obstacle)
		}
		if err := b.backOff(ctx, pause); err != nil {
			return nil, err
		}
	}
}

func (b *batch) backOff(ctx context.Context, pause time.Duration) error {
	defer connectors.ReportWait(ctx, "the server has put off writes: "+b.obstacle.Error())()
	select {
	case <-time.After(pause/2 + rand.N(pause/2+1)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (b *batch) reject(it *item, cause error) {
	b.rejections = append(b.rejections, connectors.Rejection{Index: it.index, Cause: cause})
}

// round tries each remaining item once.
func (b *batch) round(ctx context.Context) error {
	items := b.again
	b.again = nil
	if err := b.readStored(ctx, items); err != nil {
		return err
	}
	version, err := b.nextVersion()
	if err != nil {
		return err
	}
	// The version after the one that was read is taken only if no other writer has come between.
	if b.spec.Shared {
		version = 0
	}
	return b.sendAll(ctx, items, version)
}

func (b *batch) sendAll(ctx context.Context, items []*item, version int64) error {
	for len(items) > 0 {
		body, n := b.nextRequest(items, version)
		outcomes, err := b.bulk(ctx, b.alias, body, n, slices.ContainsFunc(items[:n], b.isIndexed))
		switch status := statusOf(err); {
		case status == http.StatusRequestEntityTooLarge && n > 1:
			b.limit = max(1, min(b.limit, len(body))/2)
			continue
		case status == http.StatusRequestEntityTooLarge:
			b.limit = requestBytes
			b.reject(items[0], connectors.WithRemedy(fmt.Errorf("the document takes %d bytes: %w", len(body), err), "raise the server's http.max_content_length, or leave out a field"))
		case status == http.StatusTooManyRequests:
			b.again, b.obstacle, b.limit = append(b.again, items...), err, max(b.limit/2, min(b.limit, requestBytes/32))
			return nil
		case err != nil:
			return err
		}
		for i := range min(n, len(outcomes)) {
			if err := b.settle(items[i], outcomes[i]); err != nil {
				return err
			}
		}
		items = items[n:]
	}
	return nil
}

// nextRequest takes the first n items. It passes the limit only if the first does by itself.
func (b *batch) nextRequest(items []*item, version int64) (body []byte, n int) {
	for n, it := range items {
		size := len(body)
		body = b.appendItem(body, it, max(version, it.version+1))
		if n == 0 {
			body = slices.Grow(body, min(b.limit, len(body)*len(items)*5/4))
		} else if len(body) > b.limit {
			return body[:size], n
		}
	}
	return body, len(items)
}

// noWrite is an item that always fails. A request of nothing but deletes would create a missing
// alias as an index, whatever require_alias says, so such a request ends with this one.
const noWrite = `{"index":{"_id":"tap","if_seq_no":0,"if_primary_term":9223372036854775807}}` + "\n{}\n"

// bulk gives the outcome of each of a request's items, and then that of any noWrite.
func (c *conn) bulk(ctx context.Context, alias string, body []byte, items int, hasDocuments bool) ([]outcome, error) {
	if !hasDocuments {
		body, items = append(body, noWrite...), items+1
	}
	var answer struct {
		Items []struct{ Index, Delete outcome }
	}
	err := c.call(ctx, http.MethodPost, pathOf(alias)+"/_bulk?require_alias=true&filter_path=items.*.status,items.*.error", body, &answer)
	if err != nil {
		return nil, err
	}
	if len(answer.Items) != items {
		return nil, connectors.Transient(fmt.Errorf("the server has answered for %d of %d writes", len(answer.Items), items))
	}
	outcomes := make([]outcome, items)
	for i, result := range answer.Items {
		outcomes[i] = cmp.Or(result.Index, result.Delete)
	}
	return outcomes, nil
}

// settle returns an error that is not the item's own.
func (b *batch) settle(it *item, result outcome) error {
	switch {
	case result.Cause.Type == "" && (result.Status/100 == 2 || it.Delete && result.Status == http.StatusNotFound):
	case result.Status == http.StatusConflict:
		// Somebody else has written the document. It was no later epoch, since that would have removed the alias.
		if match := currentVersion.FindStringSubmatch(result.Cause.Reason); match != nil {
			it.version, _ = strconv.ParseInt(match[1], 10, 64)
		}
		b.again, b.obstacle = append(b.again, it), result
	case result.Status == http.StatusTooManyRequests && !result.isBlocked():
		b.again, b.obstacle = append(b.again, it), result
	case result.Status == http.StatusBadRequest && !result.isClosed():
		b.reject(it, connectors.WithRemedy(result, "%s", b.mappingRemedy))
	default:
		return result.explain()
	}
	return nil
}

func (b *batch) needsStored(it *item) bool {
	return it.id != "" && (b.spec.Shared || it.Only != nil || it.Delete && b.spec.MarkDeleted)
}

// readStored reads the documents that keep some of their fields. The server's own update takes no external version.
func (b *batch) readStored(ctx context.Context, items []*item) error {
	var ids []string
	byID := map[string]*item{}
	for _, it := range items {
		if b.needsStored(it) {
			it.stored, byID[it.id], ids = nil, it, append(ids, it.id)
		}
	}
	return b.get(ctx, b.alias, ids, func(found hit, document connectors.Record) error {
		it := byID[found.ID]
		it.stored, it.version = &document, found.Version
		return nil
	})
}

// isIndexed reports whether an item sends a document. The others delete one.
func (b *batch) isIndexed(it *item) bool { return !it.Delete || b.spec.MarkDeleted && it.stored != nil }

func (b *batch) appendItem(body []byte, it *item, version int64) []byte {
	deletes := !b.isIndexed(it)
	if deletes {
		body = append(body, `{"delete":{`...)
	} else {
		body = append(body, `{"index":{`...)
	}
	if it.id != "" {
		body = connectors.AppendJSON(append(body, `"_id":`...), connectors.Text(it.id))
		body = strconv.AppendInt(append(body, `,"version_type":"external","version":`...), version, 10)
	}
	body = append(body, "}}\n"...)
	if deletes {
		return body
	}
	return append(connectors.AppendJSON(body, connectors.Object(b.merge(it))), '\n')
}

// merge gives the document that a write leaves.
func (b *batch) merge(it *item) connectors.Record {
	row := b.document(it.Row)
	if it.stored == nil {
		return row
	}
	document, changed := *it.stored, it.Only
	switch {
	case it.Delete && document.Get(connectors.DeletedAtField).IsNull():
		return document.With(connectors.DeletedAtField, connectors.Instant(time.Now()))
	case it.Delete:
		return document
	case changed == nil:
		changed = slices.Concat(it.Row.Names, b.spec.Written)
	}
	if b.spec.MarkDeleted {
		changed = append(slices.Clip(changed), connectors.DeletedAtField)
	}
	for _, name := range changed {
		name = storedName(name, b.spec.Table.Key)
		if i := row.Index(name); i >= 0 {
			document = document.With(name, row.Values[i])
		} else {
			document = document.Without(name)
		}
	}
	return document
}
