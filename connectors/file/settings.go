package file

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/unicode/norm"

	"tap/connectors"
	"tap/internal/spell"
)

const typeList = "text, int, decimal, float, bool, date, datetime, instant and json"

// settings is the options that apply to one file.
type settings struct {
	key   []string
	types map[string]connectors.Kind
	// ownTypes means that types was given for this file alone.
	ownTypes     bool
	encoding     encoding.Encoding
	encodingName string
	zone         *time.Location
	// The following are empty unless the user stated them.
	decimalMark, dateOrder, delimiter string
	headerLine                        int
	footerRows                        *int
	sheet                             string
	nulls                             []string
	escapesFormulas                   bool
}

func parseSettings(options connectors.Options) (settings, error) {
	s := settings{zone: options.Zone(), decimalMark: options["decimal_mark"], sheet: options["sheet"], escapesFormulas: options.Bool("escape_formulas")}
	var findings connectors.Findings
	for _, name := range slices.Sorted(maps.Keys(options)) {
		if text := options[name]; text != "" {
			if err := s.set(name, text); err != nil {
				findings.Refuse(fmt.Errorf("option %q: %w", name, err))
			}
		}
	}
	return s, findings.Err()
}

func (s *settings) set(option, text string) (err error) {
	switch option {
	case "key_properties":
		s.key, err = parseList(text)
	case "null_values":
		s.nulls, err = parseList(text)
	case "types":
		s.types, err = parseTypes(text)
	case "date_format":
		s.dateOrder, err = parseDateOrder(text)
	case "delimiter":
		s.delimiter, err = parseDelimiter(text)
	case "header_line":
		s.headerLine, err = parseCount(text, 1)
	case "footer_rows":
		s.footerRows = new(int)
		*s.footerRows, err = parseCount(text, 0)
	case "encoding":
		if s.encoding, err = htmlindex.Get(text); err != nil {
			return fmt.Errorf("%q is unknown; want a name such as utf-8, utf-16le, windows-1252, gbk or shift_jis", text)
		}
		s.encodingName, err = htmlindex.Name(s.encoding)
	}
	return err
}

// unmarked is the encoding of a file with no byte-order mark. UTF-8 is passed
// on as it is, so that invalid bytes are an error.
func (s settings) unmarked() encoding.Encoding {
	if s.encodingName == "utf-8" {
		return encoding.Nop
	}
	return s.encoding
}

// parseTables reads the option "tables". Each entry overrides the folder's options.
func parseTables(driver connectors.Driver, folder connectors.Options) (map[string]settings, error) {
	tables, err := parseDict(cmp.Or(folder["tables"], "{}"))
	if err != nil {
		return nil, fmt.Errorf(`option "tables": %w`, err)
	}
	byTable := map[string]settings{}
	for i, table := range tables.Names {
		if byTable[table], err = parseTable(driver, folder, tables.Values[i]); err != nil {
			return nil, fmt.Errorf(`option "tables": %s: %w`, table, err)
		}
	}
	return byTable, nil
}

func parseTable(driver connectors.Driver, folder connectors.Options, entry connectors.Value) (settings, error) {
	own, err := parseDict(entry.String())
	if err != nil {
		return settings{}, err
	}
	options := maps.Clone(folder)
	for i, name := range own.Names {
		if name == "path" || name == "tables" {
			return settings{}, fmt.Errorf("%q is an option of the whole folder", name)
		}
		options[name] = own.Values[i].String()
	}
	if options, err = driver.Resolve(options); err != nil {
		return settings{}, err
	}
	s, err := parseSettings(options)
	s.ownTypes = own.Index("types") >= 0
	return s, err
}

func parseDict(text string) (connectors.Record, error) {
	v, err := connectors.ParseJSON(text)
	if err != nil || v.Kind() != connectors.KindObject {
		return connectors.Record{}, fmt.Errorf("want a dict, got %s", clip(text))
	}
	return v.Object(), nil
}

func parseList(text string) ([]string, error) {
	v, err := connectors.ParseJSON(text)
	if err != nil || v.Kind() != connectors.KindArray {
		return nil, fmt.Errorf("want a list, got %s", clip(text))
	}
	var list []string
	for _, element := range v.Array() {
		list = append(list, element.String())
	}
	return list, nil
}

func parseTypes(text string) (map[string]connectors.Kind, error) {
	stated, err := parseDict(text)
	types := map[string]connectors.Kind{}
	for i, column := range stated.Names {
		name := stated.Values[i].String()
		if stated.Values[i].Kind() == connectors.KindObject {
			return nil, connectors.WithRemedy(fmt.Errorf("the type of %q is a dict", column), `for one file, write "tables": {%q: {"types": %s}}`, column, name)
		}
		types[column] = kindNamed(name)
		if types[column] == connectors.KindNull {
			return nil, connectors.WithRemedy(fmt.Errorf("unknown type %q for %q%s", name, column, spell.Hint(name, strings.Fields(strings.ReplaceAll(typeList, ",", "")))),
				"the types are %s", typeList)
		}
	}
	return types, err
}

// kindNamed also knows TapFlow's and JSON Schema's names. It gives KindNull for no type.
func kindNamed(name string) connectors.Kind {
	return map[string]connectors.Kind{
		"text": connectors.KindText, "string": connectors.KindText,
		"int": connectors.KindInt, "integer": connectors.KindInt, "long": connectors.KindInt,
		"decimal": connectors.KindDecimal, "bigdecimal": connectors.KindDecimal, "number": connectors.KindDecimal,
		"float": connectors.KindFloat, "double": connectors.KindFloat,
		"bool": connectors.KindBool, "boolean": connectors.KindBool,
		"date": connectors.KindDate, "datetime": connectors.KindDateTime,
		"instant": connectors.KindInstant, "timestamp": connectors.KindInstant, "date-time": connectors.KindInstant,
		"json": connectors.KindAny, "map": connectors.KindAny, "object": connectors.KindAny, "array": connectors.KindAny,
	}[strings.ToLower(name)]
}

func typeName(kind connectors.Kind) string {
	if kind == connectors.KindAny {
		return "json"
	}
	return kind.String()
}

func parseDelimiter(text string) (string, error) {
	if strings.EqualFold(text, "tab") || text == `\t` {
		return "\t", nil
	}
	if len(text) != 1 || !strings.Contains(",;\t| :^~#!*/\\\x01\x1f", text) {
		return "", fmt.Errorf(`%q cannot separate cells; want one character such as "," ";" or "|", or "tab"`, text)
	}
	return text, nil
}

func parseCount(text string, least int) (int, error) {
	const most = 10_000
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("want a number from %d to %d, got %s", least, most, clip(text))
	}
	return n, nil
}

// parseDateOrder reduces a format such as DD/MM/YYYY or %m/%d/%y %H:%M to the order of its date.
func parseDateOrder(format string) (string, error) {
	order := ""
	for _, letter := range strings.ReplaceAll(strings.ToLower(format), "b", "m") {
		if len(order) < 3 && strings.ContainsRune("dmyh", letter) && !strings.ContainsRune(order, letter) {
			order += string(letter)
		}
	}
	if order != dayFirst && order != monthFirst && order != yearFirst {
		return "", errors.New("want a format such as DD/MM/YYYY, MM/DD/YYYY or YY-MM-DD")
	}
	return order, nil
}

// spellAsStated respells each of a file's names that differs from one in the
// options only by letter case.
func (s settings) spellAsStated(names []string) {
	for _, stated := range slices.Concat(slices.Sorted(maps.Keys(s.types)), s.key) {
		if i := findName(names, stated); i >= 0 {
			names[i] = stated
		}
	}
}

// findName prefers the exact spelling. It gives -1 for a name that is missing.
func findName(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	name = norm.NFC.String(name)
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(norm.NFC.String(other), name) })
}
