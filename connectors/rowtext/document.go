package rowtext

import (
	"cmp"
	"fmt"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
)

// maxValueLength is the most characters of one value that a document shows.
const maxValueLength = 1000

// Document indents a record as JSON. A nested value that fits stays on one line.
func Document(record connectors.Record, width int) string {
	return cutLines(expand(connectors.Object(record), "", cmp.Or(width, pageWidth)), width)
}

// Field puts a value after a label, on as few lines as it fits in.
func Field(margin, label string, v connectors.Value, width int) string {
	room := cmp.Or(width, pageWidth)
	text := margin + label + OneLine(v)
	if isNested(v) && Width(text) > room {
		text = margin + label + pack(v, margin, room)
	}
	return cutLines(text, width)
}

func cutLines(text string, width int) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Cut(line, width)
	}
	return strings.Join(lines, "\n")
}

func isNested(v connectors.Value) bool {
	return v.Kind() == connectors.KindObject || v.Kind() == connectors.KindArray
}

// expand gives each element a line.
func expand(v connectors.Value, margin string, width int) string {
	return enclose(v, margin, elementsOf(v, margin, width, expand))
}

// pack puts as many of an object's fields on a line as fit.
func pack(v connectors.Value, margin string, width int) string {
	var lines []string
	for _, element := range elementsOf(v, margin, width, pack) {
		last := len(lines) - 1
		if last < 0 || v.Kind() == connectors.KindArray && isNested(v.Array()[0]) ||
			strings.Contains(lines[last]+element, "\n") || Width(margin+"  "+lines[last]+", "+element) >= width {
			lines = append(lines, element)
		} else {
			lines[last] += ", " + element
		}
	}
	return enclose(v, margin, lines)
}

// elementsOf spells each element with its label, and has spread lay out one that is too long.
func elementsOf(v connectors.Value, margin string, width int, spread func(connectors.Value, string, int) string) []string {
	texts, elements := parts(v)
	for i, element := range elements {
		text := OneLine(element)
		if isNested(element) && Width(margin+"  "+texts[i]+text) >= width {
			text = spread(element, margin+"  ", width)
		}
		texts[i] += text
	}
	return texts
}

func enclose(v connectors.Value, margin string, lines []string) string {
	opening, closing := brackets(v)
	if len(lines) == 0 {
		return opening + closing
	}
	return opening + "\n" + margin + "  " + strings.Join(lines, ",\n"+margin+"  ") + "\n" + margin + closing
}

// OneLine spells a value as JSON with spaces.
func OneLine(v connectors.Value) string {
	if !isNested(v) {
		return formatScalar(v)
	}
	texts, elements := parts(v)
	for i, element := range elements {
		texts[i] += OneLine(element)
	}
	opening, closing := brackets(v)
	return opening + strings.Join(texts, ", ") + closing
}

func brackets(v connectors.Value) (opening, closing string) {
	if v.Kind() == connectors.KindArray {
		return "[", "]"
	}
	return "{", "}"
}

// parts takes a nested value apart. A label is what stands before its element.
func parts(v connectors.Value) (labels []string, elements []connectors.Value) {
	if v.Kind() == connectors.KindArray {
		return make([]string, len(v.Array())), v.Array()
	}
	for _, name := range v.Object().Names {
		labels = append(labels, JSON(connectors.Text(name))+": ")
	}
	return labels, v.Object().Values
}

func formatScalar(v connectors.Value) string {
	if text := v.String(); len(text) > maxValueLength {
		if runes := []rune(text); len(runes) > maxValueLength {
			return fmt.Sprintf("%s... (%d characters)", JSON(connectors.Text(string(runes[:maxValueLength]))), len(runes))
		}
	}
	return JSON(v)
}

// Indented gives each field and element of a record a line, whatever its length.
func Indented(record connectors.Record) string { return expand(connectors.Object(record), "", 0) }

// JSON spells a value on one line, with every digit.
func JSON(v connectors.Value) string { return PrintableJSON(string(connectors.AppendJSON(nil, v))) }

// PrintableJSON escapes the controls that JSON lets stand, in a text of one line.
func PrintableJSON(text string) string {
	return canvas.EscapeControls(text, func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })
}
