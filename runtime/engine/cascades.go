package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/cascade"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// cascades runs the tracker of a source whose log leaves out what foreign keys do.
type cascades struct {
	*cascade.Tracker
	session *session
	source  *source
}

// openCascades comes after the tables are captured, and before their inputs resume.
func (s *session) openCascades(ctx context.Context, txn *state.Txn) error {
	for _, source := range s.sources {
		conn, hasCascades := source.conn.(connectors.Cascader)
		if !hasCascades || source.Position == nil {
			continue
		}
		var reload []string
		for _, name := range loadAll[plan.TableName](txn, reloadsSpace) {
			if name.DataSource == source.name {
				reload = append(reload, name.Table)
			}
		}
		tracker, err := cascade.Open(ctx, txn, source.name, conn, s.logRequest(source), reload)
		if err != nil {
			return source.fault(err)
		}
		source.cascades = &cascades{tracker, s, source}
	}
	return nil
}

// isCascadedInto reports whether the input depends on a tracker's state.
func (in *input) isCascadedInto() bool {
	return in.Mode == plan.ByLog && in.source.cascades != nil && in.source.cascades.IsChild(in.Name.Table)
}

func (in *input) hasMissedCascades() bool {
	return in.Mode == plan.ByLog && in.source.cascades != nil && in.source.cascades.NeedsReload(in.Name.Table)
}

func (s *source) hasUnsettledCascades() bool { return s.cascades != nil && !s.cascades.IsSettled() }

// resume finishes the cascades that the last session was in the middle of.
// Under only_cdc no load will make up for a cascade into a row that has not been scanned, so the flow is not ready before.
func (c *cascades) resume(ctx context.Context) error {
	err := c.follow(ctx)
	for err == nil && c.session.Flow.Sync == graph.SyncCDC && c.Unscanned() != "" {
		err = c.settle(ctx)
	}
	return err
}

// admit leaves out the rows that might vanish unnoticed. The load that follows brings them.
func (c *cascades) admit(changes []connectors.Change) []connectors.Change {
	if c.session.Flow.Sync == graph.SyncCDC || c.IsSettled() {
		return changes
	}
	return slices.DeleteFunc(changes, func(change connectors.Change) bool {
		return change.Op != connectors.OpDelete && c.IsSettling(change.Table)
	})
}

// follow delivers all that the changes so far have set off.
func (c *cascades) follow(ctx context.Context) error {
	s := c.session
	for c.IsPending() {
		b := s.begin()
		reading, call := s.dog.begin(ctx, "follow the foreign keys of "+c.source.name, true)
		changes, lost, err := c.Step(reading, b.txn)
		if call.end(); err != nil {
			return c.source.fault(err)
		}
		units, _, _ := compact(c.admit(changes))
		if err := s.applyChanges(ctx, b, c.source, units); err != nil {
			return err
		}
		s.checkpoint(b)
		if err := s.submit(ctx, b); err != nil {
			return err
		}
		if lost {
			return errRestart
		}
	}
	return nil
}

// settle takes the tracker one step toward the point from which tables may be loaded.
func (c *cascades) settle(ctx context.Context) error {
	s, table := c.session, c.Unscanned()
	s.meter.setPhase(PhaseLoading)
	catchUp := func() error { return s.readToHead(ctx, c.source) }
	commit := func(fill func(*state.Txn) error) error {
		b := s.begin()
		if err := fill(b.txn); err != nil {
			return err
		}
		c.source.save(b.txn) // the versions may be exact only from here on
		return s.submit(ctx, b)
	}
	if table == "" {
		return c.Settle(catchUp, commit)
	}
	name := plan.TableName{DataSource: c.source.name, Table: table}
	reading, call := s.dog.begin(ctx, "read the foreign keys of "+name.String(), true)
	err := c.Scan(reading, func(fill func(*state.Txn) error) error {
		defer call.pause()()
		return commit(fill)
	})
	call.end()
	if errors.Is(err, connectors.ErrSchemaChanged) || errors.Is(err, connectors.ErrNoTable) {
		if err := catchUp(); err != nil {
			return err // the log has told of the DDL
		}
		err = connectors.Transient(err)
	}
	if err != nil {
		return fmt.Errorf("read the foreign keys of %s: %w", name, err)
	}
	return nil
}
