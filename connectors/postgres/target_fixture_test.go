package postgres

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
)

func TestKeepsTheTargetContract(t *testing.T) {
	t.Parallel()
	connectortest.Target(t, openHarness)
}

// specLike describes rows that are like those of one table, bound for another.
func (f *fixture) specLike(like, name string) connectors.TargetSpec {
	f.Helper()
	table := f.describe(like)
	table.Name = name
	return connectors.TargetSpec{Table: table}
}

// specOf describes rows from another kind of database, keyed by their first field, for the table t.
func specOf(fields ...connectors.Column) connectors.TargetSpec {
	return connectors.TargetSpec{Table: connectors.Table{Name: "t", Columns: fields, Key: []string{fields[0].Name}}}
}

// looseSpec has fields that may be of any kind.
func looseSpec(names ...string) connectors.TargetSpec {
	fields := make([]connectors.Column, len(names))
	for i, name := range names {
		fields[i] = connectors.Column{Name: name, Kind: connectors.KindAny}
	}
	return specOf(fields...)
}

func (f *fixture) openTarget(spec connectors.TargetSpec) *target {
	f.Helper()
	opened, err := f.conn.OpenTarget(f.ctx, spec)
	f.must(err)
	return opened.(*target)
}

func (f *fixture) checkTarget(spec connectors.TargetSpec) error {
	findings := f.conn.CheckTarget(f.ctx, spec)
	return findings.Err()
}

// upsertsOf keys rows by their first field.
func upsertsOf(isNew bool, rows ...connectors.Record) []connectors.Write {
	writes := make([]connectors.Write, len(rows))
	for i, row := range rows {
		writes[i] = connectors.Write{Key: row.Values[:1], Row: row, New: isNew}
	}
	return writes
}

func deleteOf(key any) []connectors.Write {
	return []connectors.Write{{Key: connectortest.Row("key", key).Values, Delete: true}}
}

// apply wants just the writes at some positions rejected, and gives the causes.
func (f *fixture) apply(t *target, writes []connectors.Write, rejected ...int) map[int]error {
	f.Helper()
	rejections, err := t.Write(f.ctx, writes)
	f.must(err)
	causes := map[int]error{}
	for _, rejection := range rejections {
		causes[rejection.Index] = rejection.Cause
	}
	if !slices.Equal(slices.Sorted(maps.Keys(causes)), rejected) {
		f.Fatalf("rejected %.200v, want the writes at %v", causes, rejected)
	}
	return causes
}

func (f *fixture) expectAnswer(query, want string) {
	f.Helper()
	if got := f.ask(query); got != want {
		f.Errorf("%.200s\n got: %.500s\nwant: %.500s", query, got, want)
	}
}

// expectTable compares the table t, with its rows printed as in (1,a) and in order.
func (f *fixture) expectTable(want ...string) {
	f.Helper()
	f.expectAnswer("SELECT coalesce(string_agg(t::text, ' ' ORDER BY t), '') FROM t", strings.Join(want, " "))
}

func (f *fixture) expectColumnTypes(table string, want ...string) {
	f.Helper()
	f.expectAnswer(fmt.Sprintf(`SELECT string_agg(format_type(atttypid, atttypmod) || CASE WHEN attcollation = 950 THEN ' C' ELSE '' END, ', ' ORDER BY attnum)
		FROM pg_attribute WHERE attrelid = '%s'::regclass AND attnum > 0 AND NOT attisdropped`, table), strings.Join(want, ", "))
}

// expectReadBack wants each write's row found by its key, and alike.
func (f *fixture) expectReadBack(t *target, writes []connectors.Write) {
	f.Helper()
	var keys []connectors.Key
	for _, write := range writes {
		keys = append(keys, t.StoredKey(write.Key))
	}
	held := map[string]connectors.Record{}
	f.must(t.Rows(f.ctx, keys, func(key connectors.Key, row connectors.Record) error {
		held[key.ID()] = row
		return nil
	}))
	for i, write := range writes {
		want, err := t.StoredRow(write)
		f.must(err)
		if got := held[keys[i].ID()].Key(want.Names); got.ID() != connectors.Key(want.Values).ID() {
			f.Fatalf("read back %.300v, want %.300v", got, want)
		}
	}
}
