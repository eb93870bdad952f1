package postgres

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/postgres/internal/wal"
)

// lostSlot is an error after which the consumer's own slot and publication may be released.
type lostSlot struct{ error }

func (lostSlot) LogIsLost() {}

// history names the server's line of descent. Promoting a standby, or restoring
// a backup to a point in time, starts a new timeline.
func (c *conn) history(ctx context.Context) (system string, timeline int32, err error) {
	err = c.queryRow(ctx, `SELECT system_identifier::text, ('x' || left(pg_walfile_name(pg_current_wal_lsn()), 8))::bit(32)::int FROM pg_control_system()`,
		nil, &system, &timeline)
	if errorCode(err) == codeWrongState {
		findings := logSettings{walLevel: "logical", isStandby: true}.check()
		err = findings.Err()
	}
	return system, timeline, err
}

// checkResumable refuses a position from which the slot cannot give every change.
// Asked for an earlier one, the server would silently start at the slot's own.
func (c *conn) checkResumable(ctx context.Context, consumer string, from position, held slot) error {
	system, _, err := c.history(ctx)
	if err != nil {
		return err
	}
	var cause error
	switch publication := c.publicationName(consumer); {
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
func (c *conn) openStream(ctx context.Context, consumer string, from position) (stream *wal.Stream, start wal.LSN, timeline int32, err error) {
	held, err := c.freeSlot(ctx, consumer, c.slotName(consumer))
	if err == nil {
		err = c.checkResumable(ctx, consumer, from, held)
	}
	if err == nil {
		stream, err = c.replicate(ctx, consumer)
	}
	if err != nil {
		return nil, 0, 0, err
	}
	if start = from.LSN; from.Last.Commit != 0 {
		start = max(from.Last.Commit, held.confirmed)
	}
	if timeline, err = c.checkDescent(ctx, stream, from); err == nil {
		names := "'" + strings.ReplaceAll(quoteName(from.Publication), "'", "''") + "'" // this command has no other escapes
		err = c.explainReplication(classify(stream.Start(ctx, held.name, names, start)))
	}
	if err != nil {
		stream.Close()
		return nil, 0, 0, err
	}
	return stream, start, timeline, nil
}

// checkDescent makes sure that the server's log goes through a position.
func (c *conn) checkDescent(ctx context.Context, stream *wal.Stream, from position) (timeline int32, err error) {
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
