package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/ingest"
	"tap/runtime/plan"
)

// ReleaseTimeout bounds the freeing of what a flow holds at its sources.
const ReleaseTimeout = 30 * time.Second

// retainedTimeout is how long a status waits for a source that may be down.
const retainedTimeout = 2 * time.Second

// Retained is the log that a data source keeps for a flow, running or not.
type Retained struct {
	DataSource string `json:"data_source"`
	// Bytes is nil if the data source could not be asked, and then Error says why.
	Bytes *int64 `json:"bytes"`
	Error string `json:"error,omitempty"`
}

// Retained asks those of a flow's sources that keep their log for each reader.
// It lists nothing for a flow that this home does not have.
func (c *Controller) Retained(ctx context.Context, name string) []Retained {
	flow, err := c.home.Flow(name)
	if err != nil {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, retainedTimeout)
	defer cancel()
	sources := retainingSources(c.home, flow)
	all := make([]Retained, len(sources))
	var group sync.WaitGroup
	for i, source := range sources {
		group.Go(func() { all[i] = askRetained(ctx, c.home, source, flow.ID) })
	}
	group.Wait()
	return slices.DeleteFunc(all, func(r Retained) bool { return r.Bytes == nil && r.Error == "" })
}

func askRetained(ctx context.Context, h *home.Home, dataSource, consumer string) Retained {
	retained := Retained{DataSource: dataSource}
	conn, err := h.Connector(nil)(ctx, dataSource, 0)
	if err == nil {
		defer conn.Close()
		var bytes int64
		var holds bool
		bytes, holds, err = conn.(connectors.Retainer).Retained(ctx, consumer)
		if holds {
			retained.Bytes = &bytes
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		retained.Error = fmt.Sprintf("no answer in %s", retainedTimeout)
	} else if err != nil {
		retained.Error = err.Error()
	}
	return retained
}

// retainingSources connects to nothing.
func retainingSources(h *home.Home, flow graph.Flow) []string {
	return slices.DeleteFunc(flow.Reads(), func(name string) bool {
		source, err := h.DataSource(name)
		if err != nil || !flow.FollowsChanges() {
			return true
		}
		driver, err := h.Driver(source.Driver)
		return err != nil || !driver.Retains
	})
}

// slot is a replication slot, or whatever else keeps a server's log for only one reader.
type slot struct{ server, name string }

// checkSlots refuses a flow that would share a slot with another saved flow, or
// with itself. Each would let go of changes that the other has not read.
func checkSlots(ctx context.Context, h *home.Home, flow graph.Flow) error {
	const remedy = "a slot serves one reader: use a data source that names another, or none, so that the flow makes its own"
	slots := slotsOf(ctx, h, flow)
	for i, held := range slots {
		if slices.Contains(slots[:i], held) {
			return connectors.WithRemedy(fmt.Errorf("two of the flow's data sources name %s", held.name), remedy)
		}
	}
	if slots == nil {
		return nil
	}
	others, _ := h.Flows() // an unreadable flow does not run
	for _, other := range others {
		if other.ID == flow.ID {
			continue
		}
		for _, held := range slotsOf(ctx, h, other) {
			if slices.Contains(slots, held) {
				return connectors.WithRemedy(fmt.Errorf("the flow %q already reads %s", other.Name, held.name), remedy)
			}
		}
	}
	return nil
}

// slotsOf passes over a source that cannot be reached, which other checks report.
func slotsOf(ctx context.Context, h *home.Home, flow graph.Flow) (slots []slot) {
	conns := plan.NewConnections(flow, h.Connector(nil))
	defer func() { _ = conns.Close() }() // nothing was written
	for _, name := range retainingSources(h, flow) {
		conn, err := conns.Conn(ctx, name)
		if err != nil || conn.(connectors.Retainer).SharedHold() == "" {
			continue
		}
		identity, err := conns.Identity(ctx, name)
		if planned, _ := plan.Build(ctx, flow, conns); err == nil && planned.LogTables(name) != nil {
			slots = append(slots, slot{identity.Server, conn.(connectors.Retainer).SharedHold()})
		}
	}
	return slots
}

// Release frees what a flow holds at its sources. One that cannot be reached gives a warning.
func Release(ctx context.Context, flow graph.Flow, connect home.Connector) (warnings []string, err error) {
	limited, cancel := context.WithTimeout(ctx, ReleaseTimeout)
	defer cancel()
	err = ingest.Release(limited, flow, connect)
	if err != nil && ctx.Err() == nil {
		return []string{fmt.Sprintf("any triggers, change records and replication slots of the flow with id %s are left in its sources: %v", flow.ID, err)}, nil
	}
	return nil, err
}

// ErrResetRunning refuses to reset a running flow.
func ErrResetRunning(name string) error {
	return connectors.WithRemedy(errors.New("the flow is running"), "first run: stop %s; or reload one table with: reset %[1]s --table TABLE", name)
}

// ResetError makes the warnings of [Release] the error of a reset.
func ResetError(warnings []string, err error) error {
	if len(warnings) == 0 {
		return err
	}
	left := fmt.Errorf("its progress is discarded, but %s", strings.Join(warnings, "; "))
	return connectors.WithRemedy(left, "once the source can be reached, reset or start the flow")
}
