package js_test

import (
	"testing"

	"tap/connectors"
)

func pricedItems(prices ...string) connectors.Record {
	items := []connectors.Value{object("price", connectors.Null(), "qty", connectors.Int(1))}
	for _, price := range prices {
		items = append(items, object("price", connectors.Decimal(price), "qty", connectors.Int(3)))
	}
	return record("items", array(items...))
}

func TestDecimalsAreExactAndWrittenAsDecimals(t *testing.T) {
	row := pricedItems("0.10", "0.20", "12345678901234567890.01")
	for _, c := range [][2]string{
		{`Decimal.sum(record.items.map(item => item.price))`, "12345678901234567890.31"},
		{`Decimal.sum(record.items.map(item => Decimal(item.price ?? 0).multiply(item.qty)))`, "37037036703703703670.93"},
		{`record.items.reduce((sum, item) => sum.add(item.price ?? 0), new Decimal(0))`, "12345678901234567890.31"},
		{`Decimal.sum([])`, "0"},
		{`Decimal(0.1).add(0.2).subtract("0.30")`, "0.00"},
		{`Decimal(2n ** 70n).add(1e-7)`, "1180591620717411303424.0000001"},
		{`Decimal("1.005").round(2)`, "1.01"},
		{`Decimal("-2.5").round()`, "-3"},
		{`Decimal("-0.0004").round(2)`, "0.00"},
		{`Decimal("0.005").round(2)`, "0.01"},
		{`Decimal(2000).divide(3, 2)`, "666.67"},
		{`Decimal(99).divide(0.8, 1)`, "123.8"},
		{`Decimal("0.0449999").divide(1, 2)`, "0.04"},
		{`Decimal(1).divide(200, 2)`, "0.01"},
	} {
		wantValue(t, only(t, script(t, "record.total = "+c[0]+"; return record"), row).Get("total"), connectors.Decimal(c[1]))
	}
}

func TestDecimalsAmongOtherValues(t *testing.T) {
	row := pricedItems("0.10", "0.20")
	checkExpressions(t, row, [][2]string{
		{`[Decimal("10.0") > Decimal(9), Decimal("1.0").compareTo(1), Number(Decimal("1.50")), String(Decimal("1.50"))]`, `[true,0,1.5,"1.50"]`},
		{`JSON.stringify({a: Decimal("1.50")})`, `"{\"a\":1.50}"`},
		{`(m = Decimal(1), m.add(1), m)`, `1`},
		{`record.items.reduce((sum, item) => sum + item.price, 0)`, `0.30000000000000004`},
		{`(Decimal = {own: () => 7}, Decimal.own())`, `7`},
	})
	checkFailures(t, row, [][2]string{
		{`return {a: Decimal(record.items[0].price)}`, "line 1: Decimal: the value is null or missing"},
		{`return {a: Decimal(1).add("one")}`, `add: "one" is not a finite number`},
		{`return {a: Decimal(NaN)}`, "is not a finite number"},
		{`return {a: Decimal.sum(record.items)}`, "Decimal.sum: element 0: got a value of type object"},
		{`return {a: Decimal(1).divide(3)}`, "say how many places"},
		{`return {a: Decimal(1).divide(0, 2)}`, "division by zero"},
		{`return {a: Decimal("1e3000").add(1)}`, "more than 2000 digits"},
	})
}
