package opensearch_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

// expectTypes wants t to map each path as the type that follows it.
func (f fixture) expectTypes(want string) {
	f.Helper()
	var answer struct {
		Fields map[string]map[string]json.RawMessage
	}
	expect.NoError(f, json.Unmarshal([]byte(f.ask("GET /@t/_field_caps?fields=*", "")), &answer))
	for pair := range strings.FieldsSeq(want) {
		path, kind, _ := strings.Cut(pair, ":")
		if got := answer.Fields[path]; got[kind] == nil && (kind != "none" || got != nil) {
			f.Errorf("%s is mapped as %s, want %s", path, got, kind)
		}
	}
}

func (f fixture) template(mappings string) {
	f.ask("PUT /_index_template/@t", `{"index_patterns":["@tap-t-*"],"template":{"mappings":`+mappings+`}}`)
	f.Cleanup(func() { f.ask("DELETE /_index_template/@t", "") })
}

const twoItems = `[{"sku":"a","qty":1},{"sku":"b","qty":2}]`

func (f fixture) expectItemsKeptApart() {
	const query = `{"nested":{"path":"items","query":{"bool":{"must":[{"match":{"items.sku":"a"}},{"term":{"items.qty":%d}}]}}}}`
	f.expectMatches(fmt.Sprintf(query, 1), 1)
	f.expectMatches(fmt.Sprintf(query, 2), 0)
}

func TestANewIndexIsMappedByTheSchema(t *testing.T) {
	f := newFixture(t)
	spec := specOf(
		column("price", connectors.KindDecimal), column("ratio", connectors.KindFloat), column("paid", connectors.KindBool),
		connectors.Column{Name: "big", Kind: connectors.KindInt, Unsigned: true, Bits: 64},
		column("day", connectors.KindDate), column("wall", connectors.KindDateTime), column("at", connectors.KindInstant),
		column("clock", connectors.KindTime), column("raw", connectors.KindBytes), column("json", connectors.KindAny),
		column("customer", connectors.KindObject, column("name", connectors.KindText)),
		column("items", connectors.KindArray, column("sku", connectors.KindText), column("qty", connectors.KindInt)))
	conn := f.connect()
	expect.Printed(t, conn.CheckTarget(f.ctx, spec).Warnings,
		`[the field "json" has values of no one type, so it is stored but cannot be searched, unless an index template maps it]`)
	target := f.open(conn, spec)
	f.expectTypes(`id:long price:double ratio:double paid:boolean big:unsigned_long day:date wall:date at:date clock:keyword raw:binary
		customer.name:text customer.name.keyword:keyword items:nested items.qty:long`)

	const digits = "12345678901234567890123456789012345.123456789012345678901234567890"
	writes := f.writesOf(`{"id":1,"big":18446744073709551614,"wall":"2025-03-01T08:00:00.123456","json":{"a":1},"items":`+twoItems+`}`, `{"id":2,"ratio":"NaN","json":"text"}`)
	writes[0].Row = writes[0].Row.With("price", connectors.Decimal(digits))
	rejections, err := target.Write(f.ctx, writes)
	expect.NoError(t, err)
	expect.Printed(t, rejections, "[]")
	expect.Equal(t, f.ask("GET /@t/_source/1", ""),
		`{"id":1,"big":18446744073709551614,"wall":"2025-03-01T08:00:00.123456","json":{"a":1},"items":`+twoItems+`,"price":`+digits+`}`)
	f.expectMatches(`{"range":{"price":{"gt":1e34}}}`, 1)
	f.expectMatches(`{"range":{"wall":{"gte":"2025-03-01T08:00:00Z"}}}`, 1)
	f.expectItemsKeptApart()
}

func TestRowsWithNoSchemaAreMappedByTheirValues(t *testing.T) {
	f := newFixture(t)
	// A script has parsed attributes, and has halved qty.
	spec := specOf(column("attributes", connectors.KindText), column("qty", connectors.KindInt), column("price", connectors.KindDecimal),
		connectors.Column{Name: "unseen", Kind: connectors.KindAny, Native: "null"}, connectors.Column{Name: "mixed", Kind: connectors.KindAny, Native: "int or string"})
	spec.Table.Open = true
	target := f.open(f.connect(), spec)
	f.write(target, `{"id":1,"attributes":{"size":3},"qty":1,"price":5,"items":[],"mixed":1,"unseen":null}`, `{"id":2,"qty":1.5,"a.b":true}`)
	f.write(target, `{"id":3,"attributes":{"parts":[{"n":1}]},"price":5.5,"items":`+twoItems+`,"tags":["2025-01-01"],"mixed":"x","unseen":"now"}`, `{"id":1}`)
	f.expectTypes("attributes.size:long attributes.parts:nested qty:double price:double a.b:boolean items:nested tags:text unseen:text mixed:none")
	f.expectItemsKeptApart()

	rejections, err := target.Write(f.ctx, f.writesOf(`{"id":4,"attributes":"flat"}`, `{"id":5,"fresh":1}`, `{"id":6,"qty":{"a":1}}`))
	expect.NoError(t, err)
	expect.Equal(t, len(rejections), 2)
	f.expectMatches(`{"term":{"fresh":1}}`, 1)
}

func TestOnlyTheDocumentPastTheLimitOfFieldsIsRejected(t *testing.T) {
	f := newFixture(t)
	spec := specOf()
	spec.Table.Open = true
	wide := `{"id":2`
	for i := range 1100 {
		wide += fmt.Sprintf(`,"f%d":1`, i)
	}
	rejections, err := f.open(f.connect(), spec).Write(f.ctx, f.writesOf(`{"id":1,"v":1}`, wide+"}"))
	expect.NoError(t, err)
	expect.Equal(t, len(rejections), 1)
	expect.Error(t, rejections[0].Cause, "Limit of total fields")
	f.expectFound(`{"id":1,"v":1}`)
}

func TestTheMappingOfTheUsersIndexStaysAsItIs(t *testing.T) {
	f := newFixture(t)
	f.ask("PUT /@theirs", `{"aliases":{"@t":{}},"mappings":{"dynamic":"strict","properties":{"id":{"type":"integer"},"v":{"type":"ip"}}}}`)
	before, conn := f.ask("GET /@t/_mapping", ""), f.connect()
	spec := specOf(column("v", connectors.KindText), column("more", connectors.KindText))
	target := f.open(conn, spec)
	rejections, err := target.Write(f.ctx, f.writesOf(`{"id":1,"v":"10.0.0.1"}`, `{"id":2,"v":"nowhere"}`, `{"id":3,"more":"x"}`))
	expect.NoError(t, err)
	expect.Equal(t, len(rejections), 2)
	expect.Error(t, rejections[1].Cause, "strict", "the mapping of "+f.Prefix+"theirs")
	f.expectFound(`{"id":1,"v":"10.0.0.1"}`)

	rebuilt, err := conn.Rebuild(f.ctx, spec)
	expect.NoError(t, err)
	expect.Equal(t, rebuilt, false)
	expect.NoError(t, conn.Clear(f.ctx, "t"))
	f.expectFound()
	expect.Equal(t, f.ask("GET /@t/_mapping", ""), before)
}

func TestATemplateComesBeforeTheSchema(t *testing.T) {
	for _, open := range []bool{false, true} {
		t.Run(fmt.Sprint("open=", open), func(t *testing.T) {
			f := newFixture(t)
			f.template(`{"properties":{"v":{"type":"keyword"},"place":{"type":"geo_point"},"quiet":{"type":"object","dynamic":false},"items":{"properties":{"qty":{"type":"short"}}}}}`)
			spec := specOf(column("v", connectors.KindText), column("place", connectors.KindObject, column("lat", connectors.KindInt), column("lon", connectors.KindInt)),
				column("quiet", connectors.KindObject, column("a", connectors.KindInt)),
				column("items", connectors.KindArray, column("sku", connectors.KindText), column("qty", connectors.KindInt)))
			spec.Table.Open = open
			f.write(f.open(f.connect(), spec), `{"id":1,"v":"x","place":{"lat":47,"lon":15},"quiet":{"a":1},"items":`+twoItems+`}`)
			f.expectTypes("id:long v:keyword place:geo_point quiet.a:none items:object items.qty:short items.sku:text")
		})
	}
}

func TestAnIndexThatWouldLoseRowsIsRefused(t *testing.T) {
	f := newFixture(t)
	conn := f.connect()
	for definition, want := range map[string]string{
		`{"mappings":{"_source":{"excludes":["v"]}}}`:  "does not keep the whole _source",
		`{"settings":{"derived_source.enabled":true}}`: "does not keep the whole _source",
		`{"mappings":{"_routing":{"required":true}}}`:  "requires routing",
		`{"settings":{"translog.durability":"async"}}`: "may lose acknowledged writes",
		`{"aliases":{"@t":{"routing":"1"}}}`:           "an alias for all of one",
	} {
		name := "t"
		if strings.Contains(definition, "aliases") {
			name = "theirs"
		}
		f.ask("PUT /@"+name, definition)
		expect.Error(t, f.check(conn, textSpec()), want)
		f.ask("DELETE /@"+name, "")
	}
	expect.Error(t, f.check(conn, specOf(column("a", connectors.KindInt), column("a.b", connectors.KindInt))), `"a.b" cannot be mapped`)
	for _, name := range []string{"Orders", "t*", "a,t", "_all", "tap-leases"} {
		spec := textSpec()
		spec.Table.Name = name
		expect.Error(t, f.check(f.connect(connectors.Options{"index_prefix": ""}), spec), "use ")
	}
}
