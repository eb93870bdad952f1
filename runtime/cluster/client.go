package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/converter"

	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/home"
)

// A client that waits looks again after a pause that grows between these.
const (
	firstPause = 20 * time.Millisecond
	lastPause  = 250 * time.Millisecond
)

// Client reads and changes the flows in Temporal, and knows them by name. A method
// wraps [home.ErrNotFound] for a flow that the cluster does not have.
type Client struct {
	settings Settings
	// home is only for temporary files.
	home *home.Home

	mu   sync.Mutex
	conn client.Client
	// assumed has the definitions that a plan would hand over, and nil for a flow that it would delete.
	assumed map[string]*control.Definition
}

// Flags are those of the command line that lead to this cluster.
func (c *Client) Flags() string {
	flags := "--temporal " + c.settings.Address
	if namespace := c.settings.namespace(); namespace != client.DefaultNamespace {
		flags += " --temporal-namespace " + namespace
	}
	return flags
}

func (c *Client) connect(ctx context.Context) (_ client.Client, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		c.conn, err = c.settings.dial(ctx, "", slog.New(slog.DiscardHandler))
	}
	return c.conn, err
}

// call gives do a connection, and the time that Temporal may take by itself.
func (c *Client) call(ctx context.Context, do func(context.Context, client.Client) error) error {
	conn, err := c.connect(ctx)
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return c.settings.explain(ctx, do(limited, conn))
}

// view is a flow's record, brought up to date with its holders' heartbeats.
type view struct {
	record
	definition control.Definition
}

func (v view) running() bool { return v.Status == control.StatusRunning }

// describe gives the run of a flow's workflow that is open. One may give way to the next during the call.
func (c *Client) describe(ctx context.Context, name string) (described *workflowservice.DescribeWorkflowExecutionResponse, err error) {
	err = c.call(ctx, func(ctx context.Context, conn client.Client) error {
		return await.Every(ctx, firstPause, func() (bool, error) {
			description, err := conn.DescribeWorkflow(ctx, flowIDPrefix+name, "")
			if err == nil {
				described = description.RawResponse
			}
			return described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_CONTINUED_AS_NEW, err
		})
	})
	if is[*serviceerror.NotFound](err) || err == nil && described.GetWorkflowExecutionInfo().GetStatus() != enums.WORKFLOW_EXECUTION_STATUS_RUNNING {
		return nil, fmt.Errorf("flow %q %w on the cluster", name, home.ErrNotFound)
	}
	return described, err
}

func (c *Client) read(ctx context.Context, name string) (v view, err error) {
	described, err := c.describe(ctx, name)
	if err != nil {
		return v, err
	}
	payloads := converter.GetDefaultDataConverter()
	err = payloads.FromPayload(described.GetWorkflowExecutionInfo().GetMemo().GetFields()[recordMemoName], &v.record)
	if v.Version > recordVersion {
		return v, errNewer
	} else if err != nil || v.Version == 0 {
		return v, fmt.Errorf("the workflow %s%s is not one that tap made", flowIDPrefix, name)
	}
	for _, lease := range described.GetPendingActivities() {
		if details := lease.GetHeartbeatDetails(); details != nil {
			var latest progress
			if err = payloads.FromPayloads(details, &latest); err == nil {
				err = v.merge(latest)
			}
			if err != nil {
				return v, err
			}
		}
	}
	v.definition, err = decodeDefinition(v.Definition)
	return v, err
}

// watch looks at a flow until done reports true or an error, or ctx ends.
func (c *Client) watch(ctx context.Context, name string, done func(view) (bool, error)) error {
	return await.Doubling(ctx, firstPause, lastPause, func() (bool, error) {
		v, err := c.read(ctx, name)
		if err != nil {
			return false, err
		}
		return done(v)
	})
}

// Find reads a flow.
func (c *Client) Find(ctx context.Context, name string) (control.Placed, error) {
	v, err := c.read(ctx, name)
	if err != nil {
		return control.Placed{}, err
	}
	return control.Placed{Definition: v.definition, Observed: v.observation(), Ledger: v.Ledger}, nil
}

// List reads every flow, but may lack one that was added a moment ago.
func (c *Client) List(ctx context.Context) (all []control.Placed, err error) {
	names, err := c.names(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		if placed, err := c.Find(ctx, name); err == nil {
			all = append(all, placed)
		} else if !isNotFound(err) {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
	}
	return c.withAssumed(all), nil
}

// assume has List give a definition in the place of the cluster's, or with nil leave the flow out.
func (c *Client) assume(name string, definition *control.Definition) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.assumed == nil {
		c.assumed = map[string]*control.Definition{}
	}
	c.assumed[name] = definition
}

func (c *Client) withAssumed(all []control.Placed) []control.Placed {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, name := range slices.Sorted(maps.Keys(c.assumed)) {
		all = slices.DeleteFunc(all, func(placed control.Placed) bool { return placed.Name == name })
		if definition := c.assumed[name]; definition != nil {
			all = append(all, control.Placed{Definition: *definition})
		}
	}
	return all
}

func (c *Client) names(ctx context.Context) (names []string, err error) {
	request := &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("WorkflowType = '%s' AND ExecutionStatus = 'Running'", flowWorkflow), PageSize: 50}
	for more := true; more && err == nil; more = len(request.NextPageToken) > 0 {
		err = c.call(ctx, func(ctx context.Context, conn client.Client) error {
			page, err := conn.ListWorkflow(ctx, request)
			for _, execution := range page.GetExecutions() {
				names = append(names, strings.TrimPrefix(execution.GetExecution().GetWorkflowId(), flowIDPrefix))
			}
			request.NextPageToken = page.GetNextPageToken()
			return err
		})
	}
	slices.Sort(names)
	return slices.Compact(names), err
}
