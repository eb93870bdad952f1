package postgres

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/connectors/connectortest"
)

func TestANewTableHoldsEveryValueOfItsFields(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	var fields []connectors.Column
	var want []string
	for i, c := range []struct {
		field connectors.Column
		want  string
	}{
		{connectors.Column{Kind: connectors.KindText, Length: 9}, "character varying(9) C"},
		{connectors.Column{Kind: connectors.KindText, Length: 65535, Native: "text", Driver: "mysql"}, "text"},
		{connectors.Column{Kind: connectors.KindInt, Bits: 8, Unsigned: true}, "smallint"},
		{connectors.Column{Kind: connectors.KindInt, Bits: 32, Unsigned: true}, "bigint"},
		{connectors.Column{Kind: connectors.KindInt, Bits: 64, Unsigned: true}, "numeric(20,0)"},
		{connectors.Column{Kind: connectors.KindFloat, Bits: 32}, "real"},
		{connectors.Column{Kind: connectors.KindDecimal}, "numeric"},
		{connectors.Column{Kind: connectors.KindDecimal, Precision: 65, Scale: 30}, "numeric(65,30)"},
		{connectors.Column{Kind: connectors.KindTime}, "interval"},
		{connectors.Column{Kind: connectors.KindInstant, Scale: 3}, "timestamp with time zone"},
		{connectors.Column{Kind: connectors.KindObjectID}, "text"},
		{connectors.Column{Kind: connectors.KindBSON, Length: connectors.UUIDLength}, "uuid"},
		{connectors.Column{Kind: connectors.KindArray}, "jsonb"},
	} {
		c.field.Name = fmt.Sprint("c", i)
		fields, want = append(fields, c.field), append(want, c.want)
	}
	f.openTarget(specOf(fields...))
	f.expectColumnTypes("t", want...)
	f.must(f.checkTarget(specOf(fields...)))
}

func TestANewTableKeepsThePostgresTypesThatItsDatabaseHas(t *testing.T) {
	t.Parallel()
	const common = `CREATE EXTENSION citext; CREATE TYPE "Both" AS ENUM ('a');`
	source := newFixture(t, common+`CREATE TYPE mood AS ENUM ('ok'); CREATE DOMAIN cents AS numeric(9,2);
		CREATE TABLE s (id citext PRIMARY KEY, a "Both", b mood, c mood[], d cents, e time(2), f json, g int4range, h regclass, i citext)`)
	f, spec := newFixture(t, common), source.specLike("s", "t")
	f.openTarget(spec)
	f.expectColumnTypes("t", "text C", `"Both"`, "text", "text[]", "numeric(9,2)", "time(2) without time zone", "json", "int4range", "text", "citext")
	f.must(f.checkTarget(spec))
}

func TestNamesThatTheServerWouldChangeAreRefused(t *testing.T) {
	t.Parallel()
	longest := strings.Repeat("n", maxTargetName)
	f := newFixture(t, "CREATE TABLE "+longest+" (id int PRIMARY KEY); INSERT INTO "+longest+" VALUES (1); CREATE SEQUENCE taken")
	spec := looseSpec("id")
	spec.Table.Name = longest + "2"
	_, openErr := f.conn.OpenTarget(f.ctx, spec)
	_, inspectErr := f.conn.Inspect(f.ctx, spec.Table.Name)
	for _, err := range []error{f.checkTarget(spec), openErr, inspectErr, f.conn.Clear(f.ctx, spec.Table.Name), f.conn.Drop(f.ctx, spec.Table.Name)} {
		f.expectRefusal(err, "63 bytes")
	}
	f.expectAnswer("SELECT count(*) FROM "+longest, "1")
	f.expectRefusal(f.checkTarget(looseSpec("id", strings.Repeat("é", 32))), "63 bytes")
	f.expectRefusal(f.checkTarget(looseSpec("id", "xmin")), "system column")
	f.expectRefusal(f.openTarget(looseSpec("id", "ID")).Alter(f.ctx, []connectors.ColumnChange{{To: connectors.Column{Name: longest + "2"}}}), "63 bytes")
	spec.Table.Name = "taken"
	_, err := f.conn.OpenTarget(f.ctx, spec)
	f.expectRefusal(err, "already exists", "sequence")
}

func TestTheWidestTableIsWrittenAndAWiderOneRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	var fields []connectors.Column
	var row connectors.Record
	for i := range maxTargetColumns {
		fields = append(fields, connectors.Column{Name: fmt.Sprint("c", i), Kind: connectors.KindInt, Bits: 16})
		row.Names, row.Values = append(row.Names, fields[i].Name), append(row.Values, connectors.Int(int64(i)))
	}
	f.expectRefusal(f.checkTarget(specOf(append(fields, connectors.Column{Name: "more"})...)), "at most 1600 columns")
	f.apply(f.openTarget(specOf(fields...)), upsertsOf(false, row))
	f.expectAnswer("SELECT c1599 FROM t", "1599")
}

func TestFlowsThatCreateOneTableAtOnceShareIt(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "")
	var flows errgroup.Group
	memos := make([]string, 4)
	for i := range memos {
		flows.Go(func() error {
			opened, err := f.conn.OpenTarget(f.ctx, looseSpec("id"))
			if err == nil {
				memos[i] = string(connectors.Memo(opened))
			}
			return err
		})
	}
	f.must(flows.Wait())
	for _, memo := range memos {
		f.expectAnswer("SELECT '1:' || obj_description('t'::regclass)", memo)
	}
}

func TestATableThatCouldLoseAWriteIsRefused(t *testing.T) {
	t.Parallel()
	f := newFixture(t, "CREATE TABLE s (id int PRIMARY KEY, v numeric(6,2))")
	const like = "CREATE TABLE t (LIKE s INCLUDING ALL); "
	for setup, reason := range map[string]string{
		"CREATE VIEW t AS TABLE s":                                                  "is a view",
		like + "ALTER TABLE t SET UNLOGGED":                                         "SET LOGGED",
		like + "CREATE TABLE child () INHERITS (t)":                                 "is inherited",
		like + "CREATE RULE quiet AS ON INSERT TO t DO INSTEAD NOTHING":             "has rules",
		like + "ALTER TABLE t ALTER v TYPE numeric(6,1)":                            "cannot hold every",
		like + "ALTER TABLE t DROP v":                                               `no column "v"`,
		like + "ALTER TABLE t ADD w int NOT NULL":                                   "NOT NULL with no default",
		"CREATE TABLE t (LIKE s); CREATE UNIQUE INDEX ON t (id) WHERE v > 0":        "no unique index",
		"CREATE TABLE t (LIKE s, PRIMARY KEY (id) DEFERRABLE)":                      "deferrable",
		"CREATE TABLE t (id int PRIMARY KEY, v int GENERATED ALWAYS AS IDENTITY)":   "GENERATED BY DEFAULT",
		"CREATE TABLE t (id int PRIMARY KEY GENERATED ALWAYS AS (v) STORED, v int)": "generates its key",
	} {
		f.exec(setup)
		f.expectRefusal(f.checkTarget(f.specLike("s", "t")), reason)
		f.exec("ALTER TABLE t RENAME TO old; CREATE SCHEMA gone; ALTER TABLE old SET SCHEMA gone; DROP SCHEMA gone CASCADE")
	}
}

func TestAnExistingTableKeepsItsOwnColumnsAndPartitions(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, v int, twice int GENERATED ALWAYS AS (v * 2) STORED, origin text DEFAULT 'feed')
			PARTITION BY RANGE (id);
		CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10); CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)`)
	spec := looseSpec("id", "v", "twice")
	if findings := f.conn.CheckTarget(f.ctx, spec); findings.Problems != nil || len(findings.Warnings) != 2 {
		t.Errorf("want a warning for the identity and one for the generated column, got %v", findings)
	}
	row := func(id, v int) connectors.Record { return connectortest.Row("id", id, "v", v, "twice", 0) }
	target := f.openTarget(spec)
	f.apply(target, upsertsOf(true, row(5, 1), row(15, 1), row(25, 1), row(6, 1)), 2)
	f.apply(target, append(upsertsOf(false, row(15, 4)), deleteOf(6)...))
	f.expectTable("(5,1,2,feed)", "(15,4,8,feed)")
}

func TestAlterConvertsTheRowsOrChangesNothing(t *testing.T) {
	t.Parallel()
	f := newFixture(t, `CREATE TABLE t (id int PRIMARY KEY, a text DEFAULT 'x' NOT NULL, b date, c varchar(9)); INSERT INTO t VALUES (1, '7', '2025-03-01', 'long');
		CREATE TABLE s (key text PRIMARY KEY, a int, b jsonb, short varchar(2))`)
	target, to := f.openTarget(f.specLike("t", "t")), f.describe("s").Columns
	f.must(target.Alter(f.ctx, []connectors.ColumnChange{{From: "id", To: to[0]}, {From: "a", To: to[1]}, {From: "b", To: to[2]}}))
	f.expectRefusal(target.Alter(f.ctx, []connectors.ColumnChange{{From: "c", To: to[3]}}), "too long", "clean_table()")
	f.expectColumnTypes("t", "text C", "integer", "jsonb", "character varying(9)")
	f.apply(target, upsertsOf(false, connectortest.Row("key", "k", "c", "new")))
	f.expectTable(`(1,7,"""2025-03-01""",long)`, "(k,,,new)")
}
