package valkey

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	client "github.com/valkey-io/valkey-go"

	"tap/connectors"
)

// pageKeys bounds the keys of one command, during which the server does nothing else.
const pageKeys = 1_000

var (
	escapeGlob = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`)
	// errEnough ends a scan.
	errEnough = errors.New("enough keys")
)

// scan streams the keys that match, in pages that are not empty. A key may come twice if the database shrinks meanwhile.
func (c *conn) scan(ctx context.Context, pattern string, emit func(keys []string) error) error {
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, err := c.client.Do(ctx, c.client.B().Scan().Cursor(cursor).Match(pattern).Count(pageKeys).Build()).AsScanEntry()
		if err != nil {
			return c.explain(err)
		}
		cursor = page.Cursor
		if len(page.Elements) == 0 {
			continue
		}
		if err := emit(page.Elements); err != nil {
			return err
		}
	}
	return nil
}

// scanRows streams the keys of a table's rows. One with a further colon is some other table's.
func (c *conn) scanRows(ctx context.Context, table string, emit func(keys []string) error) error {
	return c.scan(ctx, escapeGlob.Replace(table)+":*", func(keys []string) error {
		keys = slices.DeleteFunc(keys, func(key string) bool {
			id := key[len(table)+1:]
			return id == markerID || strings.Contains(id, ":")
		})
		if len(keys) == 0 {
			return nil
		}
		return emit(keys)
	})
}

// Tables lists the prefixes that have a marker.
func (c *conn) Tables(ctx context.Context) (tables []string, err error) {
	err = c.scan(ctx, markerOf("*"), func(keys []string) error {
		for _, key := range keys {
			tables = append(tables, strings.TrimSuffix(key, markerOf("")))
		}
		return nil
	})
	slices.Sort(tables)
	return slices.Compact(tables), err
}

func unlessEnough(err error) error {
	if errors.Is(err, errEnough) {
		return nil
	}
	return err
}

func readSpelling(stored []byte) (s spelling) {
	if json.Unmarshal(stored, &s) != nil || s.Version != spellingVersion {
		return spelling{}
	}
	return s
}

func (c *conn) isMarked(ctx context.Context, table string) (bool, error) {
	if c.claimOf(table) != nil {
		return true, nil
	}
	marked, err := c.client.Do(ctx, c.client.B().Exists().Key(markerOf(table)).Build()).AsBool()
	return marked, c.explain(err)
}

func (c *conn) needTable(ctx context.Context, table string) error {
	if marked, err := c.isMarked(ctx, table); marked || err != nil {
		return err
	}
	found, err := c.Inspect(ctx, table)
	if err == nil && !found.Exists {
		return fmt.Errorf("%s: %w", table, connectors.ErrNoTable)
	}
	return err
}

func (c *conn) Inspect(ctx context.Context, table string) (connectors.TableState, error) {
	err := c.scanRows(ctx, table, func([]string) error { return errEnough })
	if err != nil {
		return connectors.TableState{Exists: true}, unlessEnough(err)
	}
	marked, err := c.isMarked(ctx, table)
	return connectors.TableState{Exists: marked, Empty: true}, err
}

func (c *conn) Clear(ctx context.Context, table string) error {
	return c.scanRows(ctx, table, func(keys []string) error { return c.remove(ctx, table, keys...) })
}

// Drop leaves the marker of a table that this connection has claimed.
func (c *conn) Drop(ctx context.Context, table string) error {
	if err := c.Clear(ctx, table); err != nil || c.claimOf(table) != nil {
		return err
	}
	return c.remove(ctx, table, markerOf(table))
}

func (c *conn) remove(ctx context.Context, table string, keys ...string) error {
	return c.change(ctx, table, func(link client.DedicatedClient) (client.Commands, error) {
		return client.Commands{link.B().Del().Key(keys...).Build()}, nil
	})
}

func checkSpec(spec connectors.TargetSpec) error {
	switch {
	case spec.Journal:
		return connectors.WithRemedy(errors.New("a cache cannot keep history or changes, as what it loses of them could not be loaded again"),
			"leave out mode=, or write to a database")
	case len(spec.Table.Key) == 0:
		return connectors.WithRemedy(errors.New("the rows have no key to be stored under"), "name one with pk=[...]")
	default:
		return nil
	}
}

// CheckTarget queues each command that a flow uses in a transaction, which it then
// discards. The server refuses them there just as it would otherwise.
func (c *conn) CheckTarget(ctx context.Context, spec connectors.TargetSpec) connectors.Findings {
	findings := connectors.Problem(checkSpec(spec))
	link, release := c.client.Dedicate()
	defer release()
	b, marker, row := link.B(), markerOf(spec.Table.Name), spec.Table.Name+":0"
	findings.Refuse(c.explain(firstError(link.DoMulti(ctx,
		b.Watch().Key(marker).Build(), b.Scan().Cursor(0).Count(1).Build(), b.Exists().Key(marker).Build(),
		b.Hget().Key(marker).Field(spellingField).Build(), b.Unwatch().Build(), b.Multi().Build()))))
	if findings.Err() != nil {
		_ = link.Do(ctx, b.Discard().Build()) // there may be no transaction
		return findings
	}
	findings.Refuse(c.explain(firstError(link.DoMulti(ctx,
		c.mark(spec.Table.Name, spellingField, ""), b.Mset().KeyValue().KeyValue(row, "").Build(),
		b.Get().Key(row).Build(), b.Del().Key(row).Build(), b.Discard().Build()))))
	return findings
}

func (c *conn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	err := checkSpec(spec)
	if err == nil && spec.Resume {
		err = c.needTable(ctx, spec.Table.Name)
	}
	if err != nil {
		return nil, err
	}
	t := newTable(c, spec)
	spelled := string(t.Memo())
	if held := c.claimOf(t.name); held != nil {
		held.spelling.Store(spelled)
	}
	return t, c.change(ctx, t.name, func(client.DedicatedClient) (client.Commands, error) {
		return client.Commands{c.mark(t.name, spellingField, spelled)}, nil
	})
}

func (c *conn) OpenReadBack(ctx context.Context, spec connectors.TargetSpec) (connectors.ReadBack, error) {
	return newTable(c, spec), c.needTable(ctx, spec.Table.Name)
}
