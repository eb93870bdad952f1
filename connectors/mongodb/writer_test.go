package mongodb_test

import (
	"context"
	"crypto/rand"
	"slices"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
)

var row = connectortest.Row

func keyedBy(key ...string) connectors.TargetSpec {
	return connectors.TargetSpec{Table: connectors.Table{Name: "t", Key: key}}
}

type writer struct {
	connectors.Target
	f   fixture
	key []string
}

// trySwap begins a new epoch, as a flow does each time that it connects.
func (f fixture) trySwap(ctx context.Context) error {
	old, err := f.conn.Lease(ctx, "flow")
	if err != nil {
		return err
	}
	return f.conn.SwapLease(ctx, "flow", old, connectors.Lease{Epoch: old.Epoch + 1, Nonce: rand.Text()})
}

func (f fixture) takeLease() {
	f.Helper()
	expect.NoError(f, f.trySwap(f.Context()))
}

func (f fixture) open(spec connectors.TargetSpec) writer {
	f.Helper()
	f.takeLease()
	target, err := f.conn.OpenTarget(f.Context(), spec)
	expect.NoError(f, err)
	return writer{target, f, spec.Table.Key}
}

func (w writer) try(template connectors.Write, rows ...connectors.Record) ([]connectors.Rejection, error) {
	var writes []connectors.Write
	for _, row := range rows {
		template.Key, template.Row = row.Key(w.key), row
		writes = append(writes, template)
	}
	return w.Write(w.f.Context(), writes)
}

func (w writer) apply(template connectors.Write, rows ...connectors.Record) {
	w.f.Helper()
	if rejections, err := w.try(template, rows...); err != nil || len(rejections) > 0 {
		w.f.Fatalf("Write = %.500v, %v", rejections, err)
	}
}

var (
	asInsert = connectors.Write{New: true}
	asUpsert = connectors.Write{}
	asDelete = connectors.Write{Delete: true}
)

// expectRejection checks that only the last of rows is rejected.
func (w writer) expectRejection(template connectors.Write, phrase string, rows ...connectors.Record) {
	w.f.Helper()
	rejections, err := w.try(template, rows...)
	if err != nil || len(rejections) != 1 || rejections[0].Index != len(rows)-1 {
		w.f.Fatalf("Write = %.500v, %v; want the last row rejected", rejections, err)
	}
	expect.Error(w.f.T, rejections[0].Cause, phrase)
}

func (w writer) keys() []connectors.Key {
	var keys []connectors.Key
	expect.NoError(w.f, connectors.Keys(w.f.Context(), w.Target, func(batch []connectors.Key) error {
		keys = append(keys, batch...)
		return nil
	}))
	return keys
}

func (w writer) deleteKeys(keys []connectors.Key) {
	w.f.Helper()
	var writes []connectors.Write
	for _, key := range keys {
		writes = append(writes, connectors.Write{Key: key, Delete: true})
	}
	if rejections, err := w.Write(w.f.Context(), writes); err != nil || len(rejections) > 0 {
		w.f.Fatalf("Write = %v, %v", rejections, err)
	}
}

func (f fixture) expectIndexes(want ...string) {
	f.Helper()
	indexes, err := f.DB.Collection("t").Indexes().ListSpecifications(f.Context())
	expect.NoError(f, err)
	var got []string
	for _, index := range indexes[1:] {
		got = append(got, index.Name)
	}
	if !slices.Equal(got, want) {
		f.Fatalf("indexes besides _id = %q, want %q", got, want)
	}
}
