package engine_test

import (
	"testing"

	"tap/connectors"
)

func TestABatchOfLargeDocumentsIsBoundedByItsBytes(t *testing.T) {
	const document, most = 1 << 20, 34 << 20
	r := newRig(t, shop+numbered("orders", 70, "i+2, 1")+"UPDATE customers SET name = printf('%.*c', 1 << 20, 'a') WHERE id = 1",
		read("orders"), embed("customers", "who", "customer", "id", "name"),
		script("if (record.who) { record.size = record.who.name.length; record.letter = record.who.name[0] } return record"), write("out"))
	r.flow.Steps[3].Write.Tuning.LoadThreads, r.flow.Steps[3].Write.Tuning.CDCThreads = 1, 1
	r.noTransactions = true
	r.spy.onWrite(func(writes []connectors.Write) error {
		if len(writes)*document > most {
			t.Errorf("a batch has %d documents of a megabyte", len(writes))
		}
		return nil
	})
	const query = "SELECT letter, count(*) FROM out WHERE size = 1 << 20 GROUP BY letter"
	r.expect(query, "a|71")
	r.change("UPDATE customers SET name = printf('%.*c', 1 << 20, 'b') WHERE id = 1")
	r.expect(query, "b|71")
}
