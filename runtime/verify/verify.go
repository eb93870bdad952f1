// Package verify compares a flow's targets with what a fresh full run would write.
//
// A pass runs the engine on an empty store, with each write compared instead of
// made, and then looks for stored rows that nothing produced. Each row that
// differs is a suspect, kept on disk.
//
// Under a running flow a suspect may only be in flight. So the flow is left to
// catch up, the suspects are read again, and the pass is repeated for those that
// remain. One is reported once its expected and its stored row have both held
// still from one pass to the end of the next.
package verify

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"tap/connectors"
	"tap/internal/await"
	"tap/runtime/deadletter"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/progress"
	"tap/runtime/state"
)

const (
	maxPasses = 4
	// A row that flips between two values can look still by chance, so a few
	// suspects are read several times after each pass.
	extraLooks  = 5
	fewSuspects = 5_000
	lookPause   = 20 * time.Millisecond
)

// Config is all that a check needs.
type Config struct {
	Flow graph.Flow
	// Dir is a folder for this check alone. It is emptied first, and removed by Close.
	Dir     string
	Connect plan.Connect
	// Ledger is the flow's own, and is only read. Views is from [ingest.Views].
	Ledger deliver.Ledger
	Views  json.RawMessage
	// SharedTables has those that other flows write.
	SharedTables []graph.TableRef
	// Ignore has dotted paths in the targets' rows that are not compared.
	Ignore []string
	// CatchUp returns once the flow has written all that is committed now. It is
	// nil if the flow is not running.
	CatchUp  func(context.Context) error
	Progress *progress.Board
}

// Check is a finished comparison.
type Check struct {
	Report Report

	config Config
	// copy is the flow as a pass runs it.
	copy     graph.Flow
	conns    *plan.Connections
	store    *state.Store
	tables   []*table
	rejected []deadletter.Letter
}

// Run compares, and changes nothing in any database. The caller closes the result.
func Run(ctx context.Context, config Config) (*Check, error) {
	c := &Check{config: config, copy: redirected(config.Flow), conns: plan.NewConnections(config.Flow, config.Connect)}
	if err := c.run(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

// Close frees the connections and the folder.
func (c *Check) Close() error {
	err := c.conns.Close()
	if c.store != nil {
		err = errors.Join(err, c.store.Close())
	}
	return errors.Join(err, os.RemoveAll(c.config.Dir))
}

func (c *Check) run(ctx context.Context) (err error) {
	if err := c.refuseAppendOnly(ctx); err != nil {
		return err
	}
	if err := os.RemoveAll(c.config.Dir); err != nil {
		return err
	}
	if c.store, err = state.Open(filepath.Join(c.config.Dir, "suspects")); err != nil {
		return err
	}
	for number, unsure := 1, 1; unsure > 0 && number <= maxPasses; number++ {
		if err := c.pass(ctx, number); err != nil {
			return err
		}
		if c.config.CatchUp == nil {
			break
		}
		if unsure, err = c.lookAgain(ctx); err != nil {
			return err
		}
		if unsure > 0 && number < maxPasses {
			c.config.Progress.Say(progress.Line{Text: fmt.Sprintf("checking %s again, in case of a change in flight", rows(unsure))})
		}
	}
	return c.report()
}

// lookAgain reads the suspects once the flow has caught up, and counts those
// that need another pass.
func (c *Check) lookAgain(ctx context.Context) (unsure int, err error) {
	if err := c.config.CatchUp(ctx); err != nil {
		return 0, err
	}
	for look := 0; ; look++ {
		var total tally
		for _, t := range c.tables {
			if err := t.rereadSuspects(ctx, &total); err != nil {
				return 0, t.fault(err)
			}
		}
		if total.suspects == 0 || total.suspects > fewSuspects || look == extraLooks {
			return total.unsure, nil
		}
		if err := await.Sleep(ctx, lookPause); err != nil {
			return 0, err
		}
	}
}

// PrepareRepair deletes the extra rows that a reload would leave, and names the
// source tables that the flow must then reload. That also brings back a deleted
// row which the flow has produced meanwhile. confirm is asked for each shared
// table, before anything is deleted.
func (c *Check) PrepareRepair(ctx context.Context, confirm func(question string) (bool, error)) (reload []plan.TableName, err error) {
	var unswept []*table
	for i, t := range c.tables {
		if err := c.conns.CheckCutOver(ctx, &plan.Target{Name: t.name}); err != nil {
			return nil, err
		}
		found := c.Report.Tables[i]
		if t.stored == nil && found.Missing > 0 && c.config.Flow.FollowsChanges() {
			return nil, connectors.WithRemedy(fmt.Errorf("%s does not exist, so there is nothing to mend", t.name), "stop, reset and start the flow")
		}
		removes := found.Extra > 0
		if removes && t.spec.Shared {
			question := fmt.Sprintf("%s is shared. Delete the %s that this flow does not produce, whoever wrote them (y/[n]):", t.name, rows(found.Extra))
			if removes, err = confirm(question); err != nil {
				return nil, err
			}
		}
		if removes && !t.isKeyless() && t.journal == nil && (t.spec.Shared || t.routes > 1) {
			unswept = append(unswept, t)
		}
		if removes || found.Missing+found.Different > 0 {
			reload = append(reload, t.inputs...)
		}
	}
	for _, t := range unswept {
		if err := c.deleteExtras(ctx, t); err != nil {
			return nil, t.fault(err)
		}
	}
	return reload, nil
}

// deleteExtras spares a row that has been written since it was found.
func (c *Check) deleteExtras(ctx context.Context, t *table) error {
	sink, err := c.conns.Sink(ctx, t.name.DataSource)
	if err != nil {
		return err
	}
	spec := t.spec
	spec.Resume = true
	target, err := sink.OpenTarget(ctx, spec)
	if err != nil {
		return err
	}
	return t.inBatches(t.suspects(), func(_ *state.Txn, batch []*suspect) error {
		batch = slices.DeleteFunc(batch, func(s *suspect) bool { return t.kindOf(s) != Extra || !c.isSure(s) })
		changed, err := t.reread(ctx, batch)
		var deletes []connectors.Write
		for i, s := range batch {
			if !changed[i] {
				deletes = append(deletes, connectors.Write{Key: s.key, Delete: true, Stored: true, Op: connectors.OpDelete})
			}
		}
		if err != nil || deletes == nil {
			return err
		}
		rejections, err := target.Write(ctx, deletes)
		if len(rejections) > 0 {
			// The reload must still follow, and the next check lists the rows again.
			first := rejections[0]
			row := Row{Kind: Extra, Key: deletes[first.Index].Key.Describe(spec.Table.Key), Cause: first.Cause.Error()}
			t.withhold(&row)
			c.config.Progress.Say(progress.Line{Text: fmt.Sprintf("cannot delete %s from %s: %s", row.Key, t.name, row.Cause)})
		}
		return err
	})
}
