package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
)

// publishGenerated is needed from version 18, which refuses the updates and deletes
// of a table whose replica identity has a generated column that is not published.
const publishGenerated = "(publish_generated_columns = stored)"

// publication says whose changes the server sends. It is read from the catalog's
// own rows, whose OIDs show a table that was taken out and put back.
type publication struct {
	name string
	// OID is zero if there is no such publication.
	OID       uint32 `json:"oid"`
	AllTables bool   `json:"all_tables"`
	// ViaRoot means that partitions go by their root's name, and that truncating one is not sent.
	ViaRoot bool `json:"via_root"`
	// Omitted lists the operations that are not published.
	Omitted string           `json:"omitted"`
	Tables  map[uint32]entry `json:"tables"`
	Schemas map[uint32]entry `json:"schemas"`
}

// entry puts a table or a schema in a publication.
type entry struct {
	OID       uint32 `json:"oid"`
	RowFilter bool   `json:"row_filter"`
	Columns   bool   `json:"columns"`
}

func (c *conn) publicationName(consumer string) string {
	if c.givenPublication != "" {
		return c.givenPublication
	}
	return c.ownName(consumer)
}

func (c *conn) readPublication(ctx context.Context, name string) (publication, error) {
	var p publication
	err := c.queryRow(ctx, `SELECT json_build_object('oid', p.oid::int8, 'all_tables', puballtables, 'via_root', pubviaroot,
		'omitted', concat_ws(', ', CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
			CASE WHEN NOT pubdelete THEN 'delete' END, CASE WHEN NOT pubtruncate THEN 'truncate' END),
		'tables', (SELECT json_object_agg(prrelid, json_build_object('oid', oid::int8, 'row_filter', prqual IS NOT NULL, 'columns', prattrs IS NOT NULL))
			FROM pg_publication_rel WHERE prpubid = p.oid),
		'schemas', (SELECT json_object_agg(pnnspid, json_build_object('oid', oid::int8)) FROM pg_publication_namespace WHERE pnpubid = p.oid))
		FROM pg_publication p WHERE pubname = $1::text`, []any{name}, &p)
	if p.name = name; errors.Is(err, pgx.ErrNoRows) {
		return p, nil
	}
	return p, err
}

// newestEntry is at least the entryOf every table.
func (p publication) newestEntry() uint32 {
	newest := p.OID
	for _, entries := range []map[uint32]entry{p.Tables, p.Schemas} {
		for _, e := range entries {
			newest = max(newest, e.OID)
		}
	}
	return newest
}

// entryOf is the OID of the oldest entry that publishes a table, or zero.
func (p publication) entryOf(lineage []ancestor) (oldest uint32) {
	if p.AllTables {
		return p.OID
	}
	for _, table := range lineage {
		for _, e := range []entry{p.Tables[table.OID], p.Schemas[table.Schema]} {
			if e.OID != 0 && (oldest == 0 || e.OID < oldest) {
				oldest = e.OID
			}
		}
	}
	return oldest
}

func alterPublication(name string) string { return "ALTER PUBLICATION " + quoteName(name) }

func (p publication) checkOperations() error {
	if p.Omitted == "" {
		return nil
	}
	return connectors.WithRemedy(fmt.Errorf("the publication %s leaves out these operations: %s", p.name, p.Omitted),
		"run %s SET (publish = 'insert, update, delete, truncate'), and reset a flow that has missed any", alterPublication(p.name))
}

// checkTable refuses a table of which the publication sends less than all.
func (p publication) checkTable(table definition) error {
	name := table.Parts[0].Name
	if p.entryOf(table.Lineage) == 0 {
		return connectors.WithRemedy(fmt.Errorf("the publication %s does not have %s", p.name, name), "run %s ADD TABLE ONLY %s", alterPublication(p.name), name)
	}
	if p.ViaRoot && len(table.Lineage) > 1 && p.entryOf(table.Lineage[1:]) != 0 {
		return connectors.WithRemedy(fmt.Errorf("the publication %s sends the changes of the partition %s under its parent's name", p.name, name),
			"read the parent, or run %s SET (publish_via_partition_root = false)", alterPublication(p.name))
	}
	for _, part := range table.Parts {
		if e := p.Tables[part.OID]; e.RowFilter || e.Columns {
			limit := map[bool]string{true: "a row filter", false: "a column list"}[e.RowFilter]
			return connectors.WithRemedy(fmt.Errorf("the publication %s has %s on %s, so its changes would not match what a load reads", p.name, limit, part.Name),
				"publish the whole table, and use filter() or exclude() in the flow")
		}
	}
	return nil
}

// publish adds to the consumer's own publication the tables that it lacks. It
// checks them first: once a table with no replica identity is published, the
// server refuses its updates and deletes.
func (c *conn) publish(ctx context.Context, p publication, tables []definition) error {
	var findings connectors.Findings
	var names []string
	for _, table := range tables {
		if name := "ONLY " + c.qualified(table.Name); p.Tables[table.OID].OID == 0 && !slices.Contains(names, name) {
			findings.Refuse(c.checkLogged(table))
			findings.Refuse(c.checkOwned(table))
			names = append(names, name)
		}
	}
	if err := findings.Err(); err != nil {
		return err
	}
	if p.OID == 0 {
		if err := c.createPublication(ctx, p.name); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := c.addToPublication(ctx, p.name, name); err != nil {
			return err
		}
	}
	c.protectWriters(ctx, p.name) // DDL may have come between the check and the lock
	return nil
}

func (c *conn) createPublication(ctx context.Context, name string) error {
	statement := "CREATE PUBLICATION " + quoteName(name)
	if c.version >= versionWithPublishedGenerated {
		statement += " WITH " + publishGenerated
	}
	return c.explainPublish(c.changeCatalog(ctx, statement))
}

// addToPublication tries until it has the table's lock.
func (c *conn) addToPublication(ctx context.Context, name, table string) error {
	return c.await(ctx, "waiting for a lock, to add tables to the publication "+name, func() (bool, error) {
		err := c.changeCatalog(ctx, alterPublication(name)+" ADD TABLE "+table)
		if code := errorCode(err); code == codeLockTimeout || code == codeDeadlock {
			return false, nil
		}
		return true, c.explainPublish(err)
	})
}

func (c *conn) explainPublish(err error) error {
	switch errorCode(err) {
	case codeNoPrivilege:
		return c.withPublishRemedy(err)
	case codeNoTable:
		return connectors.Transient(err) // it was there a moment ago
	default:
		return err
	}
}

// unpublish tries each table once. Their names are qualified and quoted.
func (c *conn) unpublish(ctx context.Context, name string, tables []string) error {
	var failures []error
	for _, table := range tables {
		err := c.changeCatalog(ctx, alterPublication(name)+" DROP TABLE ONLY "+table)
		if code := errorCode(err); code != codeNoTable && code != codeNoObject {
			failures = append(failures, err)
		}
	}
	return errors.Join(failures...)
}

// boundLockWait outlasts one deadlock_timeout, after which autovacuum gives way,
// but not two. So a CREATE INDEX CONCURRENTLY that has the lock, and comes to wait
// for this transaction, is never the one to find the deadlock and fail.
const boundLockWait = `SELECT set_config('lock_timeout', (1500 * extract(epoch FROM current_setting('deadlock_timeout')::interval))::int::text, true)`

// changeCatalog runs a statement that locks at most one table, so that no
// application waits for one lock while the statement waits for another. It does
// not wait for a standby, and works for a role that is read-only by default.
func (c *conn) changeCatalog(ctx context.Context, statement string) error {
	_, err := c.exec(ctx, readWrite, "SET LOCAL synchronous_commit = local", boundLockWait, statement)
	return err
}

func (c *conn) dropOwnPublication(ctx context.Context, consumer string) error {
	var exists bool
	name := c.ownName(consumer)
	if err := c.queryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1::text)", []any{name}, &exists); err != nil || !exists {
		return err
	}
	return c.changeCatalog(ctx, "DROP PUBLICATION IF EXISTS "+quoteName(name))
}
