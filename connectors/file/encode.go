package file

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"tap/connectors"
)

// appendRow appends a whole line. If it fails, dst is as it was.
func (o *output) appendRow(dst []byte, row connectors.Record, places map[string]int) ([]byte, error) {
	if !o.isCSV {
		return o.endLine(connectors.AppendJSON(dst, connectors.Object(row)), len(dst))
	}
	values := make([]connectors.Value, len(o.head.names))
	for i, name := range row.Names {
		if place, ok := places[name]; ok {
			values[place] = row.Values[i]
		}
	}
	return o.endLine(o.appendCells(dst, values), len(dst))
}

// endLine encodes and ends the line that begins at start, or takes it back.
func (o *output) endLine(text []byte, start int) ([]byte, error) {
	if len(text)-start > maxLineBytes {
		return text[:start], errTooLong
	}
	if o.encodingName != "utf-8" {
		encoded, err := o.encoding.NewEncoder().Bytes(text[start:])
		if err != nil {
			return text[:start], connectors.WithRemedy(fmt.Errorf("the text has a character that %s lacks", o.encodingName), "leave out the option encoding, to write UTF-8")
		}
		text = append(text[:start], encoded...)
	}
	return append(text, o.head.lineEnd...), nil
}

func (o *output) appendCells(dst []byte, values []connectors.Value) []byte {
	if len(values) == 1 && values[0].IsNull() {
		return append(dst, `""`...) // a blank line would not be a row
	}
	for i, v := range values {
		if i > 0 {
			dst = append(dst, o.head.delimiter...)
		}
		if !v.IsNull() {
			dst = o.appendCell(dst, v)
		}
	}
	return dst
}

// appendCell quotes text with any usual delimiter in it, since a spreadsheet may
// split by another than the file's, and find a formula after it.
func (o *output) appendCell(dst []byte, v connectors.Value) []byte {
	text, isNumber := o.spell(v)
	risky := "\"\r\n"
	if !isNumber {
		risky = "\"\r\n" + usualDelimiters
		if o.escapesFormulas {
			text = escapeFormula(text)
		}
	}
	if text != "" && text == strings.TrimSpace(text) && !strings.ContainsAny(text, risky) && !strings.Contains(text, o.head.delimiter) {
		return append(dst, text...)
	}
	return appendQuoted(dst, text)
}

// spell gives the text of a value's cell, before it is escaped.
func (o *output) spell(v connectors.Value) (text string, isNumber bool) {
	text = v.String()
	isNumber = v.Kind().IsNumber() && !strings.ContainsAny(text, "IN")
	if isNumber && o.decimalMark == "," {
		text = strings.Replace(text, ".", ",", 1)
	}
	return text, isNumber
}

func appendQuoted(dst []byte, text string) []byte {
	return append(append(append(dst, '"'), strings.ReplaceAll(text, `"`, `""`)...), '"')
}

// needsEscape reports whether a spreadsheet would run text as a formula. So that
// escaping can be undone, it is also true of such text behind apostrophes.
func needsEscape(text string) bool {
	text = strings.TrimLeft(text, "'")
	if strings.HasPrefix(text, "\t") || strings.HasPrefix(text, "\r") {
		return true
	}
	first, _ := utf8.DecodeRuneInString(strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) }))
	return strings.ContainsRune("=+-@＝＋－＠", first)
}

func escapeFormula(text string) string {
	if needsEscape(text) {
		return "'" + text
	}
	return text
}

func unescapeFormula(text string) string {
	if strings.HasPrefix(text, "'") && needsEscape(text) {
		return text[1:]
	}
	return text
}
