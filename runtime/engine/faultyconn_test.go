package engine_test

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"

	"tap/connectors"
)

// faultyConn lets a faultyRig fail or stall its calls.
type faultyConn struct {
	transactingConn
	rig        *faultyRig
	identified *atomic.Bool
}

func (c faultyConn) Identity(ctx context.Context) (connectors.Identity, error) {
	// The first call is the session's own, and the later ones are probes.
	if c.identified.Swap(true) {
		if err := c.rig.trip(ctx, atProbe); err != nil {
			return connectors.Identity{}, err
		}
	}
	return c.spiedConn.Identity(ctx)
}

// Scan fails after it has given its rows, and before it gives its cursor.
func (c faultyConn) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	cursor, err := c.spiedConn.Scan(ctx, request, emit)
	if err == nil {
		err = c.rig.trip(ctx, atScan)
	}
	return cursor, err
}

func (c faultyConn) OpenLog(ctx context.Context, request connectors.LogRequest) (connectors.Log, error) {
	if err := c.rig.trip(ctx, atOpenLog); err != nil {
		return nil, err
	}
	log, err := c.spiedConn.OpenLog(ctx, request)
	return faultyLog{log, c.rig}, err
}

func (c faultyConn) OpenTarget(ctx context.Context, spec connectors.TargetSpec) (connectors.Target, error) {
	target, err := c.spiedConn.OpenTarget(ctx, spec)
	if err != nil {
		return nil, err
	}
	return faultyTarget{target.(sqlTable), c.rig}, nil
}

func (c faultyConn) Transact(ctx context.Context, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	if err := c.rig.trip(ctx, beforeWrite); err != nil {
		return nil, err
	}
	tables = slices.Clone(tables)
	for i := range tables {
		tables[i].Target = tables[i].Target.(faultyTarget).sqlTable
	}
	refusals, err := c.transactingConn.Transact(ctx, tables, limit)
	return refusals, errors.Join(err, c.rig.trip(ctx, afterWrite))
}

type faultyLog struct {
	connectors.Log
	rig *faultyRig
}

func (l faultyLog) Read(ctx context.Context, maxChanges int) (connectors.LogBatch, error) {
	batch, err := l.Log.Read(ctx, maxChanges)
	if err == nil {
		err = l.rig.trip(ctx, atLogRead)
	}
	return batch, err
}

// Ack fails after the source has discarded its log.
func (l faultyLog) Ack(ctx context.Context, position connectors.Position) error {
	defer l.rig.acks.Add(1)
	return errors.Join(l.Log.Ack(ctx, position), l.rig.trip(ctx, atAck))
}

type faultyTarget struct {
	sqlTable
	rig *faultyRig
}

func (t faultyTarget) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	if err := t.rig.trip(ctx, beforeWrite); err != nil {
		return nil, err
	}
	rejections, err := t.sqlTable.Write(ctx, writes)
	return rejections, errors.Join(err, t.rig.trip(ctx, afterWrite))
}
