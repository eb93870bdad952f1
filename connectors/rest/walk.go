package rest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/url"
	"time"

	"tap/connectors"
)

// maxEmptyPages ends an API that hands out new cursors for ever.
const maxEmptyPages = 10000

// walk is one pass over a stream's pages.
type walk struct {
	*conn
	stream *stream
	// maxWait is the longest that a request waits on Retry-After.
	maxWait time.Duration
	// address is that of the page being read, and nil after the last.
	address                    *url.URL
	pages, records, emptyPages int
	addresses, contents        history
	// linkedByHeader means that a Link header has led to a page.
	linkedByHeader bool
}

func (c *conn) startWalk(s *stream, keyRange *connectors.KeyRange, maxWait time.Duration) *walk {
	return &walk{conn: c, stream: s, maxWait: maxWait, address: c.firstAddress(s, keyRange)}
}

func (c *conn) firstAddress(s *stream, keyRange *connectors.KeyRange) *url.URL {
	query := url.Values{}
	maps.Copy(query, c.client.credentials.params)
	maps.Copy(query, s.params)
	s.pagination.begin(query)
	// A flow may choose another replication key than the one that start_param filters by.
	if own := s.table.ReplicationKey; s.startParam != "" && keyRange != nil && !keyRange.From.IsNull() && (own == "" || own == keyRange.Field) {
		query.Set(s.startParam, bookmarkText(keyRange.From))
	}
	address := c.client.base.JoinPath(s.path)
	address.RawQuery = query.Encode()
	return address
}

func bookmarkText(from connectors.Value) string {
	if from.Kind() == connectors.KindDateTime {
		return from.Time().Format(time.RFC3339Nano)
	}
	return from.String()
}

// read fetches the page at the walk's address. It gives nil past the last page.
func (w *walk) read(ctx context.Context) (*page, error) {
	w.pages++
	if earlier := w.addresses.note(w.pages, []byte(w.address.String())); earlier > 0 {
		return nil, repeating("its "+cmp.Or(w.stream.pagination.kind, byLink)+" repeats that of page %d", earlier)
	}
	current, err := w.client.get(ctx, w.stream, w.address, w.maxWait)
	if status := statusOf(err); status != 0 && status == w.stream.pagination.endStatus && w.pages > 1 && !connectors.IsTransient(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if current.malformed != nil {
		return nil, current.malformed
	}
	if current.count == 0 {
		w.emptyPages++
		if w.emptyPages > maxEmptyPages {
			return nil, repeating("more than %d pages in a row are empty", maxEmptyPages)
		}
		return current, nil
	}
	if earlier := w.contents.note(w.pages, current.records.text()); earlier > 0 {
		return nil, repeating("its records repeat those of page %d", earlier)
	}
	w.emptyPages, w.records = 0, w.records+current.count
	return current, nil
}

func repeating(format string, number int) error {
	return connectors.WithRemedy(fmt.Errorf(format+", so the stream would never end", number),
		"check that pagination's param is the one that the API reads, or set has_more")
}

// explain puts the stream and the page before an error.
func (w *walk) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("stream %q, page %d: %w", w.stream.name, w.pages, err)
}

// warnOnce logs a message on the first pass that meets it, and not on every poll.
func (w *walk) warnOnce(message string) {
	if _, repeated := w.warned.LoadOrStore([2]string{w.stream.name, message}, true); !repeated {
		w.client.log.Warn(message, "stream", w.stream.name)
	}
}
