package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
)

const ordersToChange = "CREATE TABLE orders (id INTEGER PRIMARY KEY, total INTEGER); INSERT INTO orders VALUES (1, 5), (2, 50)"

func ordersOver(total int, more string) string {
	return fmt.Sprintf(`Flow("big").read_from("Shop.orders").filter("total > %d")%s.write_to("Views.big")`, total, more)
}

func TestAChangeThatCannotStartLeavesTheOldFlowRunning(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "postgres")
	source.exec(ordersToChange)
	s.eval(ordersOver(10, "") + ".start()\nwait big")
	target.exec(`CREATE FUNCTION refuse() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'the schema is frozen'; END$$;
		CREATE EVENT TRIGGER frozen ON ddl_command_start WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION refuse()`)

	changed := ordersOver(0, `.add_fields([["twice", "Integer", "2 * record.total"]])`)
	s.fails(changed+".save()", "its logic has changed", "save(reload=True)")
	s.fails(changed+".save(reload=True)", "so it runs as it did before", "the schema is frozen")
	source.exec("INSERT INTO orders VALUES (3, 6), (4, 60)")
	s.eval("wait big")
	expectRows(t, target.table("big"), source.query("SELECT * FROM orders WHERE total > 10"))

	target.exec("DROP EVENT TRIGGER frozen")
	s.eval(changed + ".save(reload=True)\nwait big")
	expectRows(t, target.query("SELECT id, total, twice FROM big"), source.query("SELECT *, 2 * total AS twice FROM orders"))
}

func TestAStartFinishesAChangeWhoseCommandWasKilled(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "sqlite", "sqlite")
	source.exec(ordersToChange)
	s.eval(ordersOver(10, "") + ".start()\nwait big")

	// The command has stored the new definition, and has not yet stopped the process of the old one.
	paths, err := filepath.Glob(filepath.Join(s.home, "flows", "*", "flow.json"))
	expect.NoError(t, err)
	stored, err := os.ReadFile(paths[0])
	expect.NoError(t, err)
	revised := strings.NewReplacer("total > 10", "total > 0", `"steps"`, `"revision": {"number": 1}, "steps"`).Replace(string(stored))
	expect.NoError(t, os.WriteFile(paths[0], []byte(revised), 0o600))

	s.eval("start big\nwait big")
	expectRows(t, target.table("big"), source.table("orders"))
}

func TestClusterAFlowIsChangedInPlace(t *testing.T) {
	t.Parallel()
	p, s, source, target := notesPool(t)
	p.join()
	const notes = `Flow("copy").read_from("Shop.notes")%s.write_to(Sink("Views.notes").clean_table())`
	s.eval(fmt.Sprintf(notes, "") + ".start()\nwait copy")
	target.command(`{"createIndexes": "notes", "indexes": [{"key": {"label": 1}, "name": "by_label"}]}`)

	s.eval(fmt.Sprintf(notes, `.filter("id = 'rowkey2'")`) + ".save(reload=True)\nwait copy")
	expectRows(t, target.table("notes"), source.query("SELECT * FROM notes WHERE id = 'rowkey2'"))
	target.command(`{"dropIndexes": "notes", "index": "by_label"}`) // which fails if the collection was made anew
}
