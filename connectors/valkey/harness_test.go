package valkey_test

import (
	"context"
	"crypto/rand"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/valkey"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func TestTarget(t *testing.T) {
	server := testserver.PrivateValkey(t)
	connectortest.Target(t, func(t *testing.T) connectortest.Harness {
		server.Do(t, "FLUSHALL")
		return connectortest.Harness{Driver: valkey.Driver(), Options: server.Options, Database: database{server}, Schemaless: true, Skips: map[string]string{
			"AppendsRowsWithNoKey":          "rows with no key are refused",
			"RejectsARowAndWritesTheOthers": "a string holds any row; see TestAKeyOfAnotherTypeIsARowError",
		}}
	})
}

// database reaches the server by its own client.
type database struct{ *testserver.ValkeyServer }

func (d database) stored(t testing.TB, table string) map[string]connectors.Record {
	rows := map[string]connectors.Record{}
	for key, text := range d.Strings(t, table+":") {
		rows[key] = connectortest.JSONRow(t, text)
	}
	return rows
}

func (d database) matching(t testing.TB, table string, match connectors.Record) (string, connectors.Record) {
	for key, row := range d.stored(t, table) {
		if row.Key(match.Names).ID() == connectors.Key(match.Values).ID() {
			return key, row
		}
	}
	t.Fatalf("no row matches %v", match)
	return "", connectors.Record{}
}

func (database) Create(testing.TB, connectors.Table) {}

func (d database) Drop(t testing.TB, table string) {
	for _, key := range d.Do(t, "KEYS", table+":*").([]any) {
		d.Do(t, "DEL", key.(string))
	}
}

func (d database) Insert(t testing.TB, table string, rows ...connectors.Record) {
	for _, row := range rows {
		id := rand.Text()
		if row.Index("id") >= 0 {
			id = row.Get("id").String()
		}
		d.Do(t, "SET", table+":"+id, row.String())
	}
}

func (d database) Update(t testing.TB, table string, match, set connectors.Record) {
	key, row := d.matching(t, table, match)
	for i, name := range set.Names {
		row = row.With(name, set.Values[i])
	}
	d.Do(t, "SET", key, row.String())
}

func (d database) Delete(t testing.TB, table string, match connectors.Record) {
	key, _ := d.matching(t, table, match)
	d.Do(t, "DEL", key)
}

func (d database) Rows(t testing.TB, table string) (rows []connectors.Record) {
	for _, row := range d.stored(t, table) {
		// The suite looks there for a row's own _id.
		rows = append(rows, row.With(connectors.SourceIDField, row.Get(connectors.IDField)))
	}
	return rows
}

type fixture struct {
	*testing.T
	server *testserver.ValkeyServer
	ctx    context.Context
}

func newFixture(t *testing.T, args ...string) fixture {
	t.Parallel()
	return fixture{t, testserver.PrivateValkey(t, args...), t.Context()}
}

func (f fixture) try(options ...connectors.Options) (connectors.Cache, error) {
	conn, err := connectortest.Connect(f.ctx, f, valkey.Driver(), f.Output(), append([]connectors.Options{f.server.Options}, options...)...)
	cache, _ := conn.(connectors.Cache)
	return cache, err
}

func (f fixture) connect(options ...connectors.Options) connectors.Cache {
	f.Helper()
	cache, err := f.try(options...)
	expect.NoError(f, err)
	return cache
}

func specOf(table string, kinds ...connectors.Kind) connectors.TargetSpec {
	spec := connectors.TargetSpec{Table: connectors.Table{Name: table}}
	for i, kind := range kinds {
		spec.Table.Key = append(spec.Table.Key, string(rune('a'+i)))
		spec.Table.Columns = append(spec.Table.Columns, connectors.Column{Name: spec.Table.Key[i], Kind: kind})
	}
	return spec
}

func (f fixture) open(cache connectors.Cache, spec connectors.TargetSpec) connectors.Target {
	f.Helper()
	target, err := cache.OpenTarget(f.ctx, spec)
	expect.NoError(f, err)
	return target
}

func (f fixture) put(target connectors.Target, value string, key ...connectors.Value) error {
	f.Helper()
	rejections, err := target.Write(f.ctx, []connectors.Write{{Key: key, Row: connectortest.Row("v", value), New: true}})
	expect.Equal(f, len(rejections), 0)
	return err
}

func (f fixture) expectMention(err error, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "s3cret") {
			f.Errorf("got %v, want an error with %q and no password", err, part)
		}
	}
}
