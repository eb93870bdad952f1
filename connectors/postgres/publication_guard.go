package postgres

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/internal/await"
)

const guardInterval = time.Second

// hazardsQuery finds, with no lock, why the server would refuse an update or a
// delete on account of the publication $1. It gives whether the publication leaves
// out stored generated columns, which counts from version 18, and its tables that
// have a part with no replica identity, or with a virtual column in it.
const hazardsQuery = `SELECT to_jsonb(pub) @> '{"pubgencols": "n"}', array(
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

// protectWriters mends the consumer's own publication where it makes an
// application's writes fail. A table that it takes out has lapsed, so the log
// either publishes and reloads it, or stops with the reason why it cannot.
func (c *conn) protectWriters(ctx context.Context, name string) {
	if c.givenPublication != "" {
		return
	}
	var omitsGenerated bool
	var tables []string
	err := c.queryRow(ctx, hazardsQuery, []any{name}, &omitsGenerated, &tables)
	if omitsGenerated {
		err = c.changeCatalog(ctx, alterPublication(name)+" SET "+publishGenerated)
	}
	err = errors.Join(err, c.unpublish(ctx, name, tables))
	if err != nil && ctx.Err() == nil && !connectors.IsTransient(err) && !errors.Is(err, pgx.ErrNoRows) {
		c.log.WarnOnce("the publication " + name + " may make updates and deletes fail, and cannot be changed: " + err.Error())
	}
}

// guardPublication protects writers now and until stop. It goes by the clock,
// because nothing reads the log while a target stalls.
func (c *conn) guardPublication(ctx context.Context, name string) (stop func()) {
	c.protectWriters(ctx, name)
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var guard sync.WaitGroup
	guard.Go(func() {
		for await.Sleep(ctx, guardInterval) == nil {
			c.protectWriters(ctx, name)
		}
	})
	return func() {
		cancel()
		guard.Wait()
	}
}
