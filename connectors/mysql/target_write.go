package mysql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

const (
	deadlockTries = 10
	// maxBlocked is how long a transaction keeps its locks while its batches block.
	maxBlocked = 5 * time.Second

	writePrivileges = "SELECT, INSERT, UPDATE, DELETE"
)

func (t *target) Write(ctx context.Context, writes []connectors.Write) ([]connectors.Rejection, error) {
	w := newWriteTx(ctx, t.schema, []*target{t})
	rejections, err := sqltarget.Write(w, writes)
	return rejections, w.explain(err)
}

// Transact lets go of its locks, and starts again, if batches block for long. They may be
// waiting for a call that needs one of those locks, for a trigger that the account cannot see.
func (dst *sink) Transact(ctx context.Context, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	targets := sqltarget.Targets[*target](tables)
	first, cancel := context.WithCancel(ctx)
	defer cancel()
	watched := slices.Clone(tables)
	if !slices.ContainsFunc(targets, func(t *target) bool { return t.Constraints().Interlocked }) {
		for i, table := range tables {
			watched[i].Upserts = watchBlocking(table.Upserts, cancel)
			watched[i].Deletes = watchBlocking(table.Deletes, cancel)
		}
	}
	w := newWriteTx(first, dst.schema, targets)
	refusals, err := sqltarget.Transact(w, watched, limit)
	if errors.Is(err, errBlocked) {
		w = newWriteTx(ctx, dst.schema, targets)
		refusals, err = sqltarget.Transact(w, tables, limit)
	}
	return refusals, w.explain(err)
}

var errBlocked = errors.New("the batches blocked for long")

// watchBlocking calls giveUp if a batch takes too long to come, and then ends with errBlocked.
func watchBlocking(batches connectors.Batches, giveUp func()) connectors.Batches {
	if batches == nil {
		return nil
	}
	return func(yield func([]connectors.Write, error) bool) {
		timer := time.AfterFunc(maxBlocked, giveUp)
		for writes, err := range batches {
			if !timer.Stop() {
				yield(nil, errBlocked)
				return
			}
			if !yield(writes, err) {
				return
			}
			timer.Reset(maxBlocked)
		}
		if !timer.Stop() {
			yield(nil, errBlocked)
		}
	}
}

// writeTx is a [sqltarget.Database], and the [sqltarget.UncheckedTx] of its present attempt.
type writeTx struct {
	ctx     context.Context
	schema  *targetSchema
	layouts []*targetLayout

	session *session
	// last is the table of the latest statement.
	last string
}

var _ interface {
	sqltarget.UncheckedTx
	sqltarget.Checker
} = (*writeTx)(nil)

func newWriteTx(ctx context.Context, schema *targetSchema, targets []*target) *writeTx {
	t := &writeTx{ctx: ctx, schema: schema}
	for _, target := range targets {
		t.layouts = append(t.layouts, target.layout.Load())
		t.last = target.layout.Load().Name
	}
	return t
}

func (t *writeTx) explain(err error) error {
	return t.schema.db.explainWrite(t.last, writePrivileges, err)
}

// Run starts again after a deadlock.
func (t *writeTx) Run(mode sqltarget.Mode, work func(sqltarget.Tx) error) error {
	pauses := backoff.NewExponentialBackOff()
	pauses.InitialInterval = 5 * time.Millisecond
	for try := 1; ; try++ {
		var workErr error
		err := t.schema.leaser.writing(t.ctx, func(s *session) error {
			t.session = s
			if mode == sqltarget.Untangled {
				workErr = t.unchecked(func() error { return t.commit(work) })
			} else {
				workErr = t.commit(work)
			}
			return workErr
		})
		if errors.Is(workErr, errBlocked) {
			return workErr
		}
		if errorCode(err) != wire.ER_LOCK_DEADLOCK || try == deadlockTries {
			return err
		}
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
	}
}

// commit runs work in a transaction, so that it cannot land after a newer one if its connection is
// given up: a late statement is rolled back, and a late COMMIT has held the rows' locks all along.
// The fence comes last, so that a long transaction does not keep the lease from being renewed.
func (t *writeTx) commit(work func(sqltarget.Tx) error) (err error) {
	s := t.session
	if !slices.ContainsFunc(t.layouts, func(l *targetLayout) bool { return l.table.logsStatements }) {
		err = s.exec("SET TRANSACTION ISOLATION LEVEL READ COMMITTED") // which locks no gaps
	}
	if err == nil {
		err = s.exec("BEGIN")
	}
	if err == nil {
		err = work(t)
	}
	if err == nil {
		err = s.passFence()
	}
	if err == nil {
		return s.exec("COMMIT")
	}
	if !s.broken {
		s.broken = s.exec("ROLLBACK") != nil
	}
	return err
}

// unchecked reads the foreign keys again, since it must do their work, and turns them off.
func (t *writeTx) unchecked(work func() error) error {
	for i, l := range t.layouts {
		fresh := *l.Layout
		var err error
		if fresh.Links, err = t.schema.withForeignKeys(t.session, l.Name, l.Links); err != nil {
			return err
		}
		t.layouts[i] = &targetLayout{&fresh, l.table}
	}
	return t.withChecks(0, work)
}

func (t *writeTx) Checked(work func() error) error { return t.withChecks(1, work) }

// withChecks switches foreign_key_checks for a while. A session on which it cannot be switched back is not used again.
func (t *writeTx) withChecks(setting int, work func() error) error {
	s := t.session
	set := func(setting int) error { return s.exec(fmt.Sprint("SET foreign_key_checks = ", setting)) }
	if err := set(setting); err != nil {
		return err
	}
	err := work()
	if s.broken {
		return err
	}
	restoreErr := set(1 - setting)
	s.broken = restoreErr != nil
	return cmp.Or(restoreErr, err)
}

func (t *writeTx) Layout(table int) *sqltarget.Layout { return t.layouts[table].Layout }

func (t *writeTx) Quote(name string) string { return quoteName(name) }

func (t *writeTx) Try(work func() error) error {
	return sqltarget.Try(t.session.exec, work)
}

// tooLongError is for a row that no packet holds.
type tooLongError struct{ error }

func (t *writeTx) Judge(err error) (sqltarget.Fault, error) {
	switch errorCode(err) {
	case wire.ER_SUBQUERY_NO_1_ROW:
		return sqltarget.Duplicate, errors.New("a unique index takes this row for one with another key")
	case wire.ER_DUP_ENTRY, codeDuplicateInChild, codeDuplicateInHiddenChild:
		return sqltarget.Duplicate, fmt.Errorf("another row has the same values in a unique index: %w", err)
	case wire.ER_ROW_IS_REFERENCED, wire.ER_ROW_IS_REFERENCED_2, wire.ER_NO_REFERENCED_ROW, wire.ER_NO_REFERENCED_ROW_2:
		return sqltarget.Reference, err
	case wire.ER_TABLEACCESS_DENIED_ERROR, wire.ER_COLUMNACCESS_DENIED_ERROR:
		return sqltarget.Denied, connectors.WithRemedy(err, "grant that to %s", quoteText(t.schema.db.username))
	}
	switch {
	case isCharsetError(err):
		return sqltarget.Unspellable, err
	case isRowError(err) || errors.As(err, new(tooLongError)):
		return sqltarget.Misfit, err
	default:
		return sqltarget.NoFault, err
	}
}

// isRowError reports whether the server refused a statement for what is in one of its rows.
func isRowError(err error) bool {
	const invalidJSON, deepJSON, wrongSRID, failedCheck, longFunctionalKey, lastFunctionalKeyError = 3140, 3157, 3643, 3819, 3903, 3907
	const notAVector = 6136
	switch code := errorCode(err); code {
	case wire.ER_BAD_NULL_ERROR, wire.ER_DUP_ENTRY, wire.ER_SUBQUERY_NO_1_ROW, wire.ER_NO_DEFAULT_FOR_FIELD, wire.ER_TOO_BIG_ROWSIZE,
		wire.ER_WARN_DATA_OUT_OF_RANGE, wire.WARN_DATA_TRUNCATED, wire.ER_TRUNCATED_WRONG_VALUE, wire.ER_ILLEGAL_VALUE_FOR_TYPE,
		wire.ER_DATA_TOO_LONG, wire.ER_DATA_OUT_OF_RANGE, wire.ER_WRONG_VALUE, wire.ER_CANT_CREATE_GEOMETRY_OBJECT,
		wire.ER_ROW_IS_REFERENCED, wire.ER_ROW_IS_REFERENCED_2, wire.ER_NO_REFERENCED_ROW, wire.ER_NO_REFERENCED_ROW_2,
		wire.ER_NO_PARTITION_FOR_GIVEN_VALUE, wire.ER_SIGNAL_EXCEPTION, invalidJSON, invalidJSON + 1, deepJSON, wrongSRID, failedCheck,
		codeConstraintFailed, notAVector:
		return true
	default:
		return code >= longFunctionalKey && code <= lastFunctionalKeyError || isCharsetError(err)
	}
}

func isCharsetError(err error) bool {
	const cannotConvert, impossibleConversion = 3854, 3988
	return slices.Contains([]uint16{
		wire.ER_TRUNCATED_WRONG_VALUE_FOR_FIELD, wire.ER_CANT_AGGREGATE_2COLLATIONS, wire.ER_CANT_AGGREGATE_3COLLATIONS,
		wire.ER_CANT_AGGREGATE_NCOLLATIONS, cannotConvert, impossibleConversion,
	}, errorCode(err))
}
