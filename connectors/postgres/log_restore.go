package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/await"
)

// A dump made with --clean drops the publication, then the keys, and then the
// tables. It makes the tables again and fills them, and only then adds the keys
// and the publication.

// dismantlingTime is how long a lost key or publication may be a restore's first step.
const dismantlingTime = 2 * time.Second

var errPublicationDropped = errors.New("has been dropped")

// inspectSettled is inspect, with time for a restore that has begun to show itself.
// took is the time of one look.
func (l *changeLog) inspectSettled(ctx context.Context) (found map[string]definition, published publication, took time.Duration, err error) {
	deadline := time.Now().Add(dismantlingTime)
	waited := await.Every(ctx, dismantlingTime/20, func() (bool, error) {
		started := time.Now()
		found, published, err = l.inspect(ctx, l.tables)
		took = time.Since(started)
		lostKey := slices.ContainsFunc(l.tables, func(table *followedTable) bool {
			now, exists := found[table.Table.Name]
			return exists && !table.dropped && table.note.oid() == now.OID && len(now.Key) == 0
		})
		return !lostKey && !errors.Is(err, errPublicationDropped) || time.Now().After(deadline), nil
	})
	if waited != nil {
		return nil, published, took, waited
	}
	return found, published, took, err
}

// wholeTables leaves out a table that has taken the place of a followed one and has no key yet.
func wholeTables(followed []*followedTable, defined []definition) map[string]definition {
	found := map[string]definition{}
	for _, table := range defined {
		found[table.Name] = table
	}
	for _, table := range followed {
		if now := found[table.Table.Name]; now.OID != table.note.oid() && len(now.Key) == 0 {
			delete(found, table.Table.Name)
		}
	}
	return found
}

func isAnyGone(followed []*followedTable, found map[string]definition) bool {
	return slices.ContainsFunc(followed, func(table *followedTable) bool { return found[table.Table.Name].OID != table.note.oid() })
}

// errUnpublished leaves it to a restore to make the publication again, as its own statement would fail otherwise.
func errUnpublished(name string, restoring bool) error {
	if !restoring {
		return connectors.WithRemedy(fmt.Errorf("the publication %s %w", name, errPublicationDropped), resetRemedy)
	}
	cause := fmt.Errorf("the publication %s has been dropped with its tables, and the flow waits for a restore to make them again", name)
	return connectors.Transient(connectors.WithRemedy(cause, "if none is under way, stop the flow and "+resetRemedy))
}

// wasRestored reports whether the publication has been made again together with
// tables, and none of them has been read since.
func (l *changeLog) wasRestored(ctx context.Context) (bool, error) {
	published, err := l.conn.readPublication(ctx, l.at.Publication)
	if err != nil || published.OID != 0 && published.OID <= l.at.Entry {
		return false, err
	}
	found, published, _, err := l.inspectSettled(ctx)
	if err != nil {
		return false, err
	}
	replaced := false
	for _, table := range l.tables {
		now, exists := found[table.Table.Name]
		if exists && !l.hasLapsed(table, now, published) {
			return false, nil
		}
		replaced = replaced || exists && now.OID != table.note.oid()
	}
	return replaced, nil
}

// skipRestore moves the position past a time with no publication, which the
// server cannot decode. Every table has lapsed, and so will be read again.
func (l *changeLog) skipRestore(ctx context.Context) error {
	if system, _, err := l.conn.history(ctx); err != nil || system != l.at.System {
		return err // opening the stream refuses another server
	}
	restored, err := l.wasRestored(ctx)
	if err != nil || !restored {
		return err
	}
	end, err := l.conn.head(ctx)
	if err == nil {
		l.at.LSN, l.at.Last = end, transaction{}
	}
	return err
}

// explainStream makes the server's error for such a time one to retry.
func (l *changeLog) explainStream(ctx context.Context, cause error) error {
	if errorCode(cause) != codeNoObject {
		return l.conn.explainReplication(cause)
	}
	restored, err := l.wasRestored(ctx)
	switch {
	case err != nil:
		return err
	case restored:
		return connectors.Transient(cause)
	default:
		return l.conn.explainReplication(cause)
	}
}
