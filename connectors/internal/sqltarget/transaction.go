package sqltarget

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
)

// Database runs the attempts at one transaction.
type Database interface {
	// Run calls work in a fenced transaction, which it commits unless work fails.
	Run(mode Mode, work func(Tx) error) error
	// Judge says what an error of Run or of a Tx has to do with the rows, and explains it for one row.
	Judge(err error) (Fault, error)
}

// Mode is how an attempt wants constraints treated.
type Mode int

const (
	// Ordered leaves them as they are declared.
	Ordered Mode = iota
	// Immediate has each statement checked, where the database can.
	Immediate
	// Untangled asks for a [Stager] or an [UncheckedTx].
	Untangled
)

// Fault is why a statement failed.
type Fault int

const (
	// NoFault is for nil, and for an error that is not about rows.
	NoFault Fault = iota
	// Denied means that the account lacks a privilege.
	Denied
	// Misfit means that the table refuses a row, whatever its other rows are.
	Misfit
	// Unspellable is a Misfit that no stored row has in its key.
	Unspellable
	// Duplicate is from a unique index, and Reference from a foreign key.
	Duplicate
	Reference
)

func (f Fault) isOfRow() bool    { return f >= Misfit }
func (f Fault) isConflict() bool { return f >= Duplicate }

// Tx is an open transaction. A table is a place in the list of tables, and keys match only
// as they are spelled. After an error it is of no more use, unless that was within Try.
// The rows of one call, except Insert, are from one group of [Layout.ByNulls].
type Tx interface {
	Layout(table int) *Layout
	Quote(name string) string
	// Try undoes work if that fails.
	Try(work func() error) error
	// Insert fails for a key that is there, unless that has a null. Upsert takes no such key.
	Insert(table int, group *Group, rows []Row) error
	Upsert(table int, group *Group, rows []Row) error
	Delete(table int, keys []Row) error
	// Mark sets [Layout.DeletedAt] where it is null.
	Mark(table int, keys []Row, now connectors.Value) error
	// Update is an Upsert of rows that Read has found.
	Update(table int, group *Group, rows []Row) error
	// Read gives columns of the keys' rows, with the keys' indexes and in their order. A
	// condition about [StoredAlias], unless empty, leaves out the rows that do not meet it.
	Read(table int, keys []Row, columns []int, condition string) ([]Row, error)
}

// Stager is a transaction that can gather all of its writes, and apply them at once.
type Stager interface {
	// Stage has no group for deletes.
	Stage(table int, group *Group, rows []Row) error
	// ApplyStaged applies all that is staged, unless it refuses some.
	ApplyStaged(limit int) ([]connectors.Refusal, error)
}

// Transact is [connectors.Transactor.Transact].
func Transact(db Database, tables []connectors.TableWrites, limit int) ([]connectors.Refusal, error) {
	t := &transaction{db: db, tables: tables, limit: max(limit, 1), dropped: map[place]error{}}
	if err := t.run(); !errors.Is(err, errRefused) {
		return nil, err
	}
	var refusals []connectors.Refusal
	for at, cause := range t.refused {
		refusals = append(refusals, connectors.Refusal{Table: at.table, Index: at.index, Delete: at.delete, Cause: cause})
	}
	slices.SortFunc(refusals, func(a, b connectors.Refusal) int { return cmp.Or(a.Table-b.Table, a.Index-b.Index) })
	return refusals, nil
}

// Targets gives the tables' targets, which one connector has opened.
func Targets[T connectors.Target](tables []connectors.TableWrites) []T {
	targets := make([]T, len(tables))
	for i, table := range tables {
		targets[i] = table.Target.(T)
	}
	return targets
}

// Try is [Tx.Try] by a savepoint. If the transaction has ended with work, that error is no longer one of a row.
func Try(exec func(statement string) error, work func() error) error {
	if err := exec("SAVEPOINT tap"); err != nil {
		return err
	}
	err := work()
	if connectors.IsTransient(err) {
		return err
	}
	if err != nil {
		if undoErr := exec("ROLLBACK TO SAVEPOINT tap"); undoErr != nil {
			return fmt.Errorf("%s, and then: %w", err.Error(), undoErr)
		}
	}
	return cmp.Or(exec("RELEASE SAVEPOINT tap"), err)
}

// transaction is some writes, and what the attempts at them have found.
type transaction struct {
	db     Database
	tables []connectors.TableWrites
	limit  int
	// lenient drops a write that does not fit its columns, rather than refuse it.
	lenient bool
	// noHints makes it ignore [connectors.Write.New].
	noHints bool
	// dropped are the writes that are left out, with no cause if they would change nothing.
	dropped map[place]error
	// refused are those that the last attempt refused.
	refused map[place]error
}

// place names a write, as a [connectors.Refusal] does.
type place struct {
	table, index int
	delete       bool
}

var (
	errRefused = errors.New("some writes were refused")
	errAgain   = errors.New("the transaction must start again")
)

// run commits the writes, or returns errRefused.
func (t *transaction) run() error {
	for {
		if err := t.escalate(); !errors.Is(err, errAgain) {
			return err
		}
	}
}

// escalate goes from the quickest way to the most general. Each that fails is rolled back.
func (t *transaction) escalate() error {
	err := t.attempt(Ordered, (*attempt).writeInOrder)
	if errors.Is(err, errWrongHint) {
		t.noHints = true
		err = t.attempt(Ordered, (*attempt).writeInOrder)
	}
	if t.fault(err) == Duplicate {
		t.noHints = true
		err = t.attempt(Ordered, (*attempt).parkMovers, (*attempt).writeInOrder)
	}
	if t.fault(err).isConflict() {
		err = t.attempt(Untangled, (*attempt).untangle)
		if t.fault(err) == Denied {
			return t.blame(err)
		}
	}
	if t.fault(err).isOfRow() {
		return t.blame(err)
	}
	return err
}

// judge is [Database.Judge], for the errors of this package too.
func (t *transaction) judge(err error) (Fault, error) {
	if err == nil || errors.As(err, new(batchesError)) {
		return NoFault, err
	}
	if errors.Is(err, connectors.ErrConflict) {
		return Reference, err
	}
	switch fault, cause := t.db.Judge(err); fault {
	case Duplicate:
		return fault, connectors.Conflict(connectors.WithRemedy(cause, duplicateRemedy))
	case Reference:
		return fault, connectors.Conflict(connectors.WithRemedy(cause, referenceRemedy))
	default:
		return fault, cause
	}
}

func (t *transaction) fault(err error) Fault {
	fault, _ := t.judge(err)
	return fault
}

// batchesError is the caller's own, and says nothing of the target's rows.
type batchesError struct{ error }

func (e batchesError) Unwrap() error { return e.error }

// attempt is one try at a transaction.
type attempt struct {
	*transaction
	tx Tx
	// unchecked is tx, while its foreign keys are off.
	unchecked UncheckedTx
	// spares counts the spare values that it has used.
	spares map[tableColumn]int64
}

// attempt takes steps in one transaction, and ends after the first that refuses a write.
func (t *transaction) attempt(mode Mode, steps ...func(*attempt) error) error {
	return t.db.Run(mode, func(tx Tx) error {
		t.refused = map[place]error{}
		a := &attempt{transaction: t, tx: tx, spares: map[tableColumn]int64{}}
		for _, step := range steps {
			if err := a.outcome(step(a)); err != nil {
				return err
			}
		}
		return nil
	})
}

// outcome puts refusals before a row's error, which may only follow from them.
func (a *attempt) outcome(err error) error {
	if len(a.refused) > 0 && (err == nil || a.fault(err).isOfRow()) {
		return errRefused
	}
	return err
}

// refuse returns errRefused once there are enough refusals.
func (a *attempt) refuse(at place, cause error) error {
	if a.refused[at] == nil {
		a.refused[at] = cause
	}
	if len(a.refused) >= a.limit {
		return errRefused
	}
	return nil
}

// untangle finds a way for writes that no order of the tables lets through.
func (a *attempt) untangle() error {
	stager, stages := a.tx.(Stager)
	if !stages {
		a.unchecked = a.tx.(UncheckedTx)
		return a.writeUnchecked()
	}
	if err := a.outcome(a.parkMovers()); err != nil {
		return err
	}
	if err := a.outcome(a.eachBatch(func(b batch) error { return stager.Stage(b.table, b.group, b.rows) })); err != nil {
		return err
	}
	refusals, err := stager.ApplyStaged(a.limit)
	for _, refusal := range refusals {
		if err := a.refuse(place{refusal.Table, refusal.Index, refusal.Delete}, refusal.Cause); err != nil {
			return err
		}
	}
	return err
}

// isWritten reports whether a table is one of the transaction's. No referential action may change its rows.
func (a *attempt) isWritten(name TableName) bool { return a.placeOf(name) >= 0 }

func (a *attempt) placeOf(name TableName) int {
	for table := range a.tables {
		if a.tx.Layout(table).SQL == name.SQL {
			return table
		}
	}
	return -1
}
