package rest

import (
	"context"
	"fmt"
	"math"

	"tap/connectors"
)

// estimatePages is the most pages that a rough count reads.
const estimatePages = 10

// Scan reads the whole stream. A batch never waits for the next page, so the
// caller has every row that came before a failure.
func (c *conn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	s, err := c.stream(request.Table.Name)
	if err != nil {
		return nil, err
	}
	w := c.startWalk(s, request.Range, longWait)
	return nil, w.each(ctx, math.MaxInt, func(current *page) error { return w.emitPage(ctx, current, request, emit) })
}

// each visits up to limit pages, and returns an error from visit as it is.
func (w *walk) each(ctx context.Context, limit int, visit func(*page) error) error {
	for w.address != nil && w.pages < limit {
		current, err := w.read(ctx)
		if current == nil {
			return w.explain(err)
		}
		if err := visit(current); err != nil {
			return err
		}
		if w.address, err = w.nextAddress(current); err != nil {
			return w.explain(err)
		}
	}
	return nil
}

func (w *walk) emitPage(ctx context.Context, current *page, request connectors.ScanRequest, emit func([]connectors.Record) error) error {
	var batch []connectors.Record
	size := 0
	for row, err := range current.rows() {
		if err != nil {
			return w.explain(err)
		}
		for _, name := range request.Table.Omit {
			row = row.Without(name)
		}
		batch, size = append(batch, row), size+row.Size()
		if len(batch) != request.BatchRows && size < connectors.MaxBatchBytes {
			continue
		}
		if err := emit(batch); err != nil {
			return err
		}
		batch, size = nil, 0
		if ctx.Err() != nil {
			return ctx.Err()
		}
	}
	if batch == nil {
		return nil
	}
	return emit(batch)
}

// Count reads the stream. Unless exact is set, it counts only the first pages.
func (c *conn) Count(ctx context.Context, table string, exact bool) (int64, error) {
	s, err := c.stream(table)
	if err != nil {
		return 0, err
	}
	limit, maxWait := estimatePages, briefWait
	if exact {
		limit, maxWait = math.MaxInt, longWait
	}
	w := c.startWalk(s, nil, maxWait)
	err = w.each(ctx, limit, func(*page) error { return nil })
	return int64(w.records), err
}

func (c *conn) Fetch(_ context.Context, table connectors.Table, _ []connectors.Key) ([]connectors.Record, error) {
	return nil, fmt.Errorf("stream %q can only be read from its start, and not by key", table.Name)
}
