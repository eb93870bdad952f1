package control

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
)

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
	sources := c.retainingSources(flow)
	all := make([]Retained, len(sources))
	var group sync.WaitGroup
	for i, source := range sources {
		group.Go(func() { all[i] = c.askRetained(ctx, source, flow.ID) })
	}
	group.Wait()
	return slices.DeleteFunc(all, func(r Retained) bool { return r.Bytes == nil && r.Error == "" })
}

func (c *Controller) askRetained(ctx context.Context, dataSource, consumer string) Retained {
	retained := Retained{DataSource: dataSource}
	conn, err := c.connector()(ctx, dataSource, 0)
	if err == nil {
		defer conn.Close()
		var bytes int64
		var holds bool
		if bytes, holds, err = conn.(connectors.Retainer).Retained(ctx, consumer); holds {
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
func (c *Controller) retainingSources(flow graph.Flow) []string {
	return slices.DeleteFunc(flow.Reads(), func(name string) bool {
		source, err := c.home.DataSource(name)
		if err != nil || !flow.FollowsChanges() {
			return true
		}
		driver, err := c.home.Driver(source.Driver)
		return err != nil || !driver.Retains
	})
}
