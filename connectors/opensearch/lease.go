package opensearch

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/http"
	"sync/atomic"

	"tap/connectors"
)

// A version is the lease's epoch, followed by this many bits that count the epoch's requests.
const requestBits = 32

// holder is the flow and the epoch that a connection writes for.
type holder struct {
	flow     string
	epoch    int64
	requests atomic.Int64
}

// storedLease is a lease's document, with what a conditional write of it needs.
type storedLease struct {
	Lease       connectors.Lease `json:"_source"`
	Sequence    int64            `json:"_seq_no"`
	PrimaryTerm int64            `json:"_primary_term"`
}

func (c *conn) leasesPath() string { return pathOf(c.own("leases")) }

func (c *conn) readLease(ctx context.Context, flow string) (stored storedLease, err error) {
	err = c.call(ctx, http.MethodGet, c.leasesPath()+"/_doc"+pathOf(flow), nil, &stored)
	if statusOf(err) == http.StatusNotFound {
		return stored, nil
	}
	return stored, err
}

func (c *conn) Lease(ctx context.Context, flow string) (connectors.Lease, error) {
	stored, err := c.readLease(ctx, flow)
	return stored.Lease, err
}

func (c *conn) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	var none connectors.Lease
	stored, err := c.readLease(ctx, flow)
	if err != nil {
		return err
	}
	path := fmt.Sprintf("%s/_doc%s?if_seq_no=%d&if_primary_term=%d", c.leasesPath(), pathOf(flow), stored.Sequence, stored.PrimaryTerm)
	switch {
	case stored.Lease != old:
		return connectors.ErrLeaseLost
	case old == none:
		err = c.createLease(ctx, flow, next)
	case next == none:
		err = c.call(ctx, http.MethodDelete, path, nil, nil)
	default:
		err = c.call(ctx, http.MethodPut, path, next, nil)
	}
	if statusOf(err) == http.StatusConflict {
		return connectors.ErrLeaseLost
	}
	if err != nil || next.Epoch == old.Epoch {
		return err
	}
	c.holder.Store(&holder{flow: flow, epoch: next.Epoch})
	return c.removeWriters(ctx, flow)
}

// removeWriters names each index, since an account may have no rights on the others.
func (c *conn) removeWriters(ctx context.Context, flow string) error {
	var written map[string]index
	if err := c.call(ctx, http.MethodGet, pathOf(c.writers(flow))+"*/_alias?expand_wildcards=all", nil, &written); err != nil {
		return err
	}
	var actions []object
	for name := range written {
		actions = append(actions, aliasAction("remove", name, c.writers(flow)+"*"))
	}
	if actions == nil {
		return nil
	}
	err := c.changeAliases(ctx, actions...)
	if statusOf(err) == http.StatusNotFound { // one has gone meanwhile, and the others may still be there
		return connectors.Transient(err)
	}
	return err
}

func (c *conn) createLease(ctx context.Context, flow string, lease connectors.Lease) error {
	err := c.call(ctx, http.MethodHead, c.leasesPath(), nil, nil)
	if statusOf(err) == http.StatusNotFound {
		err = c.call(ctx, http.MethodPut, c.leasesPath(), object{
			"settings": object{"number_of_shards": 1, "auto_expand_replicas": "0-2", "translog.durability": "request", "hidden": true},
			"mappings": object{"enabled": false},
		}, nil)
	}
	// Another flow may just have made the index.
	if err != nil && c.call(ctx, http.MethodHead, c.leasesPath(), nil, nil) != nil {
		return err
	}
	return c.call(ctx, http.MethodPut, c.leasesPath()+"/_create"+pathOf(flow), lease, nil)
}

// checkLease comes before a change that is not sent to a writer's alias.
func (c *conn) checkLease(ctx context.Context) error {
	h := c.holder.Load()
	if h == nil {
		return nil
	}
	found, err := c.Lease(ctx, h.flow)
	if err == nil && found.Epoch != h.epoch {
		return connectors.ErrLeaseLost
	}
	return err
}

// writers starts the names of all the aliases that a flow writes to.
func (c *conn) writers(flow string) string {
	sum := sha256.Sum256([]byte(flow))
	return c.own(fmt.Sprintf("%s%x-", writerAlias, sum[:6]))
}

func (c *conn) writer(table string) string {
	h := c.holder.Load()
	if h == nil {
		return c.own(writerAlias + table)
	}
	return fmt.Sprintf("%s%d-%s", c.writers(h.flow), h.epoch, table)
}

// nextVersion is above that of every earlier request of the flow, or zero with no lease.
func (c *conn) nextVersion() (int64, error) {
	h := c.holder.Load()
	if h == nil {
		return 0, nil
	}
	request := h.requests.Add(1)
	if request >= 1<<requestBits {
		return 0, fmt.Errorf("the epoch has no versions left: %w", connectors.ErrLeaseLost)
	}
	return h.epoch<<requestBits | request, nil
}
