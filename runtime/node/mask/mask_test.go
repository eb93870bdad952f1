package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/node"
)

const testKey = "the key of these tests"

func masking(pairs ...string) graph.Step {
	spec := &graph.Mask{Key: graph.Setting{Text: testKey}}
	for i := 0; i < len(pairs); i += 2 {
		spec.Rules = append(spec.Rules, graph.MaskRule{Name: pairs[i], Method: graph.MaskMethod(pairs[i+1])})
	}
	return graph.Step{Mask: spec}
}

func plan(in node.Layout, steps ...graph.Step) *Masker {
	return Plan(On("people", Hops(steps)), in, func(of *graph.Mask) Key { return ReadKey(*of) })
}

func hashed(text string) string {
	mac := hmac.New(sha256.New, []byte(testKey))
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(nil))
}

func maskOne(step graph.Step, column connectors.Column, v connectors.Value) connectors.Value {
	column.Name = "v"
	return plan(node.Layout{Columns: []connectors.Column{column}}, step).Hide(connectors.Record{Names: []string{"v"}, Values: []connectors.Value{v}}).Get("v")
}

func TestEqualValuesHaveOneHashWhateverHoldsThem(t *testing.T) {
	for text, values := range map[string][]connectors.Value{
		"700":  {connectors.Int(700), connectors.Int32(700), connectors.Float(700), connectors.Decimal("700.00"), connectors.Decimal("7E+2"), connectors.Text("700"), connectors.BytesOf("700")},
		"-0.1": {connectors.Float(-0.1), connectors.Decimal("-0.10")},
		"0":    {connectors.Int(0), connectors.Decimal("-0.0"), connectors.Bool(false)},

		"18446744073709551615": {connectors.Uint(1<<64 - 1), connectors.Decimal("18446744073709551615")},
	} {
		for _, v := range values {
			expect.Equal(t, maskOne(masking("v", "hash"), connectors.Column{Kind: v.Kind()}, v).Text(), hashed(text))
		}
	}
	padded := connectors.Column{Kind: connectors.KindText, Driver: "postgres", Native: "character(5)", Length: 5}
	expect.Equal(t, maskOne(masking("v", "hash"), padded, connectors.Text("ab   ")).Text(), hashed("ab"))
}

func TestPartialKeepsTheEndOfALongerValueOnly(t *testing.T) {
	for text, want := range map[string]string{"": "", "1234": "****", "12345": "*2345", "订单订单订单": "**订单订单"} {
		expect.Equal(t, maskOne(masking("v", "partial"), connectors.Column{Kind: connectors.KindText}, connectors.Text(text)).Text(), want)
	}
	expect.Equal(t, maskOne(masking("v", "partial"), connectors.Column{Kind: connectors.KindInt}, connectors.Int(5550142)).Text(), "***0142")
}

func TestAFixedValueTakesItsColumnsType(t *testing.T) {
	for _, c := range []struct {
		value      graph.Setting
		was, wants connectors.Column
	}{
		{graph.Setting{Text: "nobody"}, connectors.Column{Kind: connectors.KindText, Length: 3}, connectors.Column{Kind: connectors.KindText, Length: 6}},
		{graph.Setting{Text: "1970-01-01"}, connectors.Column{Kind: connectors.KindDate}, connectors.Column{Kind: connectors.KindDate}},
		{graph.Setting{Literal: "0"}, connectors.Column{Kind: connectors.KindDecimal, Precision: 8, Scale: 2}, connectors.Column{Kind: connectors.KindDecimal, Precision: 8, Scale: 2}},
		{graph.Setting{Literal: "300"}, connectors.Column{Kind: connectors.KindInt, Bits: 8}, connectors.Column{Kind: connectors.KindInt}},
		{graph.Setting{Text: "n/a"}, connectors.Column{Kind: connectors.KindInt, Bits: 8}, connectors.Column{Kind: connectors.KindText}},
	} {
		rule := &Rule{MaskRule: graph.MaskRule{Method: graph.MaskValue, Value: c.value}}
		if got := maskedColumn(rule, c.was); !got.Equal(c.wants) || constant(rule, c.was).Kind() != c.wants.Kind {
			t.Errorf("%+v in %+v gives %+v, and the value %v", c.value, c.was, got, constant(rule, c.was))
		}
	}
}

func TestANameFindsItsFieldsAtAnyDepthAndUnderAnyName(t *testing.T) {
	const row = `{"Phone":"a","tel":"b","name":"c","home":{"phone":"d","name":"e"},"kids":[{"phone":"f"},7],"a.b":"g"}`
	rename := graph.Step{Rename: &graph.Rename{Pairs: [][2]string{{"tel", "mobile"}, {"Phone", "x"}}}}
	spread := graph.Step{Unwind: &graph.Unwind{Path: "kids", Objects: true, Joiner: "_"}}
	for want, steps := range map[string][]graph.Step{
		"b c e g":       {masking("*.phone", "null")},
		"a b d f g":     {masking("peo*.name", "null", "others.tel", "null")},
		"a b c d f g":   {masking("people.home.name", "null")},
		"a b c f":       {masking("home", "null", "a.b", "null")},
		"c e g":         {rename, masking("phone", "null", "mobile", "null")},
		"a b c d e g":   {spread, masking("kids_phone", "null")},
		"a b c d e f g": {masking("mobile", "null", "hon", "null"), rename},
	} {
		parsed, err := connectors.ParseJSON(row)
		expect.NoError(t, err)
		masked := plan(node.Layout{Open: true}, steps...).Hide(parsed.Object()).String()
		var left []string
		for value := range strings.FieldsSeq("a b c d e f g") {
			if strings.Contains(masked, `:"`+value+`"`) {
				left = append(left, value)
			}
		}
		expect.Equal(t, strings.Join(left, " "), want)
		expect.Equal(t, parsed.String(), row)
	}
}

func TestTheNameThatSpellsOutMostWins(t *testing.T) {
	rules := On("people", Hops([]graph.Step{masking("*", "partial", "people.email", "null", "*.email", "hash")}))
	expect.Equal(t, rules.For("email").Method, graph.MaskNull)
	expect.Equal(t, rules.For("name").Method, graph.MaskPartial)
}

func TestOfSeveralMasksTheOneThatHidesMostWins(t *testing.T) {
	for _, methods := range [][2]string{{"partial", "hash"}, {"partial", "null"}, {"hash", "null"}} {
		mild, strict := masking("people.email", methods[0]), masking("email", methods[1])
		for _, steps := range [][]graph.Step{{mild, strict}, {strict, mild}} {
			expect.Equal(t, string(On("people", Hops(steps)).For("email").Method), methods[1])
		}
	}
}
