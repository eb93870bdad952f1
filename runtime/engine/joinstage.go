package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/lookup"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// maxJoinedBytes bounds the documents in a batch, which may be far larger than
// their roots. The other roots wait on disk.
const maxJoinedBytes = 32 << 20

// joinStage runs adjacent lookups.
type joinStage struct {
	*lookup.Join
	route    *route
	children []joinChild
	// built and builtBytes measure the documents of the batch in hand, and fit is
	// how many of their size a batch holds.
	built, builtBytes, fit int
}

type joinChild struct {
	*input
	ops []*opStage
}

func (r *route) newJoinStage(name string, children []plan.Child) *joinStage {
	lookups := make([]lookup.Lookup, len(children))
	for i, child := range children {
		lookups[i] = child.Lookup
	}
	j := &joinStage{Join: lookup.NewJoin(name, lookups, r.live, r.Store.Format(), &r.lookedUp), route: r, fit: joinBatchRows}
	for i, spec := range children {
		child := joinChild{input: r.newInput(r, spec.Input)}
		child.indexes = []state.Space{j.ChildIndex(i)}
		for _, op := range spec.Ops {
			child.ops = append(child.ops, &opStage{route: r, method: "lookup", op: op})
		}
		j.children = append(j.children, child)
	}
	return j
}

// isLoaded reports whether documents may be built yet.
func (j *joinStage) isLoaded() bool {
	return !slices.ContainsFunc(j.children, func(c joinChild) bool { return !c.Loaded })
}

func (j *joinStage) putChildren(ctx context.Context, b *batch, lookupIndex int, units []unit) error {
	child := j.children[lookupIndex]
	for _, op := range child.ops {
		if err := op.apply(ctx, b, child.input, units); err != nil {
			return err
		}
	}
	j.Forms.Trim()
	loaded := j.isLoaded()
	for i := range units {
		u := &units[i]
		if u.failed {
			continue
		}
		notify := lookup.NotifyIfChanged
		if !loaded {
			notify = lookup.NotifyNever
		} else if j.route.Flow.Sync == graph.SyncCDC && !u.scanned {
			notify = lookup.NotifyAlways
		}
		var row *connectors.Record
		if len(u.rows) > 0 {
			row = &u.rows[0].Record
		}
		cause, err := j.folding(ctx, func() error { return j.PutChild(b.txn, lookupIndex, u.id, row, notify) }, func() {
			for _, later := range units[i+1:] {
				if len(later.rows) > 0 {
					j.SurveyChild(lookupIndex, later.rows[0].Record)
				}
			}
		})
		if err != nil {
			return err
		}
		if cause != nil {
			if err := child.reject(b, u, fmt.Errorf("lookup: %w", cause)); err != nil {
				return err
			}
		}
	}
	return nil
}

// folding repeats a step until it has the join keys that only the source can
// fold. survey notes those of the rest of the batch, so that one query serves them all.
func (j *joinStage) folding(ctx context.Context, step func() error, survey func()) (cause, err error) {
	for cause = step(); errors.Is(cause, lookup.ErrUnfolded); cause = step() {
		survey()
		watched, call := j.route.dog.begin(ctx, "compare the keys of a lookup", true)
		err := j.Forms.Resolve(watched)
		call.end()
		if err != nil {
			return nil, fmt.Errorf("lookup: compare keys: %w", err)
		}
	}
	return cause, nil
}

// process joins the changed roots, and adds those whose children changed.
func (j *joinStage) process(ctx context.Context, b *batch, units []unit) ([]unit, error) {
	loaded := j.isLoaded()
	if j.built > 0 {
		j.fit = min(max(1, maxJoinedBytes/(1+j.builtBytes/j.built)), joinBatchRows)
	}
	j.built, j.builtBytes = 0, 0
	j.Forms.Trim()
	for i := range units {
		u := &units[i]
		root := lookup.Root{ID: u.id, Key: u.key, Rows: u.rows}
		var cause, err error
		switch {
		case len(u.rows) == 0:
			j.Remove(b.txn, u.id)
		case loaded && (j.builtBytes < maxJoinedBytes || u.silent):
			cause, err = j.folding(ctx, func() (cause error) {
				u.rows, cause = j.Build(b.txn, root)
				return cause
			}, func() {
				for _, later := range units[i+1:] {
					j.Survey(b.txn, lookup.Root{ID: later.id, Rows: later.rows})
				}
			})
			if err != nil {
				return nil, err
			}
			j.measure(u.rows)
		default:
			j.Hold(b.txn, root)
			u.failed = true
		}
		if err := j.rejectIf(b, u, cause); err != nil {
			return nil, err
		}
	}
	if !loaded {
		return units, nil
	}
	return j.addStale(ctx, b, units)
}

func (j *joinStage) measure(rows []node.Row) {
	j.built++
	for _, row := range rows {
		j.builtBytes += row.Record.Size()
	}
}

func (j *joinStage) addStale(ctx context.Context, b *batch, units []unit) ([]unit, error) {
	stale := j.Stale(b.txn, max(0, j.fit-j.built))
	if len(stale) == 0 {
		return units, nil
	}
	built := make(map[string]int, len(units)+len(stale))
	for i := range units {
		built[units[i].id] = i
	}
	for place, id := range stale {
		if i, done := built[id]; done && units[i].failed && len(units[i].rows) > 0 {
			// It is held or noted, but Stale has just given up the mark that held it.
			j.HoldStored(b.txn, id)
			continue
		} else if done {
			units[i].silent, units[i].scanned = false, false
			continue
		}
		if j.builtBytes >= maxJoinedBytes {
			j.HoldStored(b.txn, id)
			continue
		}
		var root lookup.Root
		cause, err := j.folding(ctx, func() (cause error) {
			root, cause = j.Rebuild(b.txn, id)
			return cause
		}, func() {
			for _, later := range stale[place+1:] {
				j.SurveyStored(b.txn, later)
			}
		})
		if err != nil {
			return nil, err
		}
		j.measure(root.Rows)
		u := unit{id: id, key: root.Key, rows: root.Rows, event: node.Event{Op: connectors.OpUpdate, Table: j.route.root.Name.Table}}
		built[id], units = len(units), append(units, u)
		j.route.root.takeBack(b.txn, units[built[id]:])
		if err := j.rejectIf(b, &units[built[id]], cause); err != nil {
			return nil, err
		}
	}
	return units, nil
}

func (j *joinStage) rejectIf(b *batch, u *unit, cause error) error {
	if cause == nil {
		return nil
	}
	return j.route.root.reject(b, u, fmt.Errorf("lookup: %w", cause))
}
