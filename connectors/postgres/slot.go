package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

// slotGrace is how long a slot's last reader may take to go, and how long one
// must have been silent to be taken for dead.
const slotGrace = 3 * wal.StatusInterval

// slot is a row of pg_replication_slots.
type slot struct {
	name   string
	exists bool
	// plugin and database are empty for a physical slot.
	plugin, database string
	temporary        bool
	twoPhase         bool
	// invalid is why the server has given the slot up, or empty.
	invalid string
	// confirmed is zero while the slot is being made.
	confirmed wal.LSN
	retained  int64
	// readerPID is zero unless the slot is in use. readerHeard changes whenever the reader reports.
	readerPID               int
	readerName, readerHeard string
}

// ownName names the slot, the publication and the replication session of a
// consumer. Slots are the whole server's, and a flow may read it through several data sources.
// A saved one keeps the name when it is pointed at another database or schema, so that
// the reset which this calls for finds the slot.
//
// A slot cannot be renamed, so one that an earlier version made keeps that version's name until it is dropped.
func (c *conn) ownName(consumer string) string {
	source := cmp.Or(c.name, fmt.Sprintf("%q %q", c.database, c.schema))
	name := summedName(consumer, fmt.Sprintf("%q %q", consumer, source))
	earlier := summedName(consumer, fmt.Sprintf("%q %q %q %q", consumer, c.name, c.database, c.schema))
	if slices.Contains(c.namesFound, earlier) && !slices.Contains(c.namesFound, name) {
		return earlier
	}
	return name
}

func summedName(consumer, summed string) string {
	return fmt.Sprintf("tap_%.40s_%08x", consumer, crc32.ChecksumIEEE([]byte(summed)))
}

func (c *conn) slotName(consumer string) string {
	if c.givenSlot != "" {
		return c.givenSlot
	}
	return c.ownName(consumer)
}

// readSlot also serves flows that only poll, so it takes the newer columns as optional.
func (c *conn) readSlot(ctx context.Context, name string) (slot, error) {
	s := slot{name: name}
	err := c.queryRow(ctx, `SELECT coalesce(s.plugin, ''), coalesce(s.database, ''), s.temporary, to_jsonb(s) @> '{"two_phase": true}',
			coalesce(to_jsonb(s) ->> 'invalidation_reason', CASE to_jsonb(s) ->> 'wal_status' WHEN 'lost' THEN 'wal_removed' END, ''),
			coalesce(s.confirmed_flush_lsn, '0/0')::text,
			greatest(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - s.restart_lsn, 0)::int8,
			coalesce(s.active_pid, 0), coalesce(a.application_name, ''), coalesce(r.reply_time::text, '')
		FROM pg_replication_slots s LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid
		WHERE s.slot_name = $1::text`, []any{name},
		&s.plugin, &s.database, &s.temporary, &s.twoPhase, &s.invalid, &s.confirmed, &s.retained, &s.readerPID, &s.readerName, &s.readerHeard)
	if errors.Is(err, pgx.ErrNoRows) {
		return s, nil
	}
	s.exists = err == nil
	return s, err
}

// freeSlot waits for a slot's reader to go. If that is a session of this consumer
// that has fallen silent, as after a cut connection, it is ended.
func (c *conn) freeSlot(ctx context.Context, consumer, name string) (now slot, err error) {
	first, err := c.readSlot(ctx, name)
	if err != nil || first.readerPID == 0 {
		return first, err
	}
	deadline, ended := time.Now().Add(slotGrace), false
	err = c.await(ctx, "waiting for the slot "+name+" to be free", func() (bool, error) {
		if now, err = c.readSlot(ctx, name); err != nil || now.readerPID == 0 || time.Now().Before(deadline) {
			return now.readerPID == 0, err
		}
		if ended || now.readerName != c.ownName(consumer) || now.readerPID != first.readerPID || now.readerHeard != first.readerHeard {
			return false, errSlotInUse(now)
		}
		deadline, ended = time.Now().Add(slotGrace), true
		_, err = c.exec(ctx, asRoleAllows, fmt.Sprintf("SELECT pg_terminate_backend(%d)", now.readerPID))
		return false, err
	})
	return now, err
}

func errSlotInUse(s slot) error {
	return connectors.WithRemedy(fmt.Errorf("the replication slot %s is in use by the server's process %d, for the application %q", s.name, s.readerPID, s.readerName),
		"a slot has one reader: stop that one, or end it with SELECT pg_terminate_backend(%d)", s.readerPID)
}

// dropOwnSlot accepts a missing slot.
func (c *conn) dropOwnSlot(ctx context.Context, consumer string) error {
	own, err := c.freeSlot(ctx, consumer, c.ownName(consumer))
	if err != nil || !own.exists {
		return err
	}
	if _, err = c.exec(ctx, asRoleAllows, "SELECT pg_drop_replication_slot("+quoteText(own.name)+")"); errorCode(err) == codeNoObject {
		return nil
	}
	return c.explainReplication(err)
}

// replicate opens a replication connection. Its settings last, as no pooler shares one.
// A new slot waits for open transactions as for locks, which holds up nobody, and
// on a busy server might never fit into the role's lock_timeout.
func (c *conn) replicate(ctx context.Context, consumer string) (*wal.Stream, error) {
	stream, err := wal.Connect(ctx, &c.pool.Config().ConnConfig.Config, c.sameServer()+"; "+settings(c.ownName(consumer), c.schema, false)+"; SET lock_timeout = 0")
	switch code := errorCode(err); {
	case err == nil:
		return stream, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case code == codeSyntax || strings.HasPrefix(poolerMessage(err), "unsupported startup parameter"):
		return nil, connectors.WithRemedy(fmt.Errorf("CDC needs a replication connection, and %s is a pooler that does not pass one on", c.address),
			"point host and port at the server itself, "+orPoll)
	case code == codeNoObject:
		return nil, classify(err)
	case code == codeNoPrivilege:
		return nil, c.explainReplication(classify(err))
	case code == codeTooManyConnections:
		return nil, connectors.WithRemedy(classify(err), "raise max_wal_senders and restart the server, or stop another replication client")
	default:
		return nil, c.explainConnect(err)
	}
}

// explainReplication names the remedy for a classified error of a command on a slot.
func (c *conn) explainReplication(err error) error {
	switch errorCode(err) {
	case codeNoPrivilege:
		return connectors.WithRemedy(fmt.Errorf("%s has no right to replicate: %w", c.username, err),
			"run ALTER ROLE %s REPLICATION (on RDS, GRANT rds_replication TO %[1]s), %s", quoteName(c.username), orPoll)
	case codeLimitReached:
		return connectors.WithRemedy(err, freeSlotRemedy)
	case codeInUse:
		return connectors.Transient(err) // the next try finds out by whom
	case codeWrongState, codeNoObject:
		return connectors.WithRemedy(err, resetRemedy)
	default:
		return err
	}
}

func (c *conn) Retained(ctx context.Context, consumer string) (bytes int64, holds bool, err error) {
	s, err := c.readSlot(ctx, c.slotName(consumer))
	return s.retained, s.exists, err
}

func (c *conn) SharedHold() string {
	if c.givenSlot == "" {
		return ""
	}
	return "the replication slot " + c.givenSlot
}

func (c *conn) OwnHold(consumer string) connectors.Hold {
	if c.givenSlot != "" {
		return connectors.Hold{}
	}
	name := c.ownName(consumer)
	removal := "SELECT pg_drop_replication_slot(" + quoteText(name) + ");"
	if c.givenPublication == "" {
		removal += " DROP PUBLICATION " + quoteName(name) + ";"
	}
	return connectors.Hold{Address: c.address, Name: "the replication slot " + name, Removal: fmt.Sprintf("in its database %s, run %s", quoteName(c.database), removal)}
}
