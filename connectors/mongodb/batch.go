package mongodb

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"

	"tap/connectors"
)

const (
	// maxStatements keeps a reply that lists an error for each under 16 MB.
	maxStatements = 20_000
	// fullCommandBytes is far below what a server takes, as the driver holds four
	// more copies of a command while it sends it. One statement may be larger.
	fullCommandBytes = 2 << 20
	// statementSlack is what an update may add to its document. A server takes
	// commands of up to 16 KB more than a document.
	statementSlack = 8 << 10
)

// commandKind is a write command, and the field that lists its statements.
type commandKind struct {
	name, list string
	maxBytes   int
	// tentative means that a statement that fails, for any cause, is tried again in another form.
	tentative bool
}

var (
	insertCommand  = commandKind{"insert", "documents", maxDocumentBytes, false}
	updateCommand  = commandKind{"update", "updates", maxDocumentBytes + statementSlack, false}
	replaceCommand = commandKind{"update", "updates", maxDocumentBytes, true}
	deleteCommand  = commandKind{"delete", "deletes", maxDocumentBytes + statementSlack, false}
)

// batch gathers statements into unordered commands.
type batch struct {
	target    *target
	kind      commandKind
	statement encoder
	command   encoder
	listStart int
	// writes has, for each statement in command, the indexes of the writes that it applies.
	writes   [][]int
	rejected []connectors.Rejection
	// matched counts the documents that the commands have found.
	matched int
}

// spareBatches keeps buffers from one Write to the next.
var spareBatches = sync.Pool{New: func() any { return new(batch) }}

func (t *target) newBatch(kind commandKind) *batch {
	b := spareBatches.Get().(*batch)
	b.target, b.kind = t, kind
	b.beginCommand()
	return b
}

func (b *batch) release() {
	b.target, b.rejected, b.matched = nil, nil, 0
	spareBatches.Put(b)
}

func (b *batch) beginCommand() {
	b.writes = b.writes[:0]
	b.command.reset()
	b.command.begin()
	b.command.text(b.kind.name, b.target.spec.Table.Name)
	b.listStart = b.command.beginArray(b.kind.list)
}

// next gives the encoder for the fields of one statement, which add then takes.
func (b *batch) next() *encoder {
	b.statement.reset()
	b.statement.begin()
	return &b.statement
}

func (b *batch) add(ctx context.Context, writes []int) error {
	statement := &b.statement
	if statement.end(0); len(statement.buf) > b.kind.maxBytes {
		statement.err = connectors.WithRemedy(
			fmt.Errorf("the document takes %.1f MB, and MongoDB's limit is 16 MB", float64(len(statement.buf))/(1<<20)),
			"leave out large fields, or embed fewer rows")
	}
	if statement.err != nil {
		b.reject(writes, statement.err)
		return nil
	}
	if len(b.writes) == maxStatements || len(b.command.buf)+len(statement.buf) > fullCommandBytes {
		if err := b.flush(ctx); err != nil {
			return err
		}
	}
	b.command.header(bson.TypeEmbeddedDocument, strconv.Itoa(len(b.writes)))
	b.command.buf = append(b.command.buf, statement.buf...)
	b.command.zeroTimestamp = b.command.zeroTimestamp || statement.zeroTimestamp
	b.writes = append(b.writes, writes)
	return nil
}

func (b *batch) reject(writes []int, cause error) {
	for _, index := range writes {
		b.rejected = append(b.rejected, connectors.Rejection{Index: index, Cause: cause})
	}
}

func (b *batch) flush(ctx context.Context) error {
	if len(b.writes) == 0 {
		return nil
	}
	defer b.beginCommand()
	if err := b.target.conn.checkLease(ctx); err != nil {
		return err
	}
	reply, err := b.target.conn.db.RunCommand(ctx, b.endCommand()).Raw()
	matched, _ := reply.Lookup("n").AsInt64OK()
	b.matched += int(matched)
	failed, ok := errors.AsType[mongo.WriteException](err)
	if !ok {
		return b.explain(err)
	}
	if failed.WriteConcernError != nil {
		return b.explain(mongo.WriteException{WriteConcernError: failed.WriteConcernError})
	}
	for _, failure := range failed.WriteErrors {
		if !b.kind.tentative && !hasCode(failure, rowCodes...) {
			return b.explain(failure)
		}
		b.reject(b.writes[failure.Index], failure)
	}
	return nil
}

func (b *batch) explain(err error) error {
	if hasCode(err, codeUUIDMismatch) {
		return vanished(b.target.spec.Table.Name)
	}
	return b.target.conn.explain(err)
}

func (b *batch) endCommand() bson.Raw {
	e := &b.command
	e.end(b.listStart)
	e.bool("ordered", false)
	// Without its UUID, a dropped collection would quietly be made again with only the later rows.
	if info := b.target.info; !info.isView() {
		e.binary("collectionUUID", bson.TypeBinaryUUID, string(info.Info.UUID.Data))
	}
	if e.zeroTimestamp {
		e.bool("bypassEmptyTsReplacement", true)
	}
	concern, start := b.target.conn.writeConcern, e.beginDocument("writeConcern")
	switch w := concern.W.(type) {
	case int:
		e.int32("w", int32(w))
	case string:
		e.text("w", w)
	default:
		e.text("w", "majority")
	}
	if concern.Journal != nil {
		e.bool("j", *concern.Journal)
	}
	e.end(start)
	e.end(0)
	return e.buf
}
