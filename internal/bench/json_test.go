package bench

import (
	"encoding/json"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
)

// jsonDocument is a row as JSON, and the key that it is stored under.
type jsonDocument struct{ key, text []byte }

// jsonTarget is an index, a topic or a cache's prefix, which holds the orders as JSON.
type jsonTarget interface {
	// clear has the next writer start from nothing.
	clear()
	// load writes with the client library that tap uses, as durably as tap does.
	load([]jsonDocument)
	// read gives the text at each key.
	read() map[string]string
}

// jsonLoad is a load of a shop's orders, by tap and by the target's client.
type jsonLoad struct {
	product, baseline string
	source            shop
	flow              *flow
	target            jsonTarget
	// keyFormat spells the key of an order's id.
	keyFormat string
}

func (l *lab) raceTheClient(work jsonLoad) {
	documents := make([]jsonDocument, 0, work.source.orders)
	for row := range l.rows(l.mysql().DB, "SELECT * FROM "+work.source.table(ordersTable)) {
		documents = append(documents, jsonDocument{fmt.Appendf(nil, work.keyFormat, idOf(row)), l.jsonOf(row)})
	}
	filledBy := func(name string, fill func() sample) *contender {
		return &contender{name: name, run: func() sample {
			work.target.clear()
			s := fill()
			l.expectDocuments(work.product+", after "+name, work.target.read(), documents)
			return s
		}}
	}
	tap := filledBy("`tap`", work.flow.reload)
	client := filledBy(work.baseline, func() sample { return l.timed(func() { work.target.load(documents) }) })
	race(nil, []*contender{tap}, client)
	l.report.compare("Load "+grouped(len(documents))+" rows, MySQL to "+work.product, len(documents), tap, client, 0.9)
}

func (l *lab) expectDocuments(where string, got map[string]string, want []jsonDocument) {
	if len(got) != len(want) || len(want) == 0 {
		l.Fatalf("%s: there are %d rows, and should be %d", where, len(got), len(want))
	}
	for _, document := range want {
		if text := got[string(document.key)]; text != string(document.text) {
			l.Fatalf("%s: the key %s has %q, and should have %q", where, document.key, text, document.text)
		}
	}
}

// jsonOf spells a row of orders as tap should.
func (l *lab) jsonOf(row bson.D) []byte {
	text := []byte{'{'}
	for _, field := range row {
		if moment, ok := field.Value.(time.Time); ok {
			field.Value = moment.Format("2006-01-02T15:04:05")
		}
		value, err := json.Marshal(field.Value)
		l.must(err)
		text = fmt.Appendf(text, "%q:%s,", field.Key, value)
	}
	text[len(text)-1] = '}'
	return text
}
