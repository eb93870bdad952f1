package mongodb

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/connectors"
)

const (
	// contentionWait is how long a transaction is tried again while other clients hold its documents.
	contentionWait = 5 * time.Second
	// maxOverloads is how often a server must give a transaction up for that to count as lasting.
	maxOverloads = 3
	// shortestLifetime is the least that transactionLifetimeLimitSeconds can be.
	shortestLifetime = time.Second
	// largeTransactionBytes is where a write conflict may be the server's way to free its cache.
	largeTransactionBytes = 8 << 20
)

// refusedError ends a transaction at a statement that cannot be applied. It has the indexes of that one's writes.
type refusedError struct {
	writes []int
	cause  error
}

func (e refusedError) Error() string { return e.cause.Error() }

// commit runs body in a transaction, and again after a fault that may pass.
func (l *leaser) commit(ctx context.Context, body func(*transaction) error) error {
	deadline := time.Now().Add(contentionWait)
	for overloads := 0; ; {
		began, sent := time.Now(), 0
		_, err := l.transact(ctx, func(tx *transaction) (bson.Raw, error) {
			err := body(tx)
			sent = tx.sent
			return nil, err
		})
		expired := hasCode(err, codeTransactionTooLong, codeNoSuchTransaction) && time.Since(began) >= shortestLifetime
		evicted := hasCode(err, codeCacheFull) ||
			hasCode(err, codeWriteConflict) && (sent >= largeTransactionBytes || strings.Contains(err.Error(), "eviction"))
		if expired || evicted {
			overloads++
		}
		switch {
		case hasCode(err, codeTransactionTooLarge), evicted && overloads == maxOverloads:
			return errOverload(sent, "does not fit in the server's cache", "raise the server's wiredTigerCacheSizeGB", err)
		case expired && overloads == maxOverloads:
			return errOverload(sent, "takes longer than the server allows", "raise the server's transactionLifetimeLimitSeconds", err)
		case expired, evicted:
		case !hasCode(err, contentionCodes...), time.Now().After(deadline):
			return l.client.explain(err)
		}
		if err := pause(ctx); err != nil {
			return err
		}
	}
}

func errOverload(sent int, fault, remedy string, cause error) error {
	//nolint:errorlint // a retry would not cure it, so its code is dropped
	return connectors.WithRemedy(fmt.Errorf("a transaction of %.1f MB or more %s: %v", float64(sent)/(1<<20), fault, cause),
		"%s, or leave out atomic=True", remedy)
}

// within gives a copy of the target that writes in a transaction. Its methods
// reject nothing, and fail with a refusedError instead.
func (t *target) within(tx *transaction) *target {
	copied := *t
	copied.tx = tx
	return &copied
}

// Transact first updates the documents in place. A fault ends a transaction, so
// each one leads to another try with more care, until a write is to blame.
func (dst *sink) Transact(ctx context.Context, tables []connectors.TableWrites, _ int) ([]connectors.Refusal, error) {
	plans := make([]tablePlan, len(tables))
	for i, table := range tables {
		t := table.Target.(*target)
		if err := dst.checkAtomic(t.spec.Table.Name, t.info); err != nil {
			return nil, err
		}
		plans[i] = tablePlan{TableWrites: table, deleteGroup: maxFilterKeys, suspect: -1}
	}
	for {
		var last int
		err := dst.leaser.commit(ctx, func(tx *transaction) error {
			for last = range plans {
				if err := plans[last].apply(ctx, tx); err != nil {
					return err
				}
			}
			return nil
		})
		refused, ok := errors.AsType[refusedError](err)
		if !ok {
			return nil, err
		}
		if plan := &plans[last]; !plan.takeMoreCare(refused) {
			return []connectors.Refusal{{Table: last, Index: plan.offset + refused.writes[0], Delete: plan.deleting, Cause: refused.cause}}, nil
		}
	}
}

// tablePlan is how the next try writes a collection, and how far the last one came.
type tablePlan struct {
	connectors.TableWrites
	// deleteGroup is how many deletes share a statement.
	deleteGroup int
	// reinserts means that the upserted documents are all deleted and then inserted.
	reinserts bool
	// suspect, unless negative, is an upsert that was reinserted as a duplicate. Its document may have had
	// the value all along, so it is now written first and in place, which leaves the blame to the other.
	suspect int

	deleting bool
	// offset counts the writes before the last batch.
	offset int
}

// takeMoreCare reports false if the refusal stands.
func (p *tablePlan) takeMoreCare(refused refusedError) bool {
	switch {
	case p.deleting && len(refused.writes) > 1:
		p.deleteGroup = 1
	case p.deleting, len(p.Target.(*target).fields) == 0:
		return false
	case !p.reinserts:
		p.reinserts = true
	case p.suspect < 0 && errors.Is(refused.cause, connectors.ErrConflict):
		p.suspect = p.offset + refused.writes[0]
	default:
		return false
	}
	return true
}

// step does something with the indexed writes of a batch.
type step func(ctx context.Context, writes []connectors.Write, indexes []int) error

// apply deletes first, to free unique values. Marks are set again at the end, as an upsert takes one off.
func (p *tablePlan) apply(ctx context.Context, tx *transaction) error {
	t := p.Target.(*target).within(tx)
	if err := p.delete(ctx, t); err != nil || p.Upserts == nil {
		return err
	}
	if err := p.upsert(ctx, t); err != nil || !t.spec.MarkDeleted {
		return err
	}
	return p.delete(ctx, t)
}

func (p *tablePlan) delete(ctx context.Context, t *target) error {
	p.deleting = true
	return p.each(ctx, p.Deletes, everyWrite, func(ctx context.Context, writes []connectors.Write, indexes []int) error {
		if len(t.fields) == 0 {
			return errKeylessDelete
		}
		_, err := t.deleteInGroups(ctx, writes, indexes, p.deleteGroup, t.spec.MarkDeleted)
		return err
	})
}

func (p *tablePlan) upsert(ctx context.Context, t *target) error {
	p.deleting = false
	if !p.reinserts {
		return p.each(ctx, p.Upserts, everyWrite, t.writeInPlace)
	}
	isSuspect := func(place int) bool { return place == p.suspect }
	isOther := func(place int) bool { return place != p.suspect }
	if p.suspect >= 0 {
		if err := p.each(ctx, p.Upserts, isSuspect, t.writeInPlace); err != nil {
			return err
		}
	}
	if err := p.each(ctx, p.Upserts, isOther, t.takeOut); err != nil {
		return err
	}
	return p.each(ctx, p.Upserts, isOther, t.reinsert)
}

func everyWrite(int) bool { return true }

// each takes a step with the wanted writes of each batch.
func (p *tablePlan) each(ctx context.Context, batches connectors.Batches, wanted func(place int) bool, do step) error {
	p.offset = 0
	if batches == nil {
		return nil
	}
	for writes, err := range batches {
		if err != nil {
			return err
		}
		var indexes []int
		for i := range writes {
			if wanted(p.offset + i) {
				indexes = append(indexes, i)
			}
		}
		if len(indexes) > 0 {
			if err := do(ctx, writes, indexes); err != nil {
				return err
			}
		}
		p.offset += len(writes)
	}
	return nil
}

// writeInPlace asks which documents exist, since an insert that failed would end the transaction.
func (t *target) writeInPlace(ctx context.Context, writes []connectors.Write, indexes []int) (err error) {
	absent := indexes
	if len(t.fields) > 0 {
		if absent, err = t.absent(ctx, writes, indexes); err != nil {
			return err
		}
	}
	_, err = t.updateAndInsert(ctx, writes, without(indexes, absent), absent)
	return err
}
