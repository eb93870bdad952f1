package connectors

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"
)

// WriterChecker is a source that can see transactions which have written and not ended, and which no log or read shows yet.
type WriterChecker interface {
	// CheckWriters refuses if one may have written any of the tables, and warns if it may not look.
	CheckWriters(ctx context.Context, tables []string) Findings
}

// A table that has been cut over belongs to its application, and no flow writes it. The mark
// is an entry of [LeaseTable], so that it holds for every home and cluster. Its Epoch is the
// version of this format, and its Sequence the time in Unix seconds.
const cutoverVersion = 1

func cutoverEntry(sink Sink, table string) string {
	if folder, mayFold := sink.(CaseFolder); mayFold && folder.FoldsCase() {
		table = strings.ToLower(table)
	}
	sum := sha256.Sum256([]byte(table))
	return fmt.Sprintf("cutover%x", sum[:12])
}

// CutoverTime is zero for a table that has not been cut over.
func CutoverTime(ctx context.Context, sink Sink, table string) (time.Time, error) {
	leaser, leases := sink.(Leaser)
	if !leases {
		return time.Time{}, nil
	}
	mark, err := leaser.Lease(ctx, cutoverEntry(sink, table))
	switch {
	case errors.Is(err, ErrNoLeases):
		return time.Time{}, nil
	case err != nil || mark == Lease{}:
		return time.Time{}, err
	}
	return time.Unix(mark.Sequence, 0).UTC(), nil
}

// SetCutoverTime marks a table, or with the zero time takes the mark away. The connection must write no rows afterwards.
func SetCutoverTime(ctx context.Context, leaser Leaser, table string, at time.Time) error {
	entry := cutoverEntry(leaser, table)
	old, err := leaser.Lease(ctx, entry)
	var next Lease
	if !at.IsZero() {
		next = Lease{Epoch: cutoverVersion, Sequence: at.Unix(), Nonce: "cutover"}
	}
	if err != nil || old == next {
		return err
	}
	return leaser.SwapLease(ctx, entry, old, next)
}
