package postgres

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

// slotGrace is how long a slot's last reader may take to go, and how long one
// must have been silent to be taken for dead.
const slotGrace = 3 * wal.StatusInterval

// slotManager names, makes, streams from and drops the replication slots of a data source's consumers.
type slotManager struct {
	db *pool
	// name is the data source's, or empty if that is not saved.
	name string
	// givenSlot and givenPublication are the user's own, and are never changed or dropped.
	givenSlot, givenPublication string
}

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
	// readerPID is zero unless the slot is in use. readerReplyTime changes whenever the reader reports.
	readerPID                   int
	readerName, readerReplyTime string
}

// ownName names the slot, the publication and the replication session of a consumer.
// It includes the data source, because slots belong to the whole server and a flow may
// read that through several data sources. A saved data source counts by its name alone,
// so that a reset still finds the slot after it is pointed at another database or schema.
func (m *slotManager) ownName(consumer string) string {
	source := cmp.Or(m.name, fmt.Sprintf("%q %q", m.db.database, m.db.schema))
	checksum := crc32.ChecksumIEEE(fmt.Appendf(nil, "%q %q", consumer, source))
	return fmt.Sprintf("tap_%.40s_%08x", consumer, checksum)
}

func (m *slotManager) slotName(consumer string) string {
	if m.givenSlot != "" {
		return m.givenSlot
	}
	return m.ownName(consumer)
}

func (m *slotManager) publicationName(consumer string) string {
	if m.givenPublication != "" {
		return m.givenPublication
	}
	return m.ownName(consumer)
}

func (m *slotManager) makeOwnSlot(ctx context.Context, consumer string) error {
	if err := m.dropOwnSlot(ctx, consumer); err != nil {
		return err
	}
	stream, err := m.replicate(ctx, consumer)
	if err != nil {
		return err
	}
	defer stream.Close()
	defer m.db.waiting(ctx, "the new replication slot waits for every open transaction on the server to end; see pg_stat_activity and pg_prepared_xacts")()
	err = stream.CreateSlot(ctx, m.ownName(consumer))
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return m.explainReplication(classify(err))
}

// readSlot also serves flows that only poll, so it takes the newer columns as optional.
func (m *slotManager) readSlot(ctx context.Context, name string) (slot, error) {
	s := slot{name: name}
	err := m.db.queryRow(ctx, `SELECT coalesce(s.plugin, ''), coalesce(s.database, ''), s.temporary, to_jsonb(s) @> '{"two_phase": true}',
			coalesce(to_jsonb(s) ->> 'invalidation_reason', CASE to_jsonb(s) ->> 'wal_status' WHEN 'lost' THEN 'wal_removed' END, ''),
			coalesce(s.confirmed_flush_lsn, '0/0')::text,
			greatest(CASE WHEN pg_is_in_recovery() THEN pg_last_wal_replay_lsn() ELSE pg_current_wal_lsn() END - s.restart_lsn, 0)::int8,
			coalesce(s.active_pid, 0), coalesce(a.application_name, ''), coalesce(r.reply_time::text, '')
		FROM pg_replication_slots s LEFT JOIN pg_stat_activity a ON a.pid = s.active_pid LEFT JOIN pg_stat_replication r ON r.pid = s.active_pid
		WHERE s.slot_name = $1::text`, []any{name},
		&s.plugin, &s.database, &s.temporary, &s.twoPhase, &s.invalid, &s.confirmed, &s.retained, &s.readerPID, &s.readerName, &s.readerReplyTime)
	if errors.Is(err, pgx.ErrNoRows) {
		return s, nil
	}
	s.exists = err == nil
	return s, err
}

// freeSlot waits for a slot's reader to go. If that is a session of this consumer
// that has fallen silent, as after a cut connection, it is ended.
func (m *slotManager) freeSlot(ctx context.Context, consumer, name string) (now slot, err error) {
	first, err := m.readSlot(ctx, name)
	if err != nil || first.readerPID == 0 {
		return first, err
	}
	deadline, ended := time.Now().Add(slotGrace), false
	err = m.db.await(ctx, "waiting for the slot "+name+" to be free", func() (bool, error) {
		if now, err = m.readSlot(ctx, name); err != nil || now.readerPID == 0 || time.Now().Before(deadline) {
			return now.readerPID == 0, err
		}
		if ended || now.readerName != m.ownName(consumer) || now.readerPID != first.readerPID || now.readerReplyTime != first.readerReplyTime {
			return false, errSlotInUse(now)
		}
		deadline = time.Now().Add(slotGrace)
		ended = true
		_, err = m.db.exec(ctx, asRoleAllows, fmt.Sprintf("SELECT pg_terminate_backend(%d)", now.readerPID))
		return false, err
	})
	return now, err
}

func errSlotInUse(s slot) error {
	return connectors.WithRemedy(fmt.Errorf("the replication slot %s is in use by the server's process %d, for the application %q", s.name, s.readerPID, s.readerName),
		"a slot has one reader: stop that one, or end it with SELECT pg_terminate_backend(%d)", s.readerPID)
}

// dropOwnSlot accepts a missing slot.
func (m *slotManager) dropOwnSlot(ctx context.Context, consumer string) error {
	own, err := m.freeSlot(ctx, consumer, m.ownName(consumer))
	if err != nil || !own.exists {
		return err
	}
	if _, err = m.db.exec(ctx, asRoleAllows, "SELECT pg_drop_replication_slot("+quoteText(own.name)+")"); errorCode(err) == codeNoObject {
		return nil
	}
	return m.explainReplication(err)
}

// replicate opens a replication connection. Its settings last, as no pooler shares one.
// A new slot waits for open transactions as for locks, which holds up nobody, and
// on a busy server might never fit into the role's lock_timeout.
func (m *slotManager) replicate(ctx context.Context, consumer string) (*wal.Stream, error) {
	stream, err := wal.Connect(ctx, &m.db.sessions.Config().ConnConfig.Config, m.db.sameServer()+"; "+settings(m.ownName(consumer), m.db.schema, false)+"; SET lock_timeout = 0")
	switch code := errorCode(err); {
	case err == nil:
		return stream, nil
	case ctx.Err() != nil:
		return nil, ctx.Err()
	case code == codeSyntax || strings.HasPrefix(poolerMessage(err), "unsupported startup parameter"):
		return nil, connectors.WithRemedy(fmt.Errorf("CDC needs a replication connection, and %s is a pooler that does not pass one on", m.db.address),
			"point host and port at the server itself, "+orPoll)
	case code == codeNoObject:
		return nil, classify(err)
	case code == codeNoPrivilege:
		return nil, m.explainReplication(classify(err))
	case code == codeTooManyConnections:
		return nil, connectors.WithRemedy(classify(err), "raise max_wal_senders and restart the server, or stop another replication client")
	default:
		return nil, m.db.explainConnect(err)
	}
}

// explainReplication names the remedy for a classified error of a command on a slot.
func (m *slotManager) explainReplication(err error) error {
	switch errorCode(err) {
	case codeNoPrivilege:
		return connectors.WithRemedy(fmt.Errorf("%s has no right to replicate: %w", m.db.username, err),
			"run ALTER ROLE %s REPLICATION (on RDS, GRANT rds_replication TO %[1]s), %s", quoteName(m.db.username), orPoll)
	case codeLimitReached:
		return connectors.WithRemedy(err, freeSlotRemedy)
	case codeInUse:
		return connectors.Transient(err) // the next try reports who is using it
	case codeWrongState, codeNoObject:
		return connectors.WithRemedy(err, resetRemedy)
	default:
		return err
	}
}

func (m *slotManager) Retained(ctx context.Context, consumer string) (bytes int64, holds bool, err error) {
	s, err := m.readSlot(ctx, m.slotName(consumer))
	return s.retained, s.exists, err
}

func (m *slotManager) SharedHold() string {
	if m.givenSlot == "" {
		return ""
	}
	return "the replication slot " + m.givenSlot
}

func (m *slotManager) OwnHold(consumer string) connectors.Hold {
	if m.givenSlot != "" {
		return connectors.Hold{}
	}
	name := m.ownName(consumer)
	removal := "SELECT pg_drop_replication_slot(" + quoteText(name) + ");"
	if m.givenPublication == "" {
		removal += " DROP PUBLICATION " + quoteName(name) + ";"
	}
	return connectors.Hold{Address: m.db.address, Name: "the replication slot " + name, Removal: fmt.Sprintf("in its database %s, run %s", quoteName(m.db.database), removal)}
}

// lostSlot is an error after which the consumer's own slot and publication may be released.
type lostSlot struct{ error }

func (lostSlot) LogIsLost() {}

// readTimeline identifies the server and its timeline. Promoting a standby, or restoring
// a backup to a point in time, starts a new timeline.
func readTimeline(ctx context.Context, db *pool) (system string, timeline int32, err error) {
	err = db.queryRow(ctx, `SELECT system_identifier::text, ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int FROM pg_control_system()`,
		nil, &system, &timeline)
	if errorCode(err) == codeWrongState {
		findings := logSettings{walLevel: "logical", isStandby: true}.check()
		err = findings.Err()
	}
	return system, timeline, err
}

// checkResumable refuses a position from which the slot cannot give every change.
// Asked for an earlier one, the server would silently start at the slot's own.
func (m *slotManager) checkResumable(ctx context.Context, consumer string, from position, held slot) error {
	system, _, err := readTimeline(ctx, m.db)
	if err != nil {
		return err
	}
	var cause error
	switch publication := m.publicationName(consumer); {
	case system != from.System:
		cause = errors.New("the server is not the one that the flow has read so far")
	case held.name != from.Slot || publication != from.Publication:
		cause = fmt.Errorf("the flow has read the slot %s and the publication %s so far, and the data source now leads to %s and %s", from.Slot, from.Publication, held.name, publication)
	case !held.exists:
		cause = lostSlot{fmt.Errorf("the replication slot %s is lost: it was dropped or given up, or the server is a restored copy or a promoted standby", held.name)}
	case held.invalid != "":
		return connectors.WithRemedy(lostSlot{fmt.Errorf("the replication slot %s is lost: the server has given it up (%s)", held.name, held.invalid)},
			resetRemedy+"; max_slot_wal_keep_size decides how far behind a slot may fall")
	case held.confirmed == 0 || held.confirmed > from.LSN:
		cause = fmt.Errorf("the replication slot %s has lost changes: it is at %s and the flow at %s, so it was made anew or read by another", held.name, held.confirmed, from.LSN)
	default:
		return nil
	}
	return connectors.WithRemedy(cause, resetRemedy)
}

// openStream reads from before the last transaction of a position, as long as the
// slot still has it. If it does not come again, the server's history is another.
// It returns the present timeline.
func (m *slotManager) openStream(ctx context.Context, consumer string, from position) (stream *wal.Stream, start wal.LSN, timeline int32, err error) {
	held, err := m.freeSlot(ctx, consumer, m.slotName(consumer))
	if err == nil {
		err = m.checkResumable(ctx, consumer, from, held)
	}
	if err == nil {
		stream, err = m.replicate(ctx, consumer)
	}
	if err != nil {
		return nil, 0, 0, err
	}
	start = from.LSN
	if from.Last.Commit != 0 {
		start = max(from.Last.Commit, held.confirmed)
	}
	if timeline, err = checkTimeline(ctx, stream, from); err == nil {
		names := "'" + strings.ReplaceAll(quoteName(from.Publication), "'", "''") + "'" // this command has no other escapes
		err = m.explainReplication(classify(stream.Start(ctx, held.name, names, start)))
	}
	if err != nil {
		stream.Close()
		return nil, 0, 0, err
	}
	return stream, start, timeline, nil
}

// checkTimeline makes sure that the server's log goes through a position.
func checkTimeline(ctx context.Context, stream *wal.Stream, from position) (timeline int32, err error) {
	timeline, reaches, err := stream.Reaches(ctx, from.Timeline)
	if err != nil {
		return 0, classify(err)
	}
	if reaches < from.LSN {
		return 0, errDiverged(from.LSN)
	}
	return timeline, nil
}

func errDiverged(at wal.LSN) error {
	return connectors.WithRemedy(fmt.Errorf("the server's log is not the one that the flow has read up to %s: it was restored, or promoted while behind", at), resetRemedy)
}
