package pipe

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"tap/connectors"
	"tap/runtime/ingest"
	"tap/runtime/plan"
)

// fullTableBookmark has a place only while a read is unfinished. Without one it
// says null, which also replaces a place where states are merged.
type fullTableBookmark struct {
	Place *fullTablePlace `json:"full_table"`
}

type fullTablePlace struct {
	Version int `json:"version"`
	// Shape stands for the columns, key and selection that Cursor was reached with.
	Shape  string            `json:"shape"`
	Cursor connectors.Cursor `json:"cursor"`
}

func (s *stream) planFullTable() (job, connectors.Findings) {
	var given fullTableBookmark
	var after connectors.Cursor
	err, shape := s.readBookmark(&given), s.shape()
	if err == nil && given.Place != nil {
		err = checkVersion(given.Place.Version)
		if given.Place.Shape == shape {
			after = given.Place.Cursor
		}
	}
	return func(ctx context.Context) error {
		if err := s.writeSchema(); err != nil {
			return err
		}
		return s.scan(ctx, after, func(next connectors.Cursor) error {
			if next == nil {
				return s.setBookmark(fullTableBookmark{})
			}
			return s.setBookmark(fullTableBookmark{&fullTablePlace{bookmarkVersion, shape, next}})
		})
	}, connectors.Problem(err)
}

func (s *stream) shape() string {
	columns := s.Table.Columns
	if s.Table.Open {
		columns = nil // a sample, which differs from run to run
	}
	described, _ := json.Marshal(connectors.Table{Name: s.Table.Name, Columns: columns, Key: s.Table.Key}) // plain data always encodes
	sum := sha256.Sum256(fmt.Appendf(described, "%q", s.Unselected))
	return fmt.Sprintf("%x", sum[:8])
}

// scan writes the rows after a cursor, and reports each later one, which is nil at the end.
func (s *stream) scan(ctx context.Context, after connectors.Cursor, reached func(connectors.Cursor) error) error {
	pass := &ingest.Pass{Range: ingest.Range{After: after}}
	return s.read(ctx, plan.ByRereading, pass, nil, func() error { return reached(pass.After) })
}
