package engine_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"testing"

	"tap/runtime/graph"
)

// masking takes names and methods in turn. Its key is "first" until a test changes MASK_KEY.
func masking(t *testing.T, pairs ...string) graph.Step {
	t.Setenv("MASK_KEY", "first")
	spec := &graph.Mask{Key: graph.Setting{Env: "MASK_KEY"}}
	for i := 0; i < len(pairs); i += 2 {
		spec.Rules = append(spec.Rules, graph.MaskRule{Name: pairs[i], Method: graph.MaskMethod(pairs[i+1])})
	}
	return graph.Step{Mask: spec}
}

func hashUnder(key, text string) string {
	mac := hmac.New(sha256.New, []byte(key))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func hashed(text string) string { return hashUnder("first", text) }

func TestAHashedKeyFollowsUpdatesAndDeletesAndStillJoins(t *testing.T) {
	const orders = "CREATE TABLE o (n INTEGER PRIMARY KEY, who TEXT); INSERT INTO o VALUES (5, '1'), (6, '2'); INSERT INTO t VALUES (2, 'secret', 'bo');"
	r := newRig(t, people+orders, read("t", "o"), masking(t, "t.id", "hash", "who", "hash"), write(""))
	const joined = "SELECT n, name FROM o JOIN t ON t.id = o.who"
	r.expect(joined, "5|ann", "6|bo")
	r.change("DELETE FROM t WHERE id = 2")
	r.expect("SELECT id FROM t", hashed("1"))
	r.change("UPDATE t SET id = 2, name = 'cy'")
	r.expect(joined, "6|cy")
	r.expectNow("SELECT id FROM t", hashed("2"))
}

func TestALookupJoinsOnHashesWhereverTheMaskStands(t *testing.T) {
	const orders = "CREATE TABLE o (n INTEGER PRIMARY KEY, who INTEGER); INSERT INTO o VALUES (5, 1);"
	for _, order := range [][2]int{{0, 1}, {1, 0}} {
		steps := []graph.Step{masking(t, "t.id", "hash", "who", "hash", "t.email", "partial"), embed("t", "", "who", "id", "email")}
		r := newRig(t, people+orders, read("o"), steps[order[0]], steps[order[1]], write("out"))
		r.expect("SELECT * FROM out", "5|"+hashed("1")+"|**cret")
		r.change("UPDATE t SET email = 'another'")
		r.expect("SELECT email FROM out", "***ther")
		r.change("DELETE FROM t")
		r.expect("SELECT email FROM out", "null")
	}
}

func TestRowsThatComeToShareAMaskedKeyStopTheFlow(t *testing.T) {
	r := newRig(t, "CREATE TABLE t (card TEXT PRIMARY KEY, v INTEGER); INSERT INTO t VALUES ('plant1234', 1)", read("t"), masking(t, "card", "partial"), write("out"))
	r.wait()
	r.change("INSERT INTO t VALUES ('PLANT1234', 2)")
	if err := r.tryWait(); err == nil || !strings.Contains(err.Error(), `has the same key, card="*****1234"`) || strings.Contains(strings.ToLower(err.Error()), "plant") {
		t.Errorf("got %v", err)
	}
	r.expectNow("SELECT * FROM out", "*****1234|1")
}

func TestAnotherKeyStopsTheFlowUntilEveryRowIsWrittenAgain(t *testing.T) {
	r := newRig(t, people, read("t"), masking(t, "id", "hash"), write("out"))
	r.wait()
	r.must(r.stop())
	t.Setenv("MASK_KEY", "")
	r.expectFailure("the environment variable MASK_KEY")
	t.Setenv("MASK_KEY", "second")
	r.change("INSERT INTO t VALUES (2, 'secret', 'bo')")
	r.expectFailure("the mask's key is not the one", "reset flow")
	r.expectNow("SELECT id FROM out", hashed("1"))
	r.reset()
	r.expect("SELECT id FROM out", hashUnder("second", "1"), hashUnder("second", "2"))
}

func TestATableThatKeepsOldRowsTakesNoNewMask(t *testing.T) {
	for name, keeping := range map[string]func(*graph.Write){
		"changes": func(w *graph.Write) { w.Mode = graph.ModeChanges },
		"ignore":  func(w *graph.Write) { w.OnDelete = graph.OnDeleteIgnore },
	} {
		t.Run(name, func(t *testing.T) {
			out := write("out")
			keeping(out.Write)
			r := newRig(t, people, read("t"), out)
			r.wait()
			r.reset()
			r.flow.Steps = []graph.Step{read("t"), masking(t, "email", "partial"), out}
			r.expectFailure("were not masked as they are now", "drop this one")
			r.exec(r.dst, "DROP TABLE out")
			r.reset()
			r.expect("SELECT email FROM out", "**cret")
		})
	}
}

func TestAMaskFollowsDDLOrStops(t *testing.T) {
	for ddl, failure := range map[string]string{
		"ALTER TABLE t RENAME COLUMN email TO mail":                      `renamed to "mail"`,
		"ALTER TABLE t RENAME COLUMN email TO phone":                     `renamed to "phone"`,
		"ALTER TABLE t RENAME TO u":                                      "Src.u looks like a copy of Src.t",
		"CREATE TABLE u (id INTEGER PRIMARY KEY, email TEXT, name TEXT)": "Src.u looks like a copy of Src.t",
		tradeNames: `"email" of Src.t`,
	} {
		tables := graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: "t|u", DDL: true}}
		r := newRig(t, people, tables, masking(t, "t.*email", "null", "*.phone", "partial"), write(""))
		r.wait()
		r.change(ddl)
		r.expectFailure(failure)
		r.reset()
		r.expectFailure(failure)
		r.expectNow("SELECT * FROM t", "1|null|ann")
		r.expectNow("SELECT name FROM sqlite_schema WHERE name = 'u'")
	}

	tables := graph.Step{Read: &graph.Read{DataSource: "Src", Pattern: "t|u", DDL: true}}
	r := newRig(t, people, tables, masking(t, "*.*email", "partial"), write(""))
	r.wait()
	r.change(`ALTER TABLE t RENAME COLUMN email TO work_email; ALTER TABLE t ADD COLUMN home_email TEXT DEFAULT 'private';
		CREATE TABLE u (n INTEGER PRIMARY KEY, email TEXT); INSERT INTO u VALUES (1, 'hidden')`)
	r.expect("SELECT work_email, home_email, u.email FROM t, u", "**cret|***vate|**dden")
}

func TestOnlyTheFirstFiltersSeeRealValues(t *testing.T) {
	r := newRig(t, people+"INSERT INTO t VALUES (2, 'other', 'bo')", read("t"), filter("email = 'secret'"), masking(t, "email", "partial"), filter("email = '**cret'"), write("out"))
	r.expect("SELECT * FROM out", "1|**cret|ann")
}

func TestDebeziumsEnvelopeIsMasked(t *testing.T) {
	r := newTopicRig(t, "debezium", read("t"), filter("id = 1"), masking(t, "code", "partial"), write("out"))
	r.expectNext("op after", "r {id:1,code:*,v:1}")
	r.change("UPDATE t SET code = 'bb' WHERE id = 1")
	r.expectNext("before after", "{id:1,code:*,v:1} {id:1,code:**,v:1}")
}
