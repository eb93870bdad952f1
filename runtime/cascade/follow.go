package cascade

import (
	"context"
	"maps"
	"slices"

	"tap/connectors"
	"tap/runtime/state"
)

const (
	// stepRows is about the most rows that one step reads again.
	stepRows = 500
	// maxDepth is InnoDB's own limit, past which it refuses the statement. Only updates
	// count: deletes end by themselves, and may reach a row by a longer way than InnoDB took.
	maxDepth = 15
	// maxSearchRows bounds a search's memory. A table with more rows for one parent is scanned again.
	maxSearchRows = 20_000
)

type rowID struct{ table, id string }

// Take puts the edits of a batch from the log on the agenda.
func (t *Tracker) Take(log connectors.LogBatch) {
	var reread map[rowID]connectors.Record
	for _, logged := range log.Edits {
		table := t.byName[logged.Table]
		if !table.isLinked() {
			continue
		}
		e := edit{table: table, old: logged.Old, new: logged.New, logged: logged.Row, unchecked: logged.Unchecked}
		if e.new != nil && len(e.logged.Names) < len(table.schema.Columns) {
			if reread == nil {
				reread = map[rowID]connectors.Record{}
				for _, change := range slices.Backward(log.Changes) {
					reread[rowID{change.Table, change.Key.ID()}] = change.Row
				}
			}
			e.later = reread[rowID{table.name, e.new.ID()}]
		}
		t.agenda.edits = append(t.agenda.edits, e)
	}
}

// Save stores the agenda. It belongs in each transaction that stores the log's position.
func (t *Tracker) Save(txn *state.Txn) { t.agenda.save(txn, t.agendaSpace) }

// IsPending reports whether Step has work to do. No more of the log may be taken until it has none.
func (t *Tracker) IsPending() bool { return !t.agenda.isEmpty() }

// Absorb applies the edits that come before the next cascade. For most batches that is all of them.
func (t *Tracker) Absorb(ctx context.Context, txn *state.Txn) error {
	if err := t.prefoldEdits(ctx); err != nil {
		return err
	}
	return t.applyEdits(ctx, txn)
}

func (t *Tracker) prefoldEdits(ctx context.Context) error {
	written, removed := map[*table][]connectors.Record{}, map[*table][]connectors.Record{}
	for _, e := range t.agenda.edits {
		if e.new != nil {
			written[e.table] = append(written[e.table], e.logged)
		} else {
			removed[e.table] = append(removed[e.table], connectors.Record{Names: e.table.schema.Key, Values: e.old})
		}
	}
	for table, rows := range written {
		if err := table.prefold(ctx, rows); err != nil {
			return err
		}
	}
	for table, keys := range removed {
		for _, l := range table.children {
			referenced := func(key connectors.Record) connectors.Key { return key.Key(l.ParentColumns) }
			if err := l.learn(ctx, keys, referenced); err != nil {
				return err
			}
		}
	}
	return nil
}

func (t *Tracker) applyEdits(ctx context.Context, txn *state.Txn) error {
	for a := &t.agenda; len(a.edits) > 0 && len(a.cascades) == 0; {
		e := a.edits[0]
		a.edits[0], a.edits = edit{}, a.edits[1:]
		old, next := e.versions(txn)
		if err := e.table.move(ctx, txn, old, next); err != nil {
			return err
		}
		if e.old == nil || e.unchecked {
			continue
		}
		was := old.version
		if was == nil { // only its key is known
			was = e.table.versionOf(connectors.Record{Names: e.table.schema.Key, Values: e.old})
		}
		if err := t.spread(ctx, txn, e.table, was, next, 0); err != nil {
			return err
		}
	}
	return nil
}

// versions gives the row before and after an edit.
func (e edit) versions(txn *state.Txn) (old entry, next version) {
	if e.old != nil && e.table.keepsVersions() {
		old = e.table.get(txn, e.old.ID())
	}
	if e.new == nil {
		return old, nil
	}
	next = slices.Grow(slices.Clone(version(e.new)), len(e.table.columns)-len(e.new))
	for _, name := range e.table.columns[len(e.new):] {
		switch i := e.logged.Index(name); {
		case i >= 0:
			next = append(next, e.logged.Values[i])
		case old.version != nil && (len(next) < e.table.linkedColumns || e.later.Index(name) < 0):
			next = append(next, old.version[len(next)])
		default:
			next = append(next, e.later.Get(name))
		}
	}
	return old, next
}

// move is replace for a version whose key may be new, and so may meet one that was read ahead of the log.
func (t *table) move(ctx context.Context, txn *state.Txn, old entry, next version) error {
	if next == nil || !t.keepsVersions() || old.version != nil && areSame(t.keyOf(old.version), t.keyOf(next)) {
		return t.replace(ctx, txn, old, next)
	}
	if err := t.replace(ctx, txn, old, nil); err != nil {
		return err
	}
	return t.put(ctx, txn, next)
}

// spread puts on the agenda the cascades that one row's change sets off.
func (t *Tracker) spread(ctx context.Context, txn *state.Txn, parent *table, was, next version, depth int64) (err error) {
	for _, l := range parent.children {
		// InnoDB compares bytes here, so a change of letter case cascades too.
		if next != nil && areSame(was.pick(l.referenced), next.pick(l.referenced)) {
			continue
		}
		c := cascade{link: l}
		if next != nil {
			c.to, c.depth = l.referringTo(next), depth+1
		}
		if c.action() == "" || c.depth > maxDepth {
			continue
		}
		if l.isInexact(was) || next != nil && l.isInexact(next) {
			t.agenda.cascades = append(t.agenda.cascades, cascade{link: l, group: unknownGroup})
			continue
		}
		if c.group, err = l.group(ctx, was.pick(l.referenced)); err != nil {
			return err
		}
		if c.group != "" && !txn.IsEmpty(l.child.references, c.group) || c.needsSearch() {
			t.agenda.cascades = append(t.agenda.cascades, c)
		}
	}
	return nil
}

func (c cascade) action() connectors.ReferentialAction {
	if c.to == nil {
		return c.link.OnDelete
	}
	return c.link.OnUpdate
}

// needsSearch reports whether the cascade may have moved rows that have no version, or a later one.
func (c cascade) needsSearch() bool {
	child := c.link.child
	hasBegun := child.Stage == settling || child.Stage == scanning && child.Cursor != nil
	return hasBegun && c.to != nil && !c.to.HasNull() && c.action() == connectors.Cascade
}

// outcome is the version that the cascade makes of a child's.
func (c cascade) outcome(child version) version {
	if c.to == nil && c.action() == connectors.Cascade {
		return nil
	}
	next := slices.Clone(child)
	for i, place := range c.link.referring {
		next[place] = connectors.Null()
		if c.action() == connectors.Cascade {
			next[place] = c.to[i]
		}
	}
	return next
}

// Step is the outcome of some of the agenda.
type Step struct {
	// Changes are to the tables that the flow reads. Those with Reread have been read from the source.
	Changes []connectors.Change
	// Ahead means that some row is not as the cascades should have left it, so that the source has changed it since.
	Ahead bool
	// Lost means that the flow must open a new tracker, once it has written the changes.
	Lost bool
}

// Step works off some of the agenda. Its changes must be written before txn commits,
// and before any other change is applied.
func (t *Tracker) Step(ctx context.Context, txn *state.Txn) (step Step, err error) {
	reached, lastEdits := reached{}, t.lastEdits()
	for a := &t.agenda; reached.count() < stepRows && !a.isEmpty() && err == nil; {
		if len(a.cascades) == 0 {
			err = t.applyEdits(ctx, txn)
			continue
		}
		c := a.cascades[len(a.cascades)-1]
		a.cascades = a.cascades[:len(a.cascades)-1]
		if c.group == unknownGroup {
			t.giveUp(txn, c.link.child)
			continue
		}
		if c.group != "" {
			err = t.descend(ctx, txn, c, reached, lastEdits)
		} else if c.needsSearch() {
			err = t.search(ctx, txn, c)
			break
		}
	}
	for _, table := range t.tables {
		if err != nil {
			return Step{}, err
		}
		if table.isWorkedOut() {
			step.Changes = append(step.Changes, table.workOut(txn, reached[table])...)
		} else {
			err = t.reread(ctx, txn, table, reached[table], &step)
		}
		step.Lost = step.Lost || table.Lost
	}
	t.Save(txn)
	return step, err
}

// descend takes a cascade to some more of its children, and leaves what remains of it on the agenda, under their own cascades.
func (t *Tracker) descend(ctx context.Context, txn *state.Txn, c cascade, reached reached, lastEdits map[rowID]int) error {
	child, rest := c.link.child, c
	rest.group = ""
	var ids []string
	for id := range txn.Scan(child.references, c.group, c.from) {
		if len(ids) >= stepRows-reached.count() {
			rest.group, rest.from = c.group, id
			break
		}
		ids = append(ids, id)
	}
	if rest.group != "" || rest.needsSearch() {
		t.agenda.cascades = append(t.agenda.cascades, rest)
	}
	for _, id := range ids {
		old := child.get(txn, id)
		if old.version == nil {
			continue // a version that was read ahead has just taken its key
		}
		next := c.outcome(old.version)
		reached.add(child, old.version, next)
		for _, v := range []version{old.version, next} {
			if v == nil || !child.isWorkedOut() {
				continue
			}
			id := child.keyOf(v).ID()
			if left, edited := lastEdits[rowID{child.name, id}]; edited && left <= len(t.agenda.edits) {
				delete(reached[child], id) // the flow already has a later change from the log
			}
		}
		if err := child.move(ctx, txn, old, next); err != nil {
			return err
		}
		if err := t.spread(ctx, txn, child, old.version, next, c.depth); err != nil {
			return err
		}
	}
	return nil
}

// search takes the versions of the rows that refer to a parent's new values from the source.
func (t *Tracker) search(ctx context.Context, txn *state.Txn, c cascade) error {
	child := c.link.child
	request := connectors.MatchRequest{Table: child.narrow(), Limit: maxSearchRows}
	for i, name := range c.link.Columns {
		request.Conditions = append(request.Conditions, connectors.Condition{Field: name, Values: c.to[i : i+1]})
	}
	var rows []connectors.Record
	err := t.source.Match(ctx, request, func(some []connectors.Record) error {
		rows = append(rows, some...)
		return nil
	})
	if isChangedAhead(err) || len(rows) == maxSearchRows {
		t.scanAgain(txn, child)
		return nil
	}
	if err != nil {
		return err
	}
	t.readAhead = true
	for _, l := range child.children {
		carried := overlap(l.referenced, c.link.referring)
		for i := 0; i < len(rows) && carried && c.depth < maxDepth; i++ {
			t.agenda.cascades = append(t.agenda.cascades, cascade{link: l, to: l.referringTo(child.versionOf(rows[i])), depth: c.depth + 1})
		}
	}
	return child.putRows(ctx, txn, rows)
}

// scanAgain is for a table that is not exact, and so has no descendant that is.
func (t *Tracker) scanAgain(txn *state.Txn, table *table) {
	t.readAhead = true
	for _, stale := range table.withDescendants() {
		stale.Stage, stale.Cursor = scanning, nil
		t.save(txn, stale)
	}
}

// reached has, by table and key, what the cascades of one step should have done.
type reached map[*table]map[string]connectors.Change

func (r reached) count() (rows int) {
	for _, changes := range r {
		rows += len(changes)
	}
	return rows
}

func (r reached) add(t *table, old, next version) {
	if r[t] == nil {
		r[t] = map[string]connectors.Change{}
	}
	note := func(op connectors.Op, v version) {
		r[t][t.keyOf(v).ID()] = connectors.Change{Table: t.name, Op: op, Key: t.keyOf(v)}
	}
	switch {
	case next == nil:
		note(connectors.OpDelete, old)
	case areSame(t.keyOf(old), t.keyOf(next)):
		note(connectors.OpUpdate, old)
	default:
		note(connectors.OpDelete, old)
		note(connectors.OpInsert, next)
	}
}

// isWorkedOut reports whether the versions tell what cascades have made of the rows.
func (t *table) isWorkedOut() bool { return t.worksOutRows && t.Stage == exact && !t.isContested() }

// lastEdits has, for each key that is worked out, how many edits are left when its last one comes next.
func (t *Tracker) lastEdits() map[rowID]int {
	last := map[rowID]int{}
	for i, e := range t.agenda.edits {
		for _, key := range []connectors.Key{e.old, e.new} {
			if key != nil && e.table.worksOutRows {
				last[rowID{e.table.name, key.ID()}] = len(t.agenda.edits) - i
			}
		}
	}
	return last
}

// workOut is reread with no read, for a flow that records each version. A row that is read may be a later one.
func (t *table) workOut(txn *state.Txn, expected map[string]connectors.Change) []connectors.Change {
	var deletes, writes []connectors.Change
	names := t.rowColumns()
	for _, id := range slices.Sorted(maps.Keys(expected)) {
		change := expected[id]
		if change.Op == connectors.OpDelete {
			deletes = append(deletes, change)
			continue
		}
		kept := connectors.Record{Names: t.columns, Values: t.get(txn, id).version}
		change.Row = connectors.Record{Names: names, Values: kept.Key(names)}
		writes = append(writes, change)
	}
	return append(deletes, writes...)
}

// reread asks the source for the rows that cascades have reached. Deletes come
// first, as a target may take a key and its new spelling for one.
func (t *Tracker) reread(ctx context.Context, txn *state.Txn, table *table, expected map[string]connectors.Change, step *Step) error {
	if len(expected) == 0 {
		return nil
	}
	ids := slices.Sorted(maps.Keys(expected))
	keys := make([]connectors.Key, len(ids))
	for i, id := range ids {
		keys[i] = expected[id].Key
	}
	schema := table.schema
	if table.Unread != nil {
		schema = table.narrow()
	}
	rows, err := t.source.Fetch(ctx, schema, keys)
	if isChangedAhead(err) {
		t.giveUp(txn, table)
		maps.DeleteFunc(expected, func(_ string, change connectors.Change) bool { return change.Op != connectors.OpDelete })
	} else if err != nil {
		return err
	}
	asExpected := areAsExpected(rows, schema.Key, expected)
	// If the server applied the keys in another order, it may have reached other rows of the tables below.
	if table.Stage == exact && len(table.children) > 0 && table.isContested() && !asExpected {
		t.giveUp(txn, table)
	}
	var writes []connectors.Change
	for _, row := range rows {
		same, err := t.correct(ctx, txn, table, table.versionOf(row))
		if err != nil {
			return err
		}
		asExpected = asExpected && same
		change := connectors.Change{Table: table.name, Op: connectors.OpUpdate, Key: row.Key(schema.Key), Row: row, Reread: true}
		id := change.Key.ID()
		if expected[id].Op == connectors.OpInsert {
			change.Op = connectors.OpInsert
		}
		delete(expected, id)
		writes = append(writes, change)
	}
	if table.Unread != nil {
		return nil
	}
	for _, id := range ids {
		if gone, missing := expected[id]; missing {
			gone.Op = connectors.OpDelete
			step.Changes = append(step.Changes, gone)
		}
	}
	step.Changes, step.Ahead = append(step.Changes, writes...), step.Ahead || !asExpected
	return nil
}

// areAsExpected reports whether the rows are just those that the cascades should have left.
func areAsExpected(rows []connectors.Record, key []string, expected map[string]connectors.Change) bool {
	exists := map[string]bool{}
	for _, row := range rows {
		exists[row.Key(key).ID()] = true
	}
	for id, change := range expected {
		if exists[id] == (change.Op == connectors.OpDelete) {
			return false
		}
	}
	return true
}

// correct makes sure that a row which exists has a version, and reports whether it had
// that very one. An exact one stays, though the row is newer.
func (t *Tracker) correct(ctx context.Context, txn *state.Txn, table *table, read version) (same bool, err error) {
	known := table.get(txn, table.keyOf(read).ID())
	same = areSame(known.version, read)
	if same || known.version != nil && table.Stage == exact {
		return same, nil
	}
	t.readAhead = t.readAhead || table.Stage != exact
	return false, table.replace(ctx, txn, known, read)
}

// giveUp has a reload stand in for cascades that cannot be repeated.
func (t *Tracker) giveUp(txn *state.Txn, table *table) {
	if table.Stage != exact {
		t.scanAgain(txn, table)
		return
	}
	table.Lost = true
	t.save(txn, table)
}
