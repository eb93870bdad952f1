package rowtext_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/internal/canvas"
)

func TestRowsAreLaidOutByTheirShapeAndTheWindow(t *testing.T) {
	long := strings.Repeat("x", 130)
	for name, test := range map[string]struct {
		rows  string
		width int
		want  string
	}{
		"wide characters":  {`[{"a":"订单","b":1},{"a":"x","b":22}]`, 20, "a      b\n----  --\n订单   1\nx     22\n"},
		"text like a null": {`[{"a":"null"},{"a":null},{"a":""}]`, 20, "a\n------\n\"null\"\nnull\n\"\"\n"},
		"controls":         {`[{"\u0007":"a\u001b[2J\n\u009b\u202eb"}]`, 40, "\\a\n" + strings.Repeat("-", 23) + "\n" + `a\x1b[2J\n\u009b\u202eb` + "\n"},
		"long text":        {`[{"n":1,"a":"` + long + `"}]`, 40, "n  a\n-  " + strings.Repeat("-", 37) + "\n1  " + long[:34] + "...\n"},
		"many columns":     {`[{"n":1,"a":"12345678","b":"abcdefgh"}]`, 14, "n  a\n-  --------\n1  12345678\n\nn  b\n-  --------\n1  abcdefgh\n"},
		"unlike":           {`[{"a":1},{"b":2}]`, 20, "a  b\n-  -\n1\n   2\n"},
		"nested": {`[{"none":[],"items":[{"n":1,"m":2},{"n":3}],"a":"` + long + `"}]`, 24,
			"{\n  \"none\": [],\n  \"items\": [\n    {\"n\": 1, \"m\": 2},\n    {\"n\": 3}\n  ],\n  \"a\": \"" + long[:13] + "...\n}\n"},
		"too wide for a pipe":    {`[{"a":"` + long + `","b":"\u001b\u009b"}]`, 0, "{\n  \"a\": \"" + long + "\",\n  \"b\": \"\\u001b\\u009b\"\n}\n"},
		"unlike in a pipe":       {`[{"a":1},{"b":2}]`, 0, "{\n  \"a\": 1\n}\n{\n  \"b\": 2\n}\n"},
		"a long value in a pipe": {`[{"a":"` + strings.Repeat("é", 1001) + `"}]`, 0, "{\n  \"a\": \"" + strings.Repeat("é", 1000) + "\"... (1001 characters)\n}\n"},
	} {
		parsed, err := connectors.ParseJSON(test.rows)
		if err != nil {
			t.Fatal(err)
		}
		var rows []connectors.Record
		for _, row := range parsed.Array() {
			rows = append(rows, row.Object())
		}
		if got := rowtext.Rows(rows, test.width); got != test.want {
			t.Errorf("%s:\n%s\nwant:\n%s", name, got, test.want)
		}
	}
}

func TestEveryLineFitsTheWindowAndHoldsNoControl(t *testing.T) {
	text := rapid.StringOfN(rapid.RuneFrom([]rune("ab 订😀é\u0301\x1b\n\t\u009b\u202e")), 0, 60, -1)
	record := func(value *rapid.Generator[connectors.Value]) *rapid.Generator[connectors.Record] {
		return rapid.Custom(func(t *rapid.T) connectors.Record {
			names := rapid.SliceOfNDistinct(text, 0, 6, rapid.ID).Draw(t, "names")
			return connectors.Record{Names: names, Values: rapid.SliceOfN(value, len(names), len(names)).Draw(t, "values")}
		})
	}
	flat := rapid.OneOf(rapid.Map(text, connectors.Text), rapid.Map(rapid.Int64(), connectors.Int))
	nested := rapid.OneOf(flat, rapid.Map(record(flat), connectors.Object))
	for seed := range 200 {
		rows, width := rapid.SliceOfN(record([]*rapid.Generator[connectors.Value]{flat, nested}[seed%2]), 1, 3).Example(seed), 3+seed/2
		for line := range strings.SplitSeq(rowtext.Rows(rows, width), "\n") {
			if rowtext.Width(line) > width || canvas.Printable(line) != line {
				t.Fatalf("seed %d, in %d columns: %q", seed, width, line)
			}
		}
	}
}
