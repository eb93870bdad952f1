package postgres

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/internal/await"
)

// publisher reads publications, and maintains those that flows make for themselves.
type publisher struct {
	db      *pool
	catalog *catalog
	// givenPublication is the user's own, and is never changed or dropped.
	givenPublication string
}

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

func (pub *publisher) readPublication(ctx context.Context, name string) (publication, error) {
	var p publication
	err := pub.db.queryRow(ctx, `SELECT json_build_object('oid', p.oid::int8, 'all_tables', puballtables, 'via_root', pubviaroot,
		'omitted', concat_ws(', ', CASE WHEN NOT pubinsert THEN 'insert' END, CASE WHEN NOT pubupdate THEN 'update' END,
			CASE WHEN NOT pubdelete THEN 'delete' END, CASE WHEN NOT pubtruncate THEN 'truncate' END),
		'tables', (SELECT json_object_agg(prrelid, json_build_object('oid', oid::int8, 'row_filter', prqual IS NOT NULL, 'columns', prattrs IS NOT NULL))
			FROM pg_publication_rel WHERE prpubid = p.oid),
		'schemas', (SELECT json_object_agg(pnnspid, json_build_object('oid', oid::int8)) FROM pg_publication_namespace WHERE pnpubid = p.oid))
		FROM pg_publication p WHERE pubname = $1::text`, []any{name}, &p)
	p.name = name
	if errors.Is(err, pgx.ErrNoRows) {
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
func (p publication) entryOf(ancestors []ancestor) (oldest uint32) {
	if p.AllTables {
		return p.OID
	}
	for _, table := range ancestors {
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
	if p.entryOf(table.Ancestors) == 0 {
		return connectors.WithRemedy(fmt.Errorf("the publication %s does not have %s", p.name, name), "run %s ADD TABLE ONLY %s", alterPublication(p.name), name)
	}
	if p.ViaRoot && len(table.Ancestors) > 1 && p.entryOf(table.Ancestors[1:]) != 0 {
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
func (pub *publisher) publish(ctx context.Context, p publication, tables []definition) error {
	var findings connectors.Findings
	var names []string
	for _, table := range tables {
		if name := "ONLY " + pub.db.qualified(table.Name); p.Tables[table.OID].OID == 0 && !slices.Contains(names, name) {
			findings.Refuse(pub.catalog.checkLogged(table))
			findings.Refuse(pub.catalog.checkOwned(table))
			names = append(names, name)
		}
	}
	if err := findings.Err(); err != nil {
		return err
	}
	if p.OID == 0 {
		if err := pub.createPublication(ctx, p.name); err != nil {
			return err
		}
	}
	for _, name := range names {
		if err := pub.addToPublication(ctx, p.name, name); err != nil {
			return err
		}
	}
	pub.protectWriters(ctx, p.name) // DDL may have come between the check and the lock
	return nil
}

func (pub *publisher) createPublication(ctx context.Context, name string) error {
	statement := "CREATE PUBLICATION " + quoteName(name)
	if pub.db.version >= versionWithPublishedGenerated {
		statement += " WITH " + publishGenerated
	}
	return pub.explainPublish(pub.changeCatalog(ctx, statement))
}

// addToPublication tries until it has the table's lock.
func (pub *publisher) addToPublication(ctx context.Context, name, table string) error {
	return pub.db.await(ctx, "waiting for a lock, to add tables to the publication "+name, func() (bool, error) {
		err := pub.changeCatalog(ctx, alterPublication(name)+" ADD TABLE "+table)
		if code := errorCode(err); code == codeLockTimeout || code == codeDeadlock {
			return false, nil
		}
		return true, pub.explainPublish(err)
	})
}

func (pub *publisher) explainPublish(err error) error {
	switch errorCode(err) {
	case codeNoPrivilege:
		return pub.withPublishRemedy(err)
	case codeNoTable:
		return connectors.Transient(err) // it was there a moment ago
	default:
		return err
	}
}

// unpublish tries each table once. Their names are qualified and quoted.
func (pub *publisher) unpublish(ctx context.Context, name string, tables []string) error {
	var failures []error
	for _, table := range tables {
		err := pub.changeCatalog(ctx, alterPublication(name)+" DROP TABLE ONLY "+table)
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
func (pub *publisher) changeCatalog(ctx context.Context, statement string) error {
	_, err := pub.db.exec(ctx, readWrite, "SET LOCAL synchronous_commit = local", boundLockWait, statement)
	return err
}

func (pub *publisher) dropPublication(ctx context.Context, name string) error {
	var exists bool
	if err := pub.db.queryRow(ctx, "SELECT EXISTS (SELECT FROM pg_publication WHERE pubname = $1::text)", []any{name}, &exists); err != nil || !exists {
		return err
	}
	return pub.changeCatalog(ctx, "DROP PUBLICATION IF EXISTS "+quoteName(name))
}

const orGivenPublication = "or have the tables' owner make a publication, and name it in the option publication"

func (pub *publisher) withPublishRemedy(err error) error {
	return connectors.WithRemedy(err, "run %s, "+orGivenPublication, pub.db.grant("CREATE", "DATABASE "+quoteName(pub.db.database)))
}

const guardInterval = time.Second

// blockedWritesQuery finds, with no lock, why the server would refuse an update or a
// delete on account of the publication $1. It gives whether the publication leaves
// out stored generated columns, which counts from version 18, and its tables that
// have a part with no replica identity, or with a virtual column in it.
const blockedWritesQuery = `SELECT to_jsonb(pub) @> '{"pubgencols": "n"}', array(
	WITH RECURSIVE tree (root, oid) AS (
		SELECT prrelid, prrelid FROM pg_publication_rel WHERE prpubid = pub.oid
		UNION ALL
		SELECT root, inhrelid FROM tree JOIN pg_inherits ON inhparent = tree.oid WHERE (SELECT relispartition FROM pg_class WHERE oid = inhrelid))
	SELECT DISTINCT (SELECT format('%s.%I', relnamespace::regnamespace, relname) FROM pg_class WHERE oid = root)
	FROM tree, LATERAL (SELECT * FROM pg_class WHERE oid = tree.oid LIMIT 1) p
	WHERE p.relkind = 'r' AND p.relpersistence = 'p' AND CASE p.relreplident
		WHEN 'f' THEN (SELECT true FROM pg_attribute WHERE attrelid = p.oid AND attgenerated = 'v' AND NOT attisdropped LIMIT 1)
		ELSE (SELECT true FROM pg_index i WHERE ` + isIdentityIndex + ` LIMIT 1) IS NULL END)
FROM pg_publication pub WHERE pubname = $1::text`

// protectWriters repairs the consumer's own publication where it makes an
// application's writes fail. If it takes a table out, the log notices, and either
// publishes and reloads the table or stops with the reason why it cannot.
func (pub *publisher) protectWriters(ctx context.Context, name string) {
	if pub.givenPublication != "" {
		return
	}
	var omitsGenerated bool
	var tables []string
	err := pub.db.queryRow(ctx, blockedWritesQuery, []any{name}, &omitsGenerated, &tables)
	if omitsGenerated {
		err = pub.changeCatalog(ctx, alterPublication(name)+" SET "+publishGenerated)
	}
	err = errors.Join(err, pub.unpublish(ctx, name, tables))
	if err != nil && ctx.Err() == nil && !connectors.IsTransient(err) && !errors.Is(err, pgx.ErrNoRows) {
		pub.db.log.WarnOnce("the publication " + name + " may make updates and deletes fail, and cannot be changed: " + err.Error())
	}
}

// guardPublication protects writers now and until stop. It goes by the clock,
// because nothing reads the log while a target stalls.
func (pub *publisher) guardPublication(ctx context.Context, name string) (stop func()) {
	pub.protectWriters(ctx, name)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var guard sync.WaitGroup
	guard.Go(func() {
		for await.Sleep(ctx, guardInterval) == nil {
			pub.protectWriters(ctx, name)
		}
	})
	return func() {
		cancel()
		guard.Wait()
	}
}
