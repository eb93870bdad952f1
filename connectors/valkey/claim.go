package valkey

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"

	client "github.com/valkey-io/valkey-go"

	"tap/connectors"
)

// The fields of a marker. A flow's has "FILL SESSION": the first is new each time
// that the table has to be filled again, and the second with each claim.
const (
	spellingField = "table"
	flowField     = "flow:"
)

func markerOf(table string) string { return table + ":" + markerID }

// history is what a server has been through, as far as that can cost it keys.
type history struct {
	// Run changes with a restart, and when the server has taken another's data.
	Run     string `json:"run"`
	Flushes string `json:"flushes"`
	Evicted int64  `json:"evicted"`
}

func (c *conn) history(ctx context.Context) (history, error) {
	info, err := c.info(ctx, "all")
	h := history{Run: info["run_id"] + " " + info["master_replid"]}
	h.Evicted, _ = strconv.ParseInt(info["evicted_keys"], 10, 64)
	for _, command := range []string{"flushall", "flushdb", "swapdb"} {
		calls, _, _ := strings.Cut(info["cmdstat_"+command], ",")
		h.Flushes += calls + ";"
	}
	if !strings.HasPrefix(info["maxmemory_policy"], "allkeys-") {
		h.Evicted = 0
	}
	return h, err
}

// onlyEvictedSince reports whether eviction is what has removed a marker, and not a flush.
func (h history) onlyEvictedSince(then history) bool {
	return h.Run == then.Run && h.Flushes == then.Flushes && h.Evicted > then.Evicted
}

// note is a [connectors.Claim.Note].
type note struct {
	Version int     `json:"version"`
	Fill    string  `json:"fill"`
	Server  history `json:"server"`
}

// claim is a connection's hold on a table.
type claim struct {
	note
	field, value string
	// spelling is the marker's, to put back after an eviction.
	spelling atomic.Value
}

var (
	errFlushed   = lostError("the cache has been flushed")
	errRestarted = lostError("the server has restarted or been replaced")
)

type lostError string

func (e lostError) Error() string { return string(e) }
func (lostError) Unwrap() error   { return connectors.ErrLeaseLost }

func (c *conn) Claim(ctx context.Context, flow, table string, last []byte) (connectors.Claim, error) {
	var before note
	if json.Unmarshal(last, &before) != nil || before.Version != 1 {
		before = note{} // the table is then filled again
	}
	var result connectors.Claim
	held := &claim{field: flowField + flow}
	err := c.transact(ctx, markerOf(table), held.field, func(_ client.DedicatedClient, found string) (client.Commands, error) {
		now, err := c.history(ctx)
		fill, _, _ := strings.Cut(found, " ")
		result.Emptied = found == "" && !now.onlyEvictedSince(before.Server)
		result.RolledBack = found != "" && (now.Run != before.Server.Run || fill != before.Fill)
		held.note = note{Version: 1, Fill: before.Fill, Server: now}
		if result.Emptied || result.RolledBack {
			held.Fill = rand.Text()
		}
		held.value = held.Fill + " " + rand.Text()
		return client.Commands{c.mark(table, held.field, held.value)}, err
	})
	if err != nil {
		return result, err
	}
	c.claims.Store(table, held)
	result.Note, err = json.Marshal(held.note)
	return result, err
}

func (c *conn) mark(table, field, value string) client.Completed {
	return c.client.B().Hset().Key(markerOf(table)).FieldValue().FieldValue(field, value).Build()
}

func (c *conn) claimOf(table string) *claim {
	stored, _ := c.claims.Load(table)
	held, _ := stored.(*claim)
	return held
}

func (c *conn) CheckClaim(ctx context.Context, table string) error {
	now, err := c.history(ctx)
	if held := c.claimOf(table); held == nil || err != nil {
		return err
	} else if now.Run != held.Server.Run {
		return errRestarted
	}
	return c.change(ctx, table, func(client.DedicatedClient) (client.Commands, error) { return nil, nil })
}

// change runs the commands that build gives as one transaction, if this connection
// still has its claim on the table or has made none. It may call build again.
func (c *conn) change(ctx context.Context, table string, build func(client.DedicatedClient) (client.Commands, error)) error {
	held, field := c.claimOf(table), spellingField
	if held != nil {
		field = held.field
	}
	return c.transact(ctx, markerOf(table), field, func(link client.DedicatedClient, found string) (client.Commands, error) {
		if held == nil || found == held.value {
			return build(link)
		}
		if err := c.checkEvicted(ctx, held, found); err != nil {
			return nil, err
		}
		restore := client.Commands{c.mark(table, held.field, held.value)}
		if spelled, known := held.spelling.Load().(string); known {
			restore = append(restore, c.mark(table, spellingField, spelled))
		}
		commands, err := build(link)
		return append(restore, commands...), err
	})
}

// checkEvicted says why a marker lacks a claim, unless it has only been evicted.
func (c *conn) checkEvicted(ctx context.Context, held *claim, found string) error {
	switch now, err := c.history(ctx); {
	case err != nil:
		return err
	case now.Run != held.Server.Run:
		return errRestarted
	case found != "":
		return connectors.WithRemedy(errors.New("another copy of the flow has taken the table over"), "stop one of the two")
	case !now.onlyEvictedSince(held.Server):
		return errFlushed
	default:
		return nil
	}
}

// transact reads a field of a marker, and runs the commands that build makes of
// it. It starts again if the marker, or a key that build watches, changes in between.
func (c *conn) transact(ctx context.Context, marker, field string, build func(link client.DedicatedClient, found string) (client.Commands, error)) error {
	link, release := c.client.Dedicate()
	defer release()
	b := link.B()
	for {
		read := link.DoMulti(ctx, b.Unwatch().Build(), b.Watch().Key(marker).Build(), b.Hget().Key(marker).Field(field).Build())
		if err := firstError(read); err != nil {
			return c.explain(err)
		}
		found, _ := read[2].ToString() // empty for a missing field
		commands, err := build(link, found)
		if err != nil || len(commands) == 0 {
			return err
		}
		results := link.DoMulti(ctx, append(append(client.Commands{b.Multi().Build()}, commands...), b.Exec().Build())...)
		if err := firstError(results); err != nil {
			return c.explain(err)
		}
		replies, err := results[len(results)-1].ToArray()
		if client.IsValkeyNil(err) {
			continue
		}
		for _, reply := range replies {
			if err := reply.Error(); err != nil {
				return fmt.Errorf("in a transaction: %w", c.explain(err))
			}
		}
		return nil
	}
}

func firstError(results []client.ValkeyResult) error {
	for _, result := range results {
		if err := result.Error(); err != nil && !client.IsValkeyNil(err) {
			return err
		}
	}
	return nil
}
