package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
)

// planted is in every value that must stay hidden, and in the key.
const planted = "PLANTED"

func watchingMasks(s *shell) watched {
	s.env = append(s.env, "MASK_KEY="+planted+" key of this test")
	return watched{s, planted}
}

func TestNothingShowsAMaskedValue(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	w := watchingMasks(s)
	source.exec(`CREATE TABLE people (id INT PRIMARY KEY, email VARCHAR(30), pin VARCHAR(20), profile JSON);
		CREATE TABLE orders (n INT PRIMARY KEY, person INT, card VARCHAR(30), note TEXT);
		INSERT INTO people VALUES (1, 'PLANTED@a', '1', '{"homes": [{"phone": "PLANTED 0142"}]}');
		INSERT INTO orders VALUES (1, 1, '4111', 'PLANTED was'), (2, 1, 'PLANTED 4242', NULL)`)
	const flow = `Flow("f").read_from(Source("Shop.orders").enablePreImage()).filter("card <> 'x'").type_adjust([("card", "Long")])` +
		`.lookup("Shop.people", on={"person": "id"}, path="who").rename("who.email", "address")` +
		`.mask({"people.email": "hash", "card": "partial", "note": "partial", "profile.homes.phone": "partial", "who.pin": "null"}, key=env("MASK_KEY"))` +
		`.js("log.info(JSON.stringify(record)); log.info(context.before && 'before ' + context.before.note); return record")` +
		`.write_to("Views.orders").write_to("Views.changes", mode="changes").skip_error_event_by_limit(5).save()`
	w.pipe(true, flow+"\npreview f\npreview f --steps\npreview f --steps --key 2 --json\nstart f\nwait f")
	source.exec("UPDATE people SET email = 'PLANTED@b', pin = 'PLANTED'; UPDATE orders SET card = '4111111', note = 'PLANTED now' WHERE n = 1")
	w.pipe(true, "wait f\nerrors f\nerrors f --json\nstatus f\nstatus f --json\nshow flow f\nlogs f -n 1000\nexport f\nstate f")
	expect.Error(t, errors.New(s.eval("errors f\nlogs f -n 1000")), "n=2", "type_adjust", "withheld", "before ******* was")
	expectRows(t, target.query("SELECT card, who->'profile'->'homes'->0->>'phone' AS phone, length(who->>'address') AS address FROM orders"),
		[]row{{"card": "***1111", "phone": "********0142", "address": "64"}})
	w.expectHidden("the changes", fmt.Sprint(target.table("changes")))

	target.exec(`UPDATE orders SET card = 'PLANTED', who = '{"address": "PLANTED"}'`)
	w.pipe(false, "verify f")
	w.pipe(false, "verify f --json")
	s.eval("stop f")
	for path, content := range filesIn(t, s.home) {
		w.expectHidden(path, content)
	}
}

func TestMessagesNameARowByItsMaskedKey(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "postgres", "mysql")
	w := watchingMasks(s)
	source.exec(`CREATE TABLE t (email char(20) PRIMARY KEY, v text); INSERT INTO t VALUES ('PLANTED@a', '1'), ('PLANTED@b', 'x')`)
	const flow = `Flow("f").read_from("Shop.t").mask({"email": "hash"}, key=env("MASK_KEY")).type_adjust([("v", "Long")]).write_to("Views.t")`
	w.pipe(true, flow+".save()\npreview f --steps")
	w.pipe(false, "preview f")
	w.pipe(false, "start f\nwait f")
	w.pipe(true, "status f\nlogs f\n"+flow+".skip_error_event_by_limit(1).save()\nstart f\nwait f\nerrors f")
	target.exec("INSERT INTO t VALUES ('PLANTED@c', 3)")
	w.pipe(false, "verify f")
	source.exec("DELETE FROM t")
	w.pipe(true, "wait f\nlogs f")
	expectRows(t, target.query("SELECT v FROM t"), []row{{"v": "3"}})
}

func TestABadLineOfAMaskedFileIsNotQuoted(t *testing.T) {
	t.Parallel()
	s, _, _ := pair(t, "sqlite", "sqlite")
	w, folder := watchingMasks(s), t.TempDir()
	put := func(text string) {
		expect.NoError(t, os.WriteFile(filepath.Join(folder, "t.csv"), []byte(text), 0o600))
	}
	put("id,email\n1,PLANTED\n")
	const flow = `Flow("f").read_from("Files.t").mask({"email": "null"}).write_to("Views.t").full_sync().save()`
	s.eval(fmt.Sprintf(`DataSource("csv", "Files", {"path": %q}).save()`, folder) + "\n" + flow)
	put("id,email\n1,PLANTED\n2,PLANTED,more\n3,PLANTED\n")
	for _, command := range []string{"preview f", "start f\nwait f", flow} {
		w.expectHidden(command, s.fails(command, "line 3", "[withheld]"))
	}
	w.pipe(true, "status f\nlogs f")
}

func TestSaveRefusesAMaskThatCannotBeKept(t *testing.T) {
	t.Parallel()
	s, source, target := pair(t, "mysql", "postgres")
	watchingMasks(s)
	source.exec(peopleTable + "; CREATE TABLE o (n INT PRIMARY KEY, id INT)")
	target.exec("CREATE TABLE narrow (id int PRIMARY KEY, email varchar(20), name varchar(20))")
	const hash = `.mask({"email": "hash"}, key=env("MASK_KEY"))`
	for steps, want := range map[string]string{
		`.mask({"t.emial": "null"})`:                       `did you mean "t.email"`,
		`.mask({"o.id": "null"})`:                          "matches no field",
		`.mask({"email": "hash"})`:                         "hash needs a key",
		`.mask({"email": "hash"}, key="PLANTED")`:          "env() or file()",
		`.mask({"email": "hash"}, key=env("NO_SUCH"))`:     "export NO_SUCH",
		`.mask({"id": "null"})`:                            "part of the key",
		`.js("return record")` + hash:                      "put the mask before it",
		`.write_to("Views.plain")` + hash:                  "another flow",
		`.add_field("b", "String", "record.email")` + hash: `it uses "email"`,
		hash + `.write_to("Views.narrow")`:                 "cannot hold every text of size 64",

		`.lookup("Shop.o", on="id", path="o").mask({"o.id": "null"})`: "would no longer match",
	} {
		if message := s.fails(`Flow("f").read_from("Shop.t")`+steps+`.write_to("Views.t").save()`, want); strings.Contains(message, planted) {
			t.Errorf("the key is in %s", message)
		}
	}
}

func TestANewMaskIsRefusedUpFrontWhereOldRowsWouldStay(t *testing.T) {
	t.Parallel()
	s, source, _ := pair(t, "sqlite", "sqlite")
	source.exec(peopleTable)
	const flow = `Flow("f").read_from("Shop.t")%s.write_to("Views.t", mode="history").save(%s)`
	const hide = `.mask({"email": "null"})`
	s.eval(fmt.Sprintf(flow, "", "") + "\nstart f\nwait f")
	before := s.status("f").PID
	s.fails(fmt.Sprintf(flow, hide, "keep_progress=True"), "masks or targets cannot be applied from now on")
	s.fails(fmt.Sprintf(flow, hide, "reload=True"), "were not masked as they are now", "write to a new table")
	expect.Equal(t, s.status("f").PID, before)
}

func TestAColumnThatIsGeneratedFromAMaskedOneMustBeHiddenToo(t *testing.T) {
	for _, kind := range []string{"mysql", "mariadb", "postgres", "sqlite"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "sqlite")
			generate := func(name, from string) {
				storage := map[bool]string{true: "STORED", false: "VIRTUAL"}[kind == "postgres"]
				source.exec(fmt.Sprintf("ALTER TABLE t ADD %s VARCHAR(20) GENERATED ALWAYS AS (upper(%s)) %s", name, from, storage))
			}
			source.exec(peopleTable)
			generate("loud", "name")
			const flow = `Flow("f").read_from(Source("Shop.t").enableDDL()).mask({"email": "null"})%s.write_to("Views.t").save(reload=True)`
			s.eval(fmt.Sprintf(flow, "") + "\nstart f\nwait f")
			generate("copied", "email")
			s.fails("wait f", `"copied" of Shop.t is generated from a masked one`)
			target.expect("t", `[{"id": 1, "email": null, "name": "ann", "loud": "ANN"}]`)
			s.fails(fmt.Sprintf(flow, ""), `mask "t.copied" too`)
			s.eval(fmt.Sprintf(flow, `.exclude("copied")`) + "\nstart f\nwait f\nverify f")
		})
	}
}
