package postgres

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
)

var _ connectors.Leaser = (*conn)(nil)

func (c *conn) Lease(ctx context.Context, flow string) (connectors.Lease, error) {
	var lease connectors.Lease
	err := c.queryRow(ctx, "SELECT epoch, sequence, nonce FROM "+c.leaseTable()+" WHERE flow = $1::text", []any{flow}, &lease.Epoch, &lease.Sequence, &lease.Nonce)
	if errors.Is(err, pgx.ErrNoRows) || errorCode(err) == codeNoTable {
		return lease, nil
	}
	return lease, c.explainLease(err)
}

// SwapLease ends the flow's old transactions for a role with no lease too, as
// its writes would wait for their locks just the same.
func (c *conn) SwapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	swapErr := c.swapLease(ctx, flow, old, next)
	raised := newFence(c.schema, flow, next.Epoch)
	if errors.Is(swapErr, connectors.ErrNoLeases) {
		raised.epoch = 0
	} else if swapErr != nil {
		return swapErr
	}
	if present := c.fence.Load(); present != nil && *present == raised {
		return swapErr
	}
	if err := c.endTransactions(ctx, raised); err != nil {
		return err
	}
	c.fence.Store(&raised)
	return swapErr
}

func (c *conn) swapLease(ctx context.Context, flow string, old, next connectors.Lease) error {
	statement := c.swapStatement(flow, old, next)
	swapped, err := c.exec(ctx, asRoleAllows, statement)
	if errorCode(err) == codeNoTable {
		if old != (connectors.Lease{}) {
			return connectors.ErrLeaseLost
		}
		if next == old {
			return nil
		}
		if err := c.createLeaseTable(ctx); err != nil {
			return err
		}
		swapped, err = c.exec(ctx, asRoleAllows, statement)
	}
	if err == nil && swapped == 0 {
		return connectors.ErrLeaseLost
	}
	return c.explainLease(err)
}

// swapStatement counts one row if it finds the old lease.
func (c *conn) swapStatement(flow string, old, next connectors.Lease) string {
	var none connectors.Lease
	values := func(lease connectors.Lease) string {
		return fmt.Sprintf("(%s, %d, %d, %s)", quoteText(flow), lease.Epoch, lease.Sequence, quoteText(lease.Nonce))
	}
	const columns = "(flow, epoch, sequence, nonce)"
	switch {
	case old == none && next == none:
		return fmt.Sprintf("SELECT WHERE NOT EXISTS (SELECT FROM %s WHERE flow = %s)", c.leaseTable(), quoteText(flow))
	case old == none:
		return fmt.Sprintf("INSERT INTO %s %s VALUES %s ON CONFLICT DO NOTHING", c.leaseTable(), columns, values(next))
	case next == none:
		return fmt.Sprintf("DELETE FROM %s WHERE %s = %s", c.leaseTable(), columns, values(old))
	default:
		return fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s = %[4]s", c.leaseTable(), columns, values(next), values(old))
	}
}

func (c *conn) leaseTable() string { return c.qualified(connectors.LeaseTable) }

// leaseTableDefinition has a primary key, without which a publication of all
// tables would refuse its updates. Anyone may read it, or it would fail their pg_dump.
func (c *conn) leaseTableDefinition() string {
	return fmt.Sprintf("CREATE TABLE %s (flow text PRIMARY KEY, epoch bigint NOT NULL, sequence bigint NOT NULL, nonce text NOT NULL); GRANT SELECT ON %[1]s TO PUBLIC", c.leaseTable())
}

func (c *conn) leaseGrant() string { return c.grant("SELECT, INSERT, UPDATE, DELETE", c.leaseTable()) }

// createLeaseTable settles for a table that another flow has made meanwhile.
func (c *conn) createLeaseTable(ctx context.Context) error {
	subscribed, err := c.hasSubscriberToNewTables(ctx)
	if err != nil {
		return err
	}
	if subscribed {
		return connectors.WithRemedy(fmt.Errorf("%w: a new table in the schema %q would be published, and stop a subscriber that lacks it", connectors.ErrNoLeases, c.schema),
			"on each subscriber and then here, run %s; here, also run %s", c.leaseTableDefinition(), c.leaseGrant())
	}
	_, err = c.exec(ctx, asRoleAllows, c.leaseTableDefinition())
	switch errorCode(err) {
	case codeTableExists, codeObjectExists, codeDuplicateKey:
		return nil
	case codeNoPrivilege, codeRaisedByScript: // an event trigger may forbid DDL
		return connectors.WithRemedy(fmt.Errorf("%w: %w", connectors.ErrNoLeases, err), "run %s; %s", c.leaseTableDefinition(), c.leaseGrant())
	default:
		return c.explainLease(err)
	}
}

// hasSubscriberToNewTables reports whether a publication takes in every new table
// of the schema, while a slot that no flow made may be reading it.
func (c *conn) hasSubscriberToNewTables(ctx context.Context) (subscribed bool, err error) {
	published := "EXISTS (SELECT FROM pg_publication WHERE puballtables)"
	if c.version >= versionWithSchemaPublications {
		published += " OR EXISTS (SELECT FROM pg_publication_namespace JOIN pg_namespace n ON n.oid = pnnspid WHERE nspname = " + quoteText(c.schema) + ")"
	}
	err = c.queryRow(ctx, "SELECT ("+published+`) AND EXISTS (SELECT FROM pg_replication_slots
		WHERE database = current_database() AND plugin = 'pgoutput' AND slot_name !~ '^tap_.*_[0-9a-f]{8}$')`, nil, &subscribed)
	return subscribed, err
}

func (c *conn) explainLease(err error) error {
	switch errorCode(err) {
	case codeNoPrivilege:
		return connectors.WithRemedy(fmt.Errorf("%w: %w", connectors.ErrNoLeases, err), "run %s", c.leaseGrant())
	case codeReadOnly:
		return connectors.Transient(withPrimaryRemedy(err))
	default:
		return err
	}
}
