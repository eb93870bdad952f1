package preview_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"testing"

	"tap/connectors"
	"tap/runtime/preview"
)

func TestAHalfBuiltFlowShowsItsRowsSoFar(t *testing.T) {
	r := newRig(t)
	one := preview.Options{Rows: 1}
	r.shows(`read_from("Shop.customers").include("name")`, preview.Options{}, `
2 rows from Shop.customers, with no write_to yet
id  name
--  ----
 1  Ada
 2  Bo
`)
	r.shows(`read_from("Shop.customers").exclude("id")`, one, "a sample of 1 row from Shop.customers, with no write_to yet\nname\n----\nAda\n")
	r.shows(`read_from("Shop.notes").filter("note = 'x'")`, one,
		"0 rows from Shop.notes, with no write_to yet\n4 source rows read and dropped; --steps shows why\n")
	r.shows(`read_from("Shop.customers").write_to("Out.t").union().read_from("Shop.products").include("title")`, one, `
a sample of 1 row for Out.t, keyed by id
id  name
--  ----
 1  Ada

a sample of 1 row from Shop.products, with no write_to yet
title
-----
Ink
`)
	r.shows(`read_from("Shop.orders").union().read_from("Shop.products").add_field("id", "Long", "record.sku == 'ink' ? 8 : 9").union()
		.include("id").write_to("Out.t", pk="id")`, preview.Options{Rows: 3}, "a sample of 3 rows for Out.t, keyed by id\nid\n--\n 1\n 2\n 8\n")
}

func TestAFlowThatCannotRunIsRefused(t *testing.T) {
	r := newRig(t)
	for chain, want := range map[string]string{
		`filter("a = 1")`:                           "does not start with a source",
		`read_from("Shop.order")`:                   `did you mean "orders"?`,
		`read_from("Shop.orders").include("totl")`:  `did you mean "total"?`,
		`read_from("Shop.notes").write_to("Out.t")`: "has no primary key",
	} {
		if _, err := r.try(chain, preview.Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", chain, err, want)
		}
	}
}

func TestTheRowThatWouldStopTheFlowIsNamed(t *testing.T) {
	r := newRig(t)
	const throws = `.js("if (record.id > 2) throw 'no'; return record")`
	for steps, want := range map[string]string{
		throws:                                   "Shop.orders id=3: js:",
		throws + `.skip_error_event_by_limit(1)`: "Shop.orders id=4: js:",
		`.write_to("Out.t", pk="status")`:        `Shop.orders id=3: write_to Out.t: Shop.orders id=2 has the same key, status="paid"`,
		`.js("if (record.id == 3) record.id = null; return record").write_to("Out.t")`: `id=3: write_to Out.t: the key field "id" is null`,
	} {
		chain := `read_from("Shop.orders")` + steps
		if result := r.preview(chain, preview.Options{}); !strings.Contains(result.Error, want) || len(result.Tables[0].Rows) != 2 {
			t.Errorf("%s: got %d rows and %q, want %s", steps, len(result.Tables[0].Rows), result.Error, want)
		}
		if result := r.preview(chain, preview.Options{Rows: 2}); result.Error != "" {
			t.Errorf("%s: a row that was not asked for gave %s", steps, result.Error)
		}
	}
}

func TestAPreviewCreatesNothing(t *testing.T) {
	r := newRig(t)
	r.save("sqlite", "Gone", connectors.Options{"path": r.path("gone.db")})
	r.must(os.Remove(r.path("gone.db")))
	if _, err := r.control.Preview(t.Context(), r.build(`read_from("Shop.orders").write_to("Gone.t").write_to("Shop.copy")`), preview.Options{}, io.Discard); err != nil {
		t.Errorf("a preview needs no target, but got %v", err)
	}
	if _, err := r.control.Preview(t.Context(), r.build(`read_from("Gone.t")`), preview.Options{}, io.Discard); err == nil {
		t.Error("a missing source was read")
	}
	var objects int
	r.must(r.shop.QueryRow("SELECT count(*) FROM sqlite_schema WHERE type <> 'index'").Scan(&objects))
	flows, _ := os.ReadDir(r.path("home/flows"))
	if _, err := os.Stat(r.path("gone.db")); !errors.Is(err, fs.ErrNotExist) || objects != strings.Count(shopSchema, "CREATE") || len(flows) > 0 {
		t.Errorf("the missing file: %v; the shop has %d tables and triggers; the home has %v", err, objects, flows)
	}
}
