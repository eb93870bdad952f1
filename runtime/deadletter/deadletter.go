// Package deadletter keeps the rows that an operator or a target has rejected.
//
// A rejected row may be an old version that has since been mended. So it is
// noted durably for a retry, the flow goes on, and the row is read again once the
// logs are caught up. If it is still rejected it stops the flow, and the note stays
// for the next start.
//
// While there is room under the flow's limit, such a row becomes a dead letter
// instead, which users know as set aside. Its entry commits with the position that
// passes it, and goes when the row next comes by.
package deadletter

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/state"
)

var (
	retriesSpace  = state.Named("rechecks")
	lettersSpace  = state.Named("set aside")
	requestsSpace = state.Named("retries")
)

// Spaces lists those that the package keeps its entries in.
func Spaces() []state.Space { return []state.Space{retriesSpace, lettersSpace, requestsSpace} }

// Reason is why a row waits for a retry.
type Reason string

// The reasons.
const (
	Rejected Reason = "e"
	// Conflict is for rows that share an output key, or did. They wait until no load is under way.
	Conflict Reason = "c"
)

// MaxRetries is the most that any row gets. With as many attempts, its next rejection is the last.
const MaxRetries = 2

// retryBatch is the most rows that are read again at once.
const retryBatch = 200

// Row identifies a row of any relation.
type Row struct {
	Relation string
	Key      connectors.Key
}

// Name identifies a row in the state, by the IDs of its relation and its key.
func Name(relation, id string) string { return strconv.Quote(relation) + id }

func (r Row) name() string { return Name(r.Relation, r.Key.ID()) }

func (r Row) pack(attempts int) []byte {
	return state.Pack(connectors.Text(r.Relation), connectors.Array(r.Key), connectors.Int(int64(attempts)))
}

// Letter is a row that has been set aside.
type Letter struct {
	// Table is the source table, as "DB.table", and Key the row's, as `id=7`.
	Table string `json:"table"`
	Key   string `json:"key"`
	// Cause starts with the node or the target that rejected the row.
	Cause string    `json:"cause"`
	At    time.Time `json:"at"`
}

type storedLetter struct {
	Letter
	Relation  string `json:"input"`
	PackedKey []byte `json:"packed_key"`
}

// List gives a store's dead letters. It may be called while the flow runs.
func List(store *state.Store) ([]Letter, error) {
	letters, err := state.List[Letter](store, lettersSpace)
	return append([]Letter{}, letters...), err // with none, the JSON is still a list
}

// RequestRetry asks for the dead letters to be read again from their sources, in
// the flow's next session. So a retry applies a row as it is now, and cannot undo a later change.
func RequestRetry(store *state.Store) error {
	return store.Update(func(txn *state.Txn) error {
		state.Save(txn, requestsSpace, "", true)
		return nil
	})
}

// Queue is a flow's rejected rows. RejectWritten and Count may be called on any goroutine.
type Queue struct {
	flow  string
	limit int
	log   *slog.Logger

	retryDue atomic.Bool
	mu       sync.Mutex
	// letters has the name of each dead letter.
	letters map[string]bool
}

// NewQueue makes one that must be loaded at the start of each session.
func NewQueue(flow graph.Flow, log *slog.Logger) *Queue {
	return &Queue{flow: flow.Name, limit: flow.SkipErrors, log: log}
}

// Load takes up what is stored, and any [RequestRetry].
func (q *Queue) Load(txn *state.Txn) {
	q.retryDue.Store(HasRetries(txn, Rejected) || HasRetries(txn, Conflict))
	requested := txn.Has(requestsSpace, "", "")
	letters := map[string]bool{}
	for _, letter := range state.LoadAll[storedLetter](txn, lettersSpace) {
		key, _ := txn.Unpack(letter.PackedKey)
		row := Row{letter.Relation, key}
		letters[row.name()] = true
		if requested {
			q.retry(txn, Rejected, row, 0)
		}
	}
	if requested {
		txn.Delete(requestsSpace, "", "")
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.letters = letters
}

// Count counts the dead letters.
func (q *Queue) Count() int {
	q.mu.Lock()
	defer q.mu.Unlock()
	return len(q.letters)
}

// Rejected notes a change for a retry, or gives it up. The error stops the flow.
func (q *Queue) Rejected(txn *state.Txn, c *dataflow.Change) error {
	attempts, final := judge(c.From, c.Attempts, c.Err)
	if final {
		return q.GiveUp(txn, c.From, c.Key, c.Err)
	}
	q.retry(txn, Rejected, Row{c.From.ID, c.Key}, attempts)
	return nil
}

// RejectWritten is Rejected for a row that a target has refused, when txn is already sealed.
func (q *Queue) RejectWritten(txn *state.Txn, from *dataflow.Relation, key connectors.Key, attempts int, cause error) error {
	attempts, final := judge(from, attempts, cause)
	if final {
		return q.giveUp(txn.SetLate, from, key, cause, mendTheRow)
	}
	row := Row{from.ID, key}
	txn.SetLate(retriesSpace, string(Rejected), row.name(), row.pack(attempts))
	q.retryDue.Store(true)
	return nil
}

// RetryLater notes a row to be read again, which has been rejected that many times.
func (q *Queue) RetryLater(txn *state.Txn, from *dataflow.Relation, key connectors.Key, attempts int) {
	q.retry(txn, Rejected, Row{from.ID, key}, attempts)
}

// GiveUp makes a row a dead letter, or returns the error that stops the flow.
func (q *Queue) GiveUp(txn *state.Txn, from *dataflow.Relation, key connectors.Key, cause error) error {
	return q.giveUp(txn.Set, from, key, cause, mendTheRow)
}

const mendTheRow = "mend the row, the target or the flow, and start it again; no row is lost"

// judge counts a rejection, and reports whether that was the row's last chance.
func judge(from *dataflow.Relation, attempts int, cause error) (_ int, final bool) {
	switch {
	case errors.Is(cause, dataflow.ErrDeferred):
		return attempts, false
	case errors.Is(cause, node.ErrTimeout):
		attempts = max(attempts+1, from.Retries)
	default:
		attempts++
	}
	return attempts, attempts > from.Retries
}

// Conflicted notes a change whose output key a rival row has too. One of them has
// often moved on already, so it is an error only if it outlasts catching up.
// A conflict that is new starts the count again.
func (q *Queue) Conflicted(txn *state.Txn, c *dataflow.Change, rival Row, isNew bool, cause error) error {
	own, attempts := Row{c.From.ID, c.Key}, c.Attempts+1
	if isNew {
		attempts = 1
	}
	canReread := len(c.From.Key) > 0 && (c.From.Retries > 0 || c.From.Sequential)
	final := attempts > MaxRetries || !canReread
	if isNew || final {
		txn.Delete(retriesSpace, string(Conflict), own.name())
	}
	if final {
		return q.giveUp(txn.Set, c.From, c.Key, cause, "mend one of the rows and start the flow again, or choose a pk= that tells them apart")
	}
	q.retry(txn, Conflict, own, attempts)
	if !q.has(rival.name()) {
		q.retry(txn, Conflict, rival, 0)
	}
	return nil
}

// Resolved has a row read again whose rival has given up their output key.
func (q *Queue) Resolved(txn *state.Txn, row Row) { q.retry(txn, Conflict, row, 0) }

// retry notes a row, and keeps any higher count of attempts.
func (q *Queue) retry(txn *state.Txn, reason Reason, row Row, attempts int) {
	name := row.name()
	entry, noted := txn.GetValues(retriesSpace, string(reason), name, connectors.KindText, connectors.KindArray, connectors.KindInt)
	if !noted || int(entry[2].Int()) < attempts {
		txn.Set(retriesSpace, string(reason), name, row.pack(attempts))
	}
	q.retryDue.Store(true)
}

// giveUp makes a row a dead letter, or returns the error that stops the flow.
func (q *Queue) giveUp(set func(state.Space, string, string, []byte), from *dataflow.Relation, key connectors.Key, cause error, remedy string) error {
	name := Name(from.ID, key.ID())
	if !q.add(name) {
		if q.limit > 0 {
			remedy = fmt.Sprintf("the limit of %d rows set aside is reached; see them with: errors %s\n  %s", q.limit, q.flow, remedy)
		}
		return connectors.WithRemedy(fmt.Errorf("%s: %w", from.Describe(key), cause), "%s", remedy)
	}
	letter := Letter{Table: from.Name, Key: from.DescribeKey(key), Cause: cause.Error(), At: time.Now().UTC()}
	data, err := json.Marshal(storedLetter{Letter: letter, Relation: from.ID, PackedKey: state.Pack(key...)})
	if err != nil {
		return err
	}
	set(lettersSpace, "", name, data)
	q.log.Warn("set a row aside", "table", letter.Table, "key", letter.Key, "error", letter.Cause)
	return nil
}

func (q *Queue) has(name string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.letters[name]
}

// add reports whether there was room.
func (q *Queue) add(name string) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.letters) < q.limit {
		q.letters[name] = true
	}
	return q.letters[name]
}

func (q *Queue) remove(txn *state.Txn, name string) (found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	found = q.letters[name]
	if found {
		delete(q.letters, name)
		txn.Delete(lettersSpace, "", name)
	}
	return found
}

// Entered gives dead letters one more try, as their rows have come by again. One
// that fails it goes straight back, in the same transaction.
func (q *Queue) Entered(txn *state.Txn, changes []dataflow.Change) {
	if q.Count() == 0 {
		return
	}
	for i := range changes {
		if q.remove(txn, Name(changes[i].From.ID, changes[i].ID)) {
			changes[i].Attempts = MaxRetries
		}
	}
}

// RemoveLetters forgets a relation's dead letters.
func (q *Queue) RemoveLetters(txn *state.Txn, relation string) {
	prefix := Name(relation, "")
	for name := range txn.Scan(lettersSpace, "", prefix) {
		if !strings.HasPrefix(name, prefix) {
			break
		}
		q.remove(txn, name)
	}
}

// Forget removes a relation's dead letters and its retries, as all of its rows are about to come again.
func (q *Queue) Forget(txn *state.Txn, relation string) {
	q.RemoveLetters(txn, relation)
	prefix := Name(relation, "")
	for _, reason := range []Reason{Rejected, Conflict} {
		for name := range txn.Scan(retriesSpace, string(reason)+prefix, "") {
			RemoveRetry(txn, reason, relation, name)
		}
	}
}

// RemoveLetter forgets one, by the IDs of its relation and its key.
func (q *Queue) RemoveLetter(txn *state.Txn, relation, id string) { q.remove(txn, Name(relation, id)) }

// IsRetryDue reports whether some row may wait for a retry.
func (q *Queue) IsRetryDue() bool { return q.retryDue.Load() }

// DueReason gives the kind of retry to make first, or none. Every batch so far must have committed.
func (q *Queue) DueReason(txn *state.Txn) Reason {
	for _, reason := range []Reason{Rejected, Conflict} {
		if HasRetries(txn, reason) {
			return reason
		}
	}
	q.retryDue.Store(false)
	return ""
}

// HasRetries reports whether any row waits for one, for that reason.
func HasRetries(txn *state.Txn, reason Reason) bool {
	return !txn.IsEmpty(retriesSpace, string(reason))
}

// Retries lists a batch of the waiting rows as deletes, by the ID of their relation.
func Retries(txn *state.Txn, reason Reason) map[string][]dataflow.Change {
	waiting, count := map[string][]dataflow.Change{}, 0
	for _, packed := range txn.Scan(retriesSpace, string(reason), "") {
		entry, ok := txn.Unpack(packed, connectors.KindText, connectors.KindArray, connectors.KindInt)
		if !ok || count == retryBatch {
			break
		}
		relation, change := entry[0].Text(), dataflow.Delete(entry[1].Array())
		change.Attempts = int(entry[2].Int())
		waiting[relation] = append(waiting[relation], change)
		count++
	}
	return waiting
}

// RemoveRetry forgets a waiting row, by the IDs of its relation and its key.
func RemoveRetry(txn *state.Txn, reason Reason, relation, id string) {
	txn.Delete(retriesSpace, string(reason), Name(relation, id))
}
