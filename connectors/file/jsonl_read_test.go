package file

import (
	"strings"
	"testing"

	c "tap/connectors"
	"tap/internal/expect"
)

func TestJSONLAsPeopleSaveItReadsLikeTheCleanFile(t *testing.T) {
	const clean = `{"id":1,"at":"2024-01-31","n":0.25}` + "\n" + `{"id":2,"at":"2024-02-05","n":3}` + "\n"
	with := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(clean) }
	for _, content := range []string{
		clean, strings.TrimSpace(clean), with("\n", "\r\n"), with("\n", "\r"), with("\n", "\n\n \n"), with("{", byteOrderMark+"{"),
		with("0.25", "2.5E-1"), with(`"id":1`, `"ID":"1"`, `"id":2`, `"id":2.0`), with("2024-01-31", "31/01/2024", "2024-02-05", "5/2/2024"),
	} {
		d := withFile(t, JSONL(), content, c.Options{"types": `{"id": "int", "at": "date"}`})
		expectTable(t, d, `id:int at:date n:float [1,"2024-01-31",0.25] [2,"2024-02-05",3.0]`)
	}
}

func TestJSONLNumbersKeepEveryDigit(t *testing.T) {
	d := withFile(t, JSONL(), `{"a":0.1,"b":9007199254740993,"c":{"x":[1.00000000000000000001]},"d":1}
{"a":123456789012345678901234567890.5,"b":0.5,"d":"007"}`, nil)
	expectTable(t, d, `a:decimal b:decimal c:object d:any [0.1,9007199254740993,{"x":[1.00000000000000000001]},1] [123456789012345678901234567890.5,0.5,"007"]`)
}

func TestBadJSONLNamesTheLineAndTheCause(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for line, want := range map[string]string{
		`{"a":1},`:             "more text follows",
		`{"a":NaN}`:            "invalid character 'N'",
		`{"a":`:                "ends too early",
		"{\n\"a\":1}":          "does not end on its line",
		`[{"a":1}]`:            "got an array",
		`// note`:              `got "// note"`,
		"{\"a\":\"\xe9\"}":     "not valid utf-8",
		`{"n":1.5}`:            `"1.5" in column "n" is not a valid int`,
		`{"n":"one"}`:          `"one" in column "n" is not a valid int`,
		nested(c.MaxDepth + 1): "more than 200 levels",
	} {
		d := withFile(t, JSONL(), nested(c.MaxDepth)+"\n"+line+"\n", c.Options{"types": `{"n": "int"}`})
		_, err := show(t, d)
		expect.Error(t, err, pathOf(d)+": line 2: ", want)
	}
}
