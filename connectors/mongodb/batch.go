package mongodb

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver"

	"tap/connectors"
)

const (
	// maxStatements keeps a reply that lists an error for each under 16 MB.
	maxStatements = 20_000
	// fullCommandBytes is far below what a server takes, as a command is copied twice
	// on its way out, and may be one transaction. One statement may be larger.
	fullCommandBytes = 2 << 20
	// statementSlack is what an update may add to its document. A server takes
	// commands of up to 16 KB more than a document.
	statementSlack = 8 << 10
)

// commandKind is a write command, and the field that lists its statements.
type commandKind struct {
	name, list string
	maxBytes   int
	how        delivery
	// tentative means that a statement that fails, for any cause, is tried again in another form.
	tentative bool
}

var (
	insertCommand     = commandKind{"insert", "documents", maxDocumentBytes, asRetryable, false}
	updateOneCommand  = commandKind{"update", "updates", maxDocumentBytes + statementSlack, asRetryable, false}
	updateManyCommand = commandKind{"update", "updates", maxDocumentBytes + statementSlack, asTransaction, false}
	replaceCommand    = commandKind{"update", "updates", maxDocumentBytes, asTransaction, true}
	deleteCommand     = commandKind{"delete", "deletes", maxDocumentBytes + statementSlack, asTransaction, false}
)

// batch gathers statements into unordered commands.
type batch struct {
	target    *target
	kind      commandKind
	statement encoder
	// bodies holds the pending statements, one after another.
	bodies   encoder
	pending  []statement
	command  encoder
	rejected []connectors.Rejection
	// matched counts the documents that the commands have found.
	matched int
}

// statement is a range of a batch's bodies, and the indexes of the writes that it applies.
type statement struct {
	start, end    int
	writes        []int
	zeroTimestamp bool
}

func (s statement) hasZeroTimestamp() bool { return s.zeroTimestamp }

// keepZeroTimestamps is the option of a command that keeps a server from taking one to mean "now".
const keepZeroTimestamps = "bypassEmptyTsReplacement"

func errZeroTimestamp() error {
	return connectors.WithRemedy(errors.New("a field holds Timestamp(0, 0), which this server would replace with the time of the write"),
		"upgrade MongoDB to the latest patch of its release, or exclude the field")
}

// spareBatches keeps buffers from one Write to the next.
var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func (t *target) newBatch(kind commandKind) *batch {
	b := spareBatches.Get().(*batch)
	b.target, b.kind = t, kind
	// No transaction may write a capped collection or a time series.
	if t.client.sharded && !t.info.isView() && !t.info.Options.Capped {
		b.kind.how = asTransaction
	}
	b.clearPending()
	return b
}

func (b *batch) release() {
	b.target, b.rejected, b.matched = nil, nil, 0
	spareBatches.Put(b)
}

func (b *batch) clearPending() {
	b.pending = b.pending[:0]
	b.bodies.reset()
}

// next gives the encoder for the fields of one statement, which add then takes.
func (b *batch) next() *encoder {
	b.statement.reset()
	b.statement.begin()
	return &b.statement
}

func (b *batch) add(ctx context.Context, writes []int) error {
	e := &b.statement
	e.end(0)
	if len(e.buf) > b.kind.maxBytes {
		e.err = errTooLarge(len(e.buf))
	}
	if e.err != nil && b.target.tx != nil {
		return refusedError{writes, e.err}
	}
	if e.err != nil {
		b.reject(writes, e.err)
		return nil
	}
	if len(b.pending) == maxStatements || len(b.bodies.buf)+len(e.buf) > fullCommandBytes {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	start := len(b.bodies.buf)
	b.bodies.buf = append(b.bodies.buf, e.buf...)
	b.pending = append(b.pending, statement{start, len(b.bodies.buf), writes, e.zeroTimestamp})
	return nil
}

func errTooLarge(size int) error {
	return connectors.WithRemedy(fmt.Errorf("the document takes %.1f MB, and MongoDB's limit is 16 MB", float64(size)/(1<<20)),
		"leave out large fields, or embed fewer rows")
}

func (b *batch) reject(writes []int, cause error) {
	for _, index := range writes {
		b.rejected = append(b.rejected, connectors.Rejection{Index: index, Cause: cause})
	}
}

func (b *batch) flush(ctx context.Context) error {
	if len(b.pending) == 0 {
		return nil
	}
	defer b.clearPending()
	return b.send(ctx, b.pending)
}

func (b *batch) send(ctx context.Context, statements []statement) error {
	if b.target.tx != nil {
		return b.sendWithin(ctx, statements)
	}
	reply, err := b.target.leaser.send(ctx, b.kind.how, b.commandOf(statements))
	if hasCode(err, codeUnknownField) && slices.ContainsFunc(statements, statement.hasZeroTimestamp) {
		return b.sendWithoutZeroTimestamps(ctx, statements)
	}
	if errors.Is(err, errAborted) {
		return b.resend(ctx, statements, err)
	}
	b.matched += affected(reply)
	return b.rejectFailed(statements, err)
}

// sendWithin is for an open transaction, which a statement's fault ends with a refusedError.
func (b *batch) sendWithin(ctx context.Context, statements []statement) error {
	reply, err := b.target.tx.run(ctx, b.commandOf(statements))
	b.matched += affected(reply)
	if i := slices.IndexFunc(statements, statement.hasZeroTimestamp); i >= 0 && hasCode(err, codeUnknownField) {
		return refusedError{statements[i].writes, errZeroTimestamp()}
	}
	failed, _ := errors.AsType[driver.WriteCommandError](err)
	switch {
	case hasCode(err, codeUUIDMismatch):
		return b.target.explain(err)
	case len(failed.WriteErrors) > 0 && (hasCode(err, rowCodes...) || b.changesShardKey(err)):
		return refusedError{statements[failed.WriteErrors[0].Index].writes, writeError(failed.WriteErrors[0])}
	case b.changesShardKey(err):
		return refusedError{statements[0].writes, err}
	default:
		return err
	}
}

// sendWithoutZeroTimestamps is for a server that lacks keepZeroTimestamps.
func (b *batch) sendWithoutZeroTimestamps(ctx context.Context, statements []statement) error {
	var others []statement
	for _, s := range statements {
		if s.zeroTimestamp {
			b.reject(s.writes, errZeroTimestamp())
		} else {
			others = append(others, s)
		}
	}
	if len(others) == 0 {
		return nil
	}
	return b.send(ctx, others)
}

// resend follows an aborted transaction. One statement's fault undoes them all,
// and so does another client's write to any of their documents. Halving finds
// the first, and gets past the second.
func (b *batch) resend(ctx context.Context, statements []statement, err error) error {
	contended := hasCode(err, contentionCodes...)
	curable := contended || hasCode(err, codeTransactionTooLarge, codeTransactionTooLong) || errors.As(err, new(driver.WriteCommandError)) ||
		b.changesShardKey(err)
	switch {
	case !curable, hasCode(err, codeUUIDMismatch):
		return b.target.explain(err)
	case b.kind.tentative, len(statements) == 1 && len(statements[0].writes) > 1:
		// The caller sends these again, row by row.
		for _, s := range statements {
			b.reject(s.writes, err)
		}
		return nil
	case len(statements) > 1:
		half := len(statements) / 2
		if err := b.send(ctx, statements[:half]); err != nil {
			return err
		}
		return b.send(ctx, statements[half:])
	case contended:
		if err := pause(ctx); err != nil {
			return err
		}
		return b.send(ctx, statements)
	case b.changesShardKey(err):
		b.reject(statements[0].writes, err)
		return nil
	default:
		return b.rejectFailed(statements, err)
	}
}

func (b *batch) changesShardKey(err error) bool {
	return b.target.client.sharded && b.kind.name == updateOneCommand.name && hasCode(err, shardKeyCodes...)
}

// rejectFailed records the statements that err blames, and returns any other cause.
func (b *batch) rejectFailed(statements []statement, err error) error {
	failed, ok := errors.AsType[driver.WriteCommandError](err)
	if !ok {
		return b.target.explain(err)
	}
	if concern := failed.WriteConcernError; concern != nil {
		return b.target.explain(driver.Error{Code: int32(concern.Code), Name: concern.Name, Message: concern.Message})
	}
	for _, raw := range failed.WriteErrors {
		failure := writeError(raw)
		if !b.kind.tentative && !hasCode(failure, rowCodes...) {
			return b.target.explain(failure)
		}
		b.reject(statements[raw.Index].writes, failure)
	}
	return nil
}

func (t *target) explain(err error) error {
	if hasCode(err, codeUUIDMismatch) {
		return vanished(t.spec.Table.Name)
	}
	return t.client.explain(err)
}

func (b *batch) commandOf(statements []statement) bson.Raw {
	e := &b.command
	e.reset()
	e.begin()
	e.text(b.kind.name, b.target.spec.Table.Name)
	list := e.beginArray(b.kind.list)
	for i, s := range statements {
		e.header(bson.TypeEmbeddedDocument, strconv.Itoa(i))
		e.buf = append(e.buf, b.bodies.buf[s.start:s.end]...)
	}
	e.end(list)
	e.bool("ordered", false)
	// Without its UUID, a dropped collection would quietly be made again with only the later rows.
	if info := b.target.info; !info.isView() {
		e.binary("collectionUUID", bson.TypeBinaryUUID, string(info.Info.UUID.Data))
	}
	if slices.ContainsFunc(statements, statement.hasZeroTimestamp) {
		e.bool(keepZeroTimestamps, true)
	}
	e.end(0)
	return e.buf
}
