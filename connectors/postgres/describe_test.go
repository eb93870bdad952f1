package postgres

import (
	"slices"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

func TestDescribesTypesThroughDomainsAndArrays(t *testing.T) {
	testserver.NeedPostgres(t, 15) // for a negative scale
	f := newFixture(t, `CREATE TYPE mood AS ENUM ('low', 'high'); CREATE DOMAIN price AS numeric(8,2); CREATE DOMAIN fee AS price;
		CREATE DOMAIN pair AS int[];
		CREATE TABLE t (a fee, b fee[], c pair, d pair[], e mood, f mood[], g box[], h timestamptz(3), i numeric(2,-3), j varchar(9)[], k int2vector)`)
	want := []connectors.Column{
		{Native: "numeric(8,2)", Kind: connectors.KindDecimal, Precision: 8, Scale: 2},
		{Native: "numeric(8,2)[]", Kind: connectors.KindArray},
		{Native: "integer[]", Kind: connectors.KindArray},
		{Native: "text[]", Kind: connectors.KindArray},
		{Native: "public.mood", Kind: connectors.KindText, Length: 63},
		{Native: "public.mood[]", Kind: connectors.KindArray},
		{Native: "box[]", Kind: connectors.KindText},
		{Native: "timestamp(3) with time zone", Kind: connectors.KindInstant, Scale: 3},
		{Native: "numeric(2,-3)", Kind: connectors.KindDecimal, Precision: 5},
		{Native: "character varying(9)[]", Kind: connectors.KindArray},
		{Native: "int2vector", Kind: connectors.KindText},
	}
	for i := range want {
		want[i].Name, want[i].Driver, want[i].Nullable = string(rune('a'+i)), "postgres", true
	}
	if got := f.describe("t").Columns; !slices.EqualFunc(got, want, connectors.Column.Equal) {
		t.Errorf(" got %+v\nwant %+v", got, want)
	}
}

func TestKeyIsAnIndexThatIdentifiesEveryRow(t *testing.T) {
	f := newFixture(t, `CREATE TABLE t (a int UNIQUE, b int NOT NULL, c int NOT NULL, d text NOT NULL);
		CREATE UNIQUE INDEX ON t (b) WHERE b > 0; CREATE UNIQUE INDEX ON t (lower(d)); CREATE UNIQUE INDEX ON t (c, b) INCLUDE (a)`)
	if key := f.describe("t").Key; !slices.Equal(key, []string{"c", "b"}) {
		t.Errorf("the key is %q", key)
	}
}

func TestListsOneSchemaWithoutPartitions(t *testing.T) {
	f := newFixture(t, `CREATE SCHEMA "Odd ""one"; CREATE TABLE elsewhere (); SET LOCAL search_path = "Odd ""one";
		CREATE TABLE "Parts" (id int) PARTITION BY HASH (id); CREATE TABLE part PARTITION OF "Parts" FOR VALUES WITH (MODULUS 1, REMAINDER 0);
		CREATE VIEW a_view AS SELECT 1; CREATE SEQUENCE numbers`)
	names, err := f.connect(connectors.Options{"schema": `Odd "one`}).Tables(f.ctx)
	if err != nil || !slices.Equal(names, []string{"Parts", "a_view"}) {
		t.Errorf("Tables = %q, %v", names, err)
	}
	_, err = f.tryConnect(connectors.Options{"schema": "odd"})
	f.expectRefusal(err, `has no schema "odd"`)
}
