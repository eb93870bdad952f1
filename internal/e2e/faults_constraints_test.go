package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"strings"
	"testing"

	"tap/connectors"
)

// workshopTables has chains of foreign keys, a table between two others, a cycle, a self-reference and a unique column.
const workshopTables = `CREATE TABLE makers (id INT PRIMARY KEY);
	CREATE TABLE series (id INT PRIMARY KEY, maker_id INT NOT NULL, FOREIGN KEY (maker_id) REFERENCES makers (id));
	CREATE TABLE materials (id INT PRIMARY KEY);
	CREATE TABLE parts (id INT PRIMARY KEY, series_id INT, material_id INT NOT NULL,
		FOREIGN KEY (series_id) REFERENCES series (id), FOREIGN KEY (material_id) REFERENCES materials (id));
	CREATE TABLE kits (id INT PRIMARY KEY);
	CREATE TABLE kit_parts (kit_id INT, part_id INT, PRIMARY KEY (kit_id, part_id),
		FOREIGN KEY (kit_id) REFERENCES kits (id), FOREIGN KEY (part_id) REFERENCES parts (id));
	CREATE TABLE depots (id INT PRIMARY KEY, manager_id INT);
	CREATE TABLE staff (id INT PRIMARY KEY, depot_id INT NOT NULL, deputy_id INT, badge INT NOT NULL UNIQUE,
		FOREIGN KEY (depot_id) REFERENCES depots (id), FOREIGN KEY (deputy_id) REFERENCES staff (id));
	ALTER TABLE depots ADD FOREIGN KEY (manager_id) REFERENCES staff (id);
	CREATE TABLE clients (id INT PRIMARY KEY, adviser_id INT, FOREIGN KEY (adviser_id) REFERENCES staff (id));
	CREATE TABLE bills (id INT PRIMARY KEY, client_id INT NOT NULL, FOREIGN KEY (client_id) REFERENCES clients (id));
	CREATE TABLE bill_lines (id INT PRIMARY KEY, bill_id INT NOT NULL, part_id INT NOT NULL,
		FOREIGN KEY (bill_id) REFERENCES bills (id), FOREIGN KEY (part_id) REFERENCES parts (id))`

var workshopNames = []string{"bill_lines", "bills", "clients", "depots", "kit_parts", "kits", "makers", "materials", "parts", "series", "staff"}

// The rows come in generations, whose id is {new} or {old}. Each has two of the staff, who stand in for each other.
const (
	addGeneration = `INSERT INTO makers VALUES ({new}); INSERT INTO series VALUES ({new}, {new}); INSERT INTO materials VALUES ({new});
	INSERT INTO parts VALUES ({new}, {new}, {new}); INSERT INTO kits VALUES ({new}); INSERT INTO kit_parts VALUES ({new}, {new});
	INSERT INTO depots VALUES ({new}, NULL);
	INSERT INTO staff VALUES ({new}, {new}, NULL, {badge}); INSERT INTO staff VALUES (-{new}, {new}, {new}, -{new});
	UPDATE staff SET deputy_id = -{new} WHERE id = {new}; UPDATE depots SET manager_id = {new} WHERE id = {new};
	INSERT INTO clients VALUES ({new}, {new}); INSERT INTO bills VALUES ({new}, {new}); INSERT INTO bill_lines VALUES ({new}, {new}, {new});`
	// replaceGeneration hands a badge, a client and a part's uses on to the new generation. The client goes one generation later.
	replaceGeneration = `UPDATE staff SET badge = 0 WHERE id = {old};` + addGeneration + `
	DELETE FROM bill_lines WHERE id = {old} - 1; DELETE FROM bills WHERE id = {old} - 1; DELETE FROM clients WHERE id = {old} - 1;
	UPDATE clients SET adviser_id = {new} WHERE adviser_id = {old}; UPDATE bill_lines SET part_id = {new} WHERE part_id = {old};
	DELETE FROM kit_parts WHERE kit_id = {old}; DELETE FROM kits WHERE id = {old}; DELETE FROM parts WHERE id = {old};
	DELETE FROM materials WHERE id = {old}; DELETE FROM series WHERE id = {old}; DELETE FROM makers WHERE id = {old};
	UPDATE depots SET manager_id = NULL WHERE id = {old}; UPDATE staff SET deputy_id = NULL WHERE depot_id = {old};
	DELETE FROM staff WHERE depot_id = {old}; DELETE FROM depots WHERE id = {old};`
	swapBadges = `UPDATE staff SET badge = 0 WHERE id = %[1]d; UPDATE staff SET badge = %[2]d WHERE id = %[3]d; UPDATE staff SET badge = %[4]d WHERE id = %[1]d;`

	generations = 40
)

// workshop writes data that is valid after every statement.
type workshop struct {
	source *database
	// badges are those of the staff whose ids count up from oldest.
	oldest int
	badges []int
}

func generation(statements string, old, next, badge int) string {
	return strings.NewReplacer("{old}", fmt.Sprint(old), "{new}", fmt.Sprint(next), "{badge}", fmt.Sprint(badge)).Replace(statements)
}

func newWorkshop(source *database) *workshop {
	w := &workshop{source: source, oldest: 1}
	var statements string
	for id := 1; id <= generations; id++ {
		statements += generation(addGeneration, 0, id, id)
		w.badges = append(w.badges, id)
	}
	source.exec(workshopTables)
	source.exec("BEGIN;" + statements + "COMMIT")
	return w
}

// work commits a new generation in place of the oldest, and then a swap.
func (w *workshop) work(ctx context.Context) error {
	replace := generation(replaceGeneration, w.oldest, w.oldest+generations, w.badges[0])
	w.oldest++
	w.badges = append(w.badges[1:], w.badges[0])
	i, j := w.oldest%7, generations-1-w.oldest%11
	swap := fmt.Sprintf(swapBadges, w.oldest+i, w.badges[i], w.oldest+j, w.badges[j])
	w.badges[i], w.badges[j] = w.badges[j], w.badges[i]
	_, err := w.source.sql.ExecContext(ctx, "BEGIN;"+replace+"COMMIT; BEGIN;"+swap+"COMMIT")
	return err
}

// rowsOnly makes an account that may change the rows of a database's tables, and create others.
func (d *database) rowsOnly() connectors.Options {
	options, user := maps.Clone(d.options), "w"+strings.ToLower(rand.Text())
	if d.kind == "postgres" {
		d.exec(fmt.Sprintf(`CREATE ROLE %s LOGIN PASSWORD '%s'; GRANT CREATE ON SCHEMA public TO %[1]s;
			GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO %[1]s`, user, accountPassword))
	} else {
		d.exec(fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s'; GRANT SELECT, INSERT, UPDATE, DELETE, CREATE ON %s.* TO %[1]s", user, accountPassword, options["database"]))
		d.t.Cleanup(func() { d.exec("DROP USER " + user) })
	}
	options["username"], options["password"] = user, accountPassword
	return options
}

func TestFaultsLeaveATargetWithConstraintsLive(t *testing.T) {
	kills := max(2, *faultKills/25)
	for _, route := range [][2]string{{"mysql", "mysql"}, {"postgres", "postgres"}, {"mysql", "postgres"}} {
		t.Run(route[0]+" to "+route[1], func(t *testing.T) {
			t.Parallel()
			source, target := newDatabase(t, route[0]), newDatabase(t, route[1])
			h, v := newHarness(t, *faultSeed), &victim{name: "f"}
			h.flows = []*victim{v}
			w := newWorkshop(source)
			target.exec(workshopTables)
			h.eval(declare(source.kind, "Shop", source.options) + "\n" + declare(target.kind, "Views", target.rowsOnly()) + `
Flow("f").read_from(Source("Shop", table_re=".*").initial_read_size(15)).write_to("Views").save()`)
			h.keepWriting(tellerPace, w.work)
			killOften := func() {
				for range kills {
					h.killWhen(func() { h.pass(6) }, v)
					h.start(v)
				}
				h.catchUp(v)
				h.quietly(func() {
					h.catchUp(v)
					for _, table := range workshopNames {
						expectRows(t, target.table(table), source.table(table))
					}
				})
			}
			h.start(v)
			killOften() // from the load on
			killOften()
			h.eval("stop f\nreset f")
			h.pass(10)
			h.start(v)
			killOften() // with stale rows to sweep
		})
	}
}
