package repl

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

const (
	// pageWidth is the width that rows are fitted to where there is no window.
	pageWidth = 120
	// maxValueLength is the most characters of one value that a document shows.
	maxValueLength = 1000
)

// formatRows lays rows out as a table if they are flat, alike and narrow
// enough, and else as indented documents. A width of 0 means no window.
func formatRows(rows []connectors.Record, width int) string {
	if len(rows) == 0 {
		return ""
	}
	width = cmp.Or(width, pageWidth)
	if table, fits := formatTable(rows, width); fits {
		return table
	}
	var out strings.Builder
	for _, row := range rows {
		out.WriteString(formatDocument(row, width) + "\n")
	}
	return out.String()
}

func formatTable(rows []connectors.Record, width int) (table string, fits bool) {
	names := rows[0].Names
	cells := [][]string{make([]string, len(names))}
	numeric := make([]bool, len(names))
	for i, name := range names {
		cells[0][i] = printable(name)
	}
	for _, row := range rows {
		if !slices.Equal(row.Names, names) || slices.ContainsFunc(row.Values, isNested) {
			return "", false
		}
		line := make([]string, len(names))
		for i, value := range row.Values {
			line[i], numeric[i] = formatCell(value), numeric[i] || value.Kind().IsNumber()
		}
		cells = append(cells, line)
	}
	rules := make([]string, len(names))
	for i, columnWidth := range columnWidths(cells) {
		rules[i] = strings.Repeat("-", columnWidth)
	}
	if len(strings.Join(rules, columnGap)) > width {
		return "", false
	}
	return align(slices.Insert(cells, 1, rules), numeric), true
}

func isNested(v connectors.Value) bool {
	return v.Kind() == connectors.KindObject || v.Kind() == connectors.KindArray
}

// formatCell quotes the text that would pass for null or for padding.
func formatCell(v connectors.Value) string {
	text := v.String()
	if v.Kind() == connectors.KindText && (text == "" || text == "null" || strings.TrimSpace(text) != text) {
		return formatScalar(v)
	}
	return printable(text)
}

// formatDocument indents a record as JSON. A nested value that fits the width
// stays on one line.
func formatDocument(record connectors.Record, width int) string {
	return expand(connectors.Object(record), "", width)
}

func expand(v connectors.Value, margin string, width int) string {
	labels, elements, brackets := parts(v)
	if len(elements) == 0 {
		return brackets
	}
	lines := make([]string, len(elements))
	for i, element := range elements {
		start := margin + "  " + labels[i]
		text := oneLine(element)
		if isNested(element) && displayWidth(start+text) >= width {
			text = expand(element, margin+"  ", width)
		}
		lines[i] = start + text
	}
	return brackets[:1] + "\n" + strings.Join(lines, ",\n") + "\n" + margin + brackets[1:]
}

func oneLine(v connectors.Value) string {
	if !isNested(v) {
		return formatScalar(v)
	}
	labels, elements, brackets := parts(v)
	for i, element := range elements {
		labels[i] += oneLine(element)
	}
	return brackets[:1] + strings.Join(labels, ", ") + brackets[1:]
}

// parts takes a nested value apart. A label is what stands before its element.
func parts(v connectors.Value) (labels []string, elements []connectors.Value, brackets string) {
	if v.Kind() == connectors.KindArray {
		return make([]string, len(v.Array())), v.Array(), "[]"
	}
	for _, name := range v.Object().Names {
		labels = append(labels, jsonText(connectors.Text(name))+": ")
	}
	return labels, v.Object().Values, "{}"
}

func formatScalar(v connectors.Value) string {
	if text := v.String(); len(text) > maxValueLength {
		if runes := []rune(text); len(runes) > maxValueLength {
			return fmt.Sprintf("%s... (%d characters)", jsonText(connectors.Text(string(runes[:maxValueLength]))), len(runes))
		}
	}
	return jsonText(v)
}

// jsonText also escapes the controls that JSON lets stand.
func jsonText(v connectors.Value) string {
	return escapeControls(string(connectors.AppendJSON(nil, v)), func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}
