package verify

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/node/mask"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// table is one target under comparison. One goroutine uses it at a time.
type table struct {
	// masks and hasMaskedKey are those of its [plan.Target].
	masks        []mask.Stamp
	hasMaskedKey bool

	name plan.TableName
	spec connectors.TargetSpec
	// stored is nil if the table does not exist.
	stored connectors.ReadBack
	// journal is nil for a table of the rows themselves. For a journal, stored is versions.
	journal  *plan.Target
	versions *deliver.Versions
	// inputs are the source tables that feed it, and routes counts their roots.
	inputs []plan.TableName
	routes int
	rules

	store *state.Store
	pass  int
	// produced counts the rows of the first pass.
	produced int
	// columns has the fields that the rows of a keyless, tabular table set.
	columns map[string]bool
}

func (t *table) fault(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", t.name, err)
}

func (t *table) isKeyless() bool { return len(t.spec.Table.Key) == 0 }

func (c *Check) openTables(ctx context.Context, planned *plan.Plan) error {
	if keys := planned.CheckMaskKeys(); keys.Err() != nil {
		return keys.Err()
	}
	for _, target := range planned.Targets {
		t := &table{
			name: plan.TableName{DataSource: withoutMarks(target.Name.DataSource), Table: target.Name.Table},
			spec: target.Spec(), routes: len(target.Roots), inputs: inputsOf(planned, target), store: c.store,
			masks: target.Masks, hasMaskedKey: target.HasMaskedKey,
		}
		step := slices.IndexFunc(c.copy.Steps, func(s graph.Step) bool { return s.Write == target.Write })
		write := c.config.Flow.Steps[step].Write
		t.spec.Shared = write.Shared
		if write.Mode != graph.ModeCurrent {
			t.journal = &plan.Target{
				Name: t.name, Write: write, Table: plan.JournalTable(write.Mode, target.Table),
				RowKey: target.RowKey, NullKeys: target.NullKeys, Sampled: target.Sampled,
			}
		}
		t.rules = rules{
			ignored: slices.Concat(c.config.Ignore, stampedFields(c.copy, target.Write)), found: map[string]bool{},
			onDelete: target.Write.OnDelete, onlyChanges: c.config.Flow.Sync == graph.SyncCDC,
		}
		if err := c.openTable(ctx, t); err != nil {
			return t.fault(err)
		}
		c.tables = append(c.tables, t)
	}
	return nil
}

func (c *Check) openTable(ctx context.Context, t *table) error {
	sink, err := c.conns.Sink(ctx, t.name.DataSource)
	if err != nil {
		return err
	}
	ref, err := c.conns.Ref(ctx, t.name)
	if err != nil {
		return err
	}
	owned, err := deliver.LoadOwnership(c.config.Ledger)
	if err != nil {
		return err
	}
	entry := owned.Enter(ref)
	if entry.HasOtherMaskKey(t.masks) {
		return connectors.WithRemedy(errors.New("the mask's key is not the one that the table's rows were hashed with"), "verify with the key that the flow runs with")
	}
	t.spec = entry.Complete(t.spec, t.spec.Shared || slices.Contains(c.config.SharedTables, ref) || !entry.Owned)
	t.tabular = connectors.IsTabular(sink)
	if t.evicts, err = connectors.Evicts(ctx, sink); err != nil {
		return err
	}
	t.isForeign = func(field string) bool {
		return t.tabular || !connectors.HasTopics(sink) && !t.spec.Replace && !entry.Unlisted && !slices.Contains(t.spec.Written, field)
	}
	var stored connectors.ReadBack
	if t.journal == nil {
		stored, err = sink.(connectors.ReadBackSink).OpenReadBack(ctx, t.spec)
	} else {
		stored, err = c.openVersions(ctx, t, entry)
	}
	if err == nil {
		t.stored = stored
	} else if !errors.Is(err, connectors.ErrNoTable) {
		return err
	}
	return nil
}

// openVersions reads the current versions of a journal, which are all the flow's own.
func (c *Check) openVersions(ctx context.Context, t *table, entry *deliver.Entry) (_ *deliver.Versions, err error) {
	spec := entry.Complete(t.journal.Spec(), t.spec.Shared)
	t.spec.Shared = false
	if t.versions, err = deliver.OpenVersions(ctx, c.conns, t.journal, spec, t.store, state.Named(fmt.Sprintf("%q versions", t.name))); err != nil {
		return nil, err
	}
	return t.versions, t.versions.Load(ctx)
}

func inputsOf(planned *plan.Plan, target *plan.Target) (names []plan.TableName) {
	for _, in := range planned.InputsOf(target) {
		names = append(names, in.Name)
	}
	return names
}

// seen has the ids of the rows that this pass has produced.
func (t *table) seen() state.Space { return state.Named(fmt.Sprintf("%q seen", t.name)) }

// suspects has those of this pass, and earlier those of the one before.
func (t *table) suspects() state.Space { return state.Named(fmt.Sprintf("%q %d", t.name, t.pass)) }
func (t *table) earlier() state.Space  { return state.Named(fmt.Sprintf("%q %d", t.name, t.pass-1)) }

func (t *table) beginPass(number int) error {
	t.pass, t.columns = number, map[string]bool{}
	return t.store.Update(func(txn *state.Txn) error {
		txn.Clear(t.seen())
		txn.Clear(t.suspects())
		return nil
	})
}

// inBatches calls each with a space's suspects, in transactions of bounded size.
func (t *table) inBatches(space state.Space, each func(*state.Txn, []*suspect) error) error {
	const batchRows = 1_000
	for pages := new(state.Pager); pages.More(); {
		err := t.store.Update(func(txn *state.Txn) error {
			var batch []*suspect
			size := 0
			for id, packed := range pages.Next(txn, space, batchRows) {
				if size >= connectors.MaxBatchBytes {
					break
				}
				batch, size = append(batch, unpack(txn, id, packed)), size+len(packed)
			}
			return each(txn, batch)
		})
		if err != nil {
			return err
		}
	}
	return nil
}
