package js_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/dop251/goja"
	"pgregory.net/rapid"

	"tap/connectors"
	"tap/runtime/node/internal/nodetest"
)

const nestedRow = `{"id":1,"tags":["b","a","c"],"n":[3,1,2],"o":{"p":{"q":1},"r":null},"items":[{"k":2},{"k":1}]}`

var edits = []string{
	`record.n.push(7, 8)`, `record.x = record.n.pop() ?? 0`, `record.n.shift()`, `record.n.unshift(5)`, `record.n.sort((a, b) => a - b)`,
	`record.n.splice(1, 1, 4, 4)`, `record.n.reverse()`, `record.n.fill(9, 2)`, `record.n.copyWithin(0, 1)`, `record.n.length = 1`,
	`record.n = record.n.concat(record.n, 6)`, `record.n = record.n.filter(n => n > 1).map(n => n + 1)`, `record.tags.sort()`,
	`record.x = record.n.reduce((a, b) => a + b, 0)`, `record.x = [record.tags, [record.n]].flat(2).join()`,
	`record.x = [record.tags.includes("a"), record.tags.indexOf("c"), record.tags.at(-1), Array.isArray(record.tags)]`,
	`record.items.sort((a, b) => a.k - b.k)`, `record.items.forEach(item => item.k++)`, `record.items.push({k: 0})`,
	`record.items = record.items.map(item => ({...item, was: item.k}))`, `for (const item of record.items) delete item.was`,
	`record.alias = record.o`, `record.o.p.q += 1`, `delete record.o.r`, `record.o.r = "back"`, `delete record.id`, `record.id = 2`,
	`Object.assign(record.o, {s: 1}, record.o.p)`, `record.x = Object.keys(record).join()`, `record.x = JSON.stringify(record.o)`,
	`record.x = ["id" in record, record.hasOwnProperty("alias")]`, `record = {...record}`, `{ const {id, ...rest} = record; record = rest }`,
	`for (let i = 0; i < 70; i++) record.o["f" + i] = i`, `for (let i = 0; i < 70; i += 2) delete record.o["f" + i]`,
}

func TestViewsBehaveLikePlainObjectsAndArrays(t *testing.T) {
	row := nodetest.Row(t, nestedRow)
	examples := rapid.SliceOfN(rapid.SampledFrom(edits), 4, 14)
	for seed := range 300 {
		code := strings.Join(examples.Example(seed), ";\n") + ";\nreturn record"
		want, err := goja.New().RunString(fmt.Sprintf("JSON.stringify((function (record) {%s})(%s))", code, nestedRow))
		if err != nil {
			t.Fatal(err)
		}
		if got := only(t, script(t, code), row); got.String() != want.String() {
			t.Fatalf("%s\ngot  %v\nwant %v", code, got, want)
		}
	}
	wantValue(t, connectors.Object(row), connectors.Object(nodetest.Row(t, nestedRow)))
}

func TestShortenedArrayDoesNotRegainItsElements(t *testing.T) {
	checkExpressions(t, nodetest.Row(t, nestedRow), [][2]string{{`(record.n.length = 1, record.n[3] = 0, record.n)`, `[3,null,null,0]`}})
}

func TestAwkwardNamesAreData(t *testing.T) {
	const text = `{"a.b":1,"__proto__":{"x":1},"2":2,"1":1,"constructor":"c","größe":3,"":4}`
	got := only(t, script(t, `record["größe"] += record.__proto__.x; return record`), nodetest.Row(t, text))
	wantValue(t, connectors.Object(got), connectors.Object(nodetest.Row(t, strings.Replace(text, ":3", ":4", 1))))
}
