package preview_test

import "testing"

func TestAMaskLooksIntoTextThatTheFlowParses(t *testing.T) {
	r := newRig(t)
	r.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, doc TEXT); INSERT INTO t VALUES (1, '{"pin": "123456", "n": 1.5}'), (2, NULL)`)
	const parse, hide = `.type_adjust([("doc", "Map")])`, `.mask({"doc.pin": "partial"})`
	const want = `[{"id":1,"doc":{"pin":"**3456","n":1.5}} {"id":2,"doc":null}]`
	r.previews(`read_from("Shop.t")`+parse+hide, want)
	r.previews(`read_from("Shop.t")`+hide+parse, want)
	r.previews(`read_from("Shop.t").rename("doc", "d").type_adjust([("d", "map")]).rename("d", "doc").mask({"doc.pin": "partial"})`, want)
}

func TestAnObjectIsMaskedBeforeItBecomesText(t *testing.T) {
	r := newRig(t)
	r.exec(`CREATE TABLE t (id INTEGER PRIMARY KEY, age INTEGER, doc JSON); INSERT INTO t VALUES (1, 30, '{"pin": "123456"}')`)
	const text, adults, hide = `.type_adjust([("doc", "String")])`, `.filter("age > 17")`, `.mask({"doc.pin": "null", "age": "null"})`
	r.previews(`read_from("Shop.t")`+adults+text+hide, `[{"id":1,"age":null,"doc":"{\"pin\":null}"}]`)
	r.saveRefuses(`read_from("Shop.t")`+text+adults+hide+`.write_to("Out.t")`, `filter: it uses "age"`)
}

func TestTheRowsOfAJournalAreToldApartByTheirOwnKey(t *testing.T) {
	r := newRig(t)
	r.previews(`read_from("Shop.customers").write_to("Out.t", mode="changes")`, `[{"id":1,"name":"Ada"} {"id":2,"name":"Bo"}]`)
}
