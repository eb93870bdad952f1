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
	"time"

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
