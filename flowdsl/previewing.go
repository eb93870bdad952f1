package flowdsl

import (
	"encoding/csv"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.starlark.net/starlark"

	"tap/connectors/rowtext"
	"tap/runtime/graph"
	"tap/runtime/preview"
)

func previewMethods() []declaration {
	return []declaration{{
		name: "preview", summary: "Prints the first rows that the flow would write, and writes nothing. The flow need not be saved, or have a write_to yet.",
		params: []param{
			optional("n", starlark.MakeInt(preview.DefaultRows), "Rows for each target", "limit"),
			optional("steps", starlark.False, "Follow one row through each node instead"),
			optional("key", starlark.None, "Take only the source row with this key; a list for a key of several fields"),
			optional("table", starlark.None, "Take only this source table"),
			optional("scan", starlark.MakeInt(preview.DefaultScan), "The most rows of a table to search"),
			optional("t", starlark.MakeInt(int(preview.DefaultTimeout.Seconds())), "Seconds after which the search stops", "timeout"),
		},
		example: `flow.filter("total > 10").preview(n=3)`,
		run:     onFlow(previewFlow),
	}}
}

func previewFlow(c *call, f *flow) {
	s, options := c.session, c.previewOptions()
	if c.err != nil {
		return
	}
	result, err := s.control.Preview(c.ctx(), f.graph(), options, s.options.Stderr)
	if err == nil {
		_, err = fmt.Fprint(s.options.Stdout, result.Text(rowtext.WindowWidth(s.options.Stdout)))
	}
	s.warn(result.Warnings)
	if c.check(f.placed(err)) && result.Error != "" {
		c.check(errors.New(rowtext.PrintableLines(result.Error)))
	}
}

func (c *call) previewOptions() preview.Options {
	options := preview.Options{
		Rows: c.count("n", preview.MaxRows), Steps: c.flag("steps"), Key: c.keyText("key"), Table: c.optionalWord("table"),
		Scan: c.count("scan", preview.MaxScan),
	}
	seconds := c.number("t")
	options.Timeout = time.Duration(seconds * float64(time.Second))
	if options.Timeout <= 0 || seconds > maxDuration.Seconds() {
		c.fail("t is %v; want a positive number of seconds", seconds)
	}
	if options.Steps && options.Rows != preview.DefaultRows && options.Rows != 1 {
		c.fail("steps=True follows one row, so it takes no n; choose the row with key=")
	}
	return options
}

// keyText reads a key as the preview command takes it.
func (c *call) keyText(name string) string {
	if !c.given(name) {
		return ""
	}
	var parts []string
	for _, v := range c.flattened(name) {
		text, isText := starlark.AsString(v)
		if !isText {
			text = v.String()
		} else if text == "" {
			text = `""`
		}
		parts = append(parts, text)
	}
	if len(parts) == 1 {
		return parts[0]
	}
	var list strings.Builder
	c.check(csv.NewWriter(&list).WriteAll([][]string{parts}))
	return strings.TrimSuffix(list.String(), "\n")
}

// Unsaved finds a flow that has changes which are not saved: by its name, in
// the last value or a global, or else by the name of the global that holds it.
// As in every command, the name of a saved flow comes before a variable's.
func (s *Session) Unsaved(word string, mayBeVariable bool) (graph.Flow, bool) {
	values := []starlark.Value{s.scope.Globals[word], s.last}
	for _, name := range s.Globals() {
		values = append(values, s.scope.Globals[name])
	}
	for _, v := range values {
		if f, ok := v.(*flow); ok && f.name == word && f.changed() {
			return f.graph(), true
		}
	}
	if f, ok := values[0].(*flow); ok && mayBeVariable && f.changed() {
		_, err := s.control.Home().Flow(word)
		return f.graph(), err != nil
	}
	return graph.Flow{}, false
}
