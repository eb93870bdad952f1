package engine_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"tap/connectors"
	"tap/runtime/graph"
)

const pricesInCurrencies = `CREATE TABLE currencies (code TEXT NOT NULL COLLATE NOCASE PRIMARY KEY, name TEXT);
	CREATE TABLE prices (id INTEGER PRIMARY KEY, currency TEXT COLLATE NOCASE);
	INSERT INTO currencies VALUES ('SEK', 'krona'), ('eur', 'euro'); INSERT INTO prices VALUES (1, 'sek'), (2, 'SEK'), (3, 'EUR');`

// learnCollations stops a flow that has compared text by its bytes, as earlier versions did, and lets it see the source's collations.
func (r *rig) learnCollations() {
	r.must(r.stop())
	r.spy.compare = nil
	r.spy.take()
}

func (r *rig) scannedTables() (names []string) {
	_, scans, _ := r.spy.take()
	for _, scan := range scans {
		names = append(names, scan.Table.Name)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func byBytes() connectors.Comparison { return connectors.Comparison{} }

func TestUnfoldedJoinKeysOfAnEarlierVersionAreMendedOnce(t *testing.T) {
	r := newRig(t, pricesInCurrencies, read("prices"), embed("currencies", "", "currency", "code", "name"), embed("prices", "same", "id", "id"), write("out"))
	r.spy.compare = byBytes
	r.expect("SELECT id, name FROM out", "1|null", "2|krona", "3|null")
	r.learnCollations()
	r.change("DELETE FROM currencies WHERE code = 'eur'")
	r.spy.failWrite(1, errCrash)
	r.expectFailure(errCrash.Error())
	r.expect("SELECT id, name FROM out", "1|krona", "2|krona", "3|null")
	if scanned := r.scannedTables(); !slices.Equal(scanned, []string{"currencies"}) {
		t.Errorf("the flow read %q again", scanned)
	}

	r.must(r.stop())
	r.change("UPDATE currencies SET code = 'Sek', name = 'crown'; INSERT INTO currencies VALUES ('Eur', 'euro')")
	r.expect("SELECT id, name FROM out", "1|crown", "2|crown", "3|euro")
	if scanned := r.scannedTables(); scanned != nil {
		t.Errorf("the flow read %q yet again", scanned)
	}
}

func TestAnUpgradeReloadsNothingWhereNoKeyIsFolded(t *testing.T) {
	r := newRig(t, strings.ReplaceAll(pricesInCurrencies, "COLLATE NOCASE", ""),
		read("prices"), filter("currency <> 'x'"), embed("currencies", "", "currency", "code"), write("out"))
	r.wait()
	r.learnCollations()
	r.expect("SELECT id, name FROM out", "1|null", "2|krona", "3|null")
	if scanned := r.scannedTables(); scanned != nil {
		t.Errorf("the flow read %q again", scanned)
	}
}

func TestAnUpgradeUnderOnlyCDCWritesOnlyWhatChanges(t *testing.T) {
	r := newRig(t, pricesInCurrencies, read("prices"), embed("currencies", "", "currency", "code"), write("out"))
	r.flow.Sync, r.spy.compare = graph.SyncCDC, byBytes
	r.wait()
	r.learnCollations()
	r.expect("SELECT id FROM out")
	r.change("UPDATE currencies SET name = 'crown' WHERE code = 'SEK'")
	r.expect("SELECT id, name FROM out", "1|crown", "2|crown")
}

func TestKeysThatOnlyTheServerFoldsAreAskedForInBatches(t *testing.T) {
	const rows = 300
	r := newRig(t, `CREATE TABLE a (id INTEGER PRIMARY KEY, b TEXT); CREATE TABLE b (code TEXT NOT NULL PRIMARY KEY, c TEXT); CREATE TABLE c (code TEXT NOT NULL PRIMARY KEY, n INTEGER);`+
		numbered("a", rows, "i, 'Ä' || i")+numbered("b", rows, "'ä' || i, 'Ö' || i")+numbered("c", rows, "'ö' || i, i"),
		read("a"), embed("b", "x", "b", "code"), embed("c", "x.y", "x.c", "code"), write("out"))
	var queries atomic.Int32
	folder := connectors.Folder{Remote: func(_ context.Context, texts []string) (folded []connectors.Value, err error) {
		if queries.Add(1) == 3 {
			return nil, errCut
		}
		for _, text := range texts {
			folded = append(folded, connectors.Text(strings.ToLower(text)))
		}
		return folded, nil
	}}
	r.spy.compare = func() connectors.Comparison { return connectors.Comparison{Name: "lower", Left: folder, Right: folder} }
	r.expect("SELECT count(*) FROM out WHERE x->>'$.y.n' = id", fmt.Sprint(rows))
	r.must(r.stop())
	r.change("UPDATE c SET n = -n")
	r.expect("SELECT count(*) FROM out WHERE x->>'$.y.n' = -id", fmt.Sprint(rows))
	if queries.Load() > rows/4 {
		t.Errorf("%d rows took %d queries", rows, queries.Load())
	}
}

func TestAFlattenedLookupStopsBeforeItLosesAField(t *testing.T) {
	const lost = `have a field "%s", and a lookup with no path would lose one`
	t.Run("a column that is added", func(t *testing.T) {
		r := newRig(t, pricesInCurrencies, read("prices"), embed("currencies", "", "currency", "code"), write("out"))
		r.flow.Steps[0].Read.DDL = true
		r.wait()
		r.change("ALTER TABLE currencies ADD id INTEGER")
		r.expectFailure(fmt.Sprintf(lost, "id"), "rename(")
		r.reset()
		r.expectFailure(fmt.Sprintf(lost, "id"))
	})
	t.Run("a field that no schema shows", func(t *testing.T) {
		r := newRig(t, pricesInCurrencies, read("prices"), script(`if (record.id == 3) record["na" + "me"] = "mine"; return record`),
			embed("currencies", "", "currency", "code"), write("out"))
		r.expectFailure("id=3", fmt.Sprintf(lost, "name"))
	})
}

func TestALaterKeylessTableWaitsForItsKeyAndStopsNoOther(t *testing.T) {
	r := newRig(t, "CREATE TABLE a (id INTEGER PRIMARY KEY)", graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: ".*"}}, write(""))
	leavesOut := func(want ...string) {
		t.Helper()
		if got := r.engine.Stats().LeftOut; !slices.Equal(got, want) {
			t.Errorf("the flow leaves out %q, want %q", got, want)
		}
	}
	r.wait()
	r.change("CREATE TABLE b (id INTEGER NOT NULL); CREATE TABLE c (id INTEGER); INSERT INTO b VALUES (7); INSERT INTO a VALUES (1)")
	r.expect("SELECT id FROM a", "1")
	leavesOut("Src.b", "Src.c")
	r.must(r.stop())
	r.change("INSERT INTO a VALUES (2)")
	r.expect("SELECT id FROM a", "1", "2")
	r.change("CREATE UNIQUE INDEX b_id ON b (id); DROP TABLE c")
	r.expect("SELECT id FROM b", "7")
	leavesOut()
}
