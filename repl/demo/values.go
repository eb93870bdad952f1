package demo

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tap/connectors"
	"tap/internal/spell"
)

// largestNumber leaves the traffic room to go on numbering after any edit.
const largestNumber = 1_000_000

// assignments pairs columns of one table with arguments for database/sql.
type assignments struct {
	names []string
	args  row
}

func (a *assignments) add(name string, value any) {
	a.names, a.args = append(a.names, name), append(a.args, value)
}

func (a assignments) lookup(name string) (value any, given bool) {
	if i := slices.Index(a.names, name); i >= 0 {
		return a.args[i], true
	}
	return nil, false
}

func (a assignments) join(format, separator string) string {
	parts := make([]string, len(a.names))
	for i, name := range a.names {
		parts[i] = fmt.Sprintf(format, name)
	}
	return strings.Join(parts, separator)
}

func (a assignments) String() string { return fmt.Sprintf(a.join("%s=%%v", ", "), a.args...) }

func (t table) parseKey(text string) (assignments, error) {
	parts, columns := strings.Split(text, ","), t.keyColumns()
	if len(parts) > len(columns) {
		return assignments{}, fmt.Errorf("%q has too many parts for the key of %s, which is %s", text, t.name, t.key)
	}
	for i, part := range parts {
		parts[i] = columns[i] + "=" + strings.TrimPrefix(part, columns[i]+"=")
	}
	return t.parseValues(parts)
}

func (t table) parseValues(texts []string) (values assignments, err error) {
	for _, text := range texts {
		name, written, isPair := strings.Cut(text, "=")
		i := slices.Index(t.columnNames(), name)
		switch _, repeated := values.lookup(name); {
		case !isPair:
			return values, connectors.WithRemedy(fmt.Errorf("%q is not of the form COLUMN=VALUE", text), `put no spaces around the =, and quote a value that has any: order_note="gift wrap"`)
		case i < 0:
			unknown := fmt.Errorf("%s has no column %q%s", t.name, name, spell.Hint(name, t.columnNames()))
			return values, connectors.WithRemedy(unknown, "desc %s.%s lists them", Shop, t.name)
		case repeated:
			return values, fmt.Errorf("%s is given twice", name)
		}
		value, err := parseValue(t.columns[i], written)
		if err != nil {
			return values, fmt.Errorf("%s cannot be %q: %w", name, written, err)
		}
		values.add(name, value)
	}
	return values, nil
}

// parseValue holds text to its column's definition, which SQLite would not.
func parseValue(definition, text string) (any, error) {
	kind := strings.Fields(definition)[1]
	var length int
	switch _, notText := fmt.Sscanf(kind, "VARCHAR(%d)", &length); {
	case strings.EqualFold(text, "null"):
		if strings.HasSuffix(definition, "NOT NULL") {
			return nil, errors.New("the column needs a value")
		}
		return nil, nil
	case notText == nil:
		if !utf8.ValidString(text) || utf8.RuneCountInString(text) > length {
			return nil, fmt.Errorf("want text of at most %d characters", length)
		}
	case strings.HasSuffix(kind, "INT"):
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil || number < 0 || number > largestNumber {
			return nil, fmt.Errorf("want a whole number from 0 to %d", largestNumber)
		}
		return number, nil
	case kind == "DATETIME":
		if moment, err := time.Parse(time.DateTime, text); err != nil || moment.Format(time.DateTime) != text || moment.Year() < 1000 {
			return nil, errors.New(`want a date and time such as "2025-03-01 09:30:00"`)
		}
	case !regexp.MustCompile(`^\d{1,8}(\.\d\d?)?$`).MatchString(text):
		return nil, errors.New("want an amount such as 19.90")
	}
	return text, nil
}
