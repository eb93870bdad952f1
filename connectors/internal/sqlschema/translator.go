package sqlschema

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
)

// class is a kind of value on which the dialects agree.
type class uint8

const (
	opaque class = iota
	truth
	whole
	decimal
	float
	text
	bytes
	date
	dateTime
	instant
	null
	// These are for defaults: the time now, by the session's clock or in UTC, and today's date.
	now
	utcNow
	today
)

func (c class) isNumber() bool { return c == whole || c == decimal || c == float }

// term is a part of an expression, with its SQL for the target.
type term struct {
	sql   string
	class class
	// isLiteral means that value has it, as text.
	isLiteral bool
	value     string
	// typed names the type of a text literal that is not plain text.
	typed  string
	column *column
	// items are those of an array.
	items []term
}

// translator turns SQL of the source into the target's, as far as it is sure to mean the same there.
type translator struct {
	*cursor
	table *table
	// used has the columns that it has met.
	used []*column
	err  error
}

func (t *translator) fail(format string, args ...any) term {
	if t.err == nil {
		t.err = fmt.Errorf(format, args...)
	}
	t.tokens = nil
	return term{}
}

func (t *translator) unknown(what string) term {
	return t.fail("%s has no sure equal of %s", t.table.server.Dialect, what)
}

// translate gives the term for a whole expression.
func (tb *table) translate(sql string) (term, error) {
	t := &translator{cursor: tb.dialect().read(sql), table: tb}
	result := t.whole()
	return result, t.err
}

func (t *translator) whole() term {
	result := t.junction("OR", func() term { return t.junction("AND", t.negation) })
	if !t.done() {
		return t.unknown(t.peek(0).value)
	}
	return result
}

// within translates some tokens that have been cut out.
func (t *translator) within(inner *cursor) term {
	outer := t.cursor
	t.cursor = inner
	result := t.whole()
	t.cursor = outer
	if t.err != nil {
		t.tokens = nil
	}
	return result
}

func (t *translator) junction(word string, operand func() term) term {
	left := operand()
	for t.take(word) {
		left = term{sql: fmt.Sprintf("(%s %s %s)", t.condition(left), word, t.condition(operand())), class: truth}
	}
	return left
}

// condition spells a term as one, which for MySQL a column is not.
func (t *translator) condition(operand term) string {
	if operand.class != truth {
		t.unknown("a value as a condition")
	}
	if operand.column != nil || operand.isLiteral {
		return "(" + operand.sql + " <> FALSE)"
	}
	return operand.sql
}

func (t *translator) negation() term {
	if t.take("NOT") {
		return term{sql: "(NOT " + t.condition(t.negation()) + ")", class: truth}
	}
	return t.predicate()
}

func (t *translator) predicate() term {
	left := t.sum()
	switch {
	case t.take("IS", "NULL"):
		return term{sql: "(" + left.sql + " IS NULL)", class: truth}
	case t.take("IS", "NOT", "NULL"):
		return term{sql: "(" + left.sql + " IS NOT NULL)", class: truth}
	case t.take("=", "ANY"):
		return t.among(left, "IN", t.primary().items)
	case t.take("<>", "ALL"):
		return t.among(left, "NOT IN", t.primary().items)
	case t.at("=", "==", "<>", "!=", "<", "<=", ">", ">="):
		operator := strings.NewReplacer("==", "=", "!=", "<>").Replace(t.next().value)
		return t.compare(left, operator, t.sum())
	case t.take("~~"):
		return t.like(left, "LIKE")
	case t.take("!~~"):
		return t.like(left, "NOT LIKE")
	}
	not := ""
	if t.peek(1).is("IN", "BETWEEN", "LIKE") && t.take("NOT") {
		not = "NOT "
	}
	switch {
	case t.take("IN"):
		var items []term
		for _, item := range t.list() {
			items = append(items, t.within(item))
		}
		return t.among(left, not+"IN", items)
	case t.take("BETWEEN"):
		low := t.compare(left, ">=", t.sum())
		t.take("AND")
		return term{sql: fmt.Sprintf("(%s(%s AND %s))", not, low.sql, t.compare(left, "<=", t.sum()).sql), class: truth}
	case t.take("LIKE"):
		return t.like(left, not+"LIKE")
	default:
		return left
	}
}

func (t *translator) among(left term, operator string, items []term) term {
	if len(items) == 0 {
		return t.unknown("that list")
	}
	spelled := make([]string, len(items))
	for i, item := range items {
		_, item = t.match(left, item, false)
		spelled[i] = item.sql
	}
	return term{sql: fmt.Sprintf("(%s %s (%s))", left.sql, operator, strings.Join(spelled, ", ")), class: truth}
}

func (t *translator) compare(left term, operator string, right term) term {
	isOrder := operator != "=" && operator != "<>"
	if left.isLiteral {
		right, left = t.match(right, left, isOrder)
	} else {
		left, right = t.match(left, right, isOrder)
	}
	return term{sql: fmt.Sprintf("(%s %s %s)", left.sql, operator, right.sql), class: truth}
}

// match checks that two terms compare alike in both databases, and gives a literal on the right the type of the left.
func (t *translator) match(left, right term, isOrder bool) (term, term) {
	isInteger := right.isLiteral && right.class == whole
	switch {
	case left.class == truth && isInteger && (right.value == "0" || right.value == "1"):
		right.sql = strings.ToUpper(strconv.FormatBool(right.value == "1"))
	case left.class.isNumber() && right.class.isNumber():
		isFloat := left.class == float || right.class == float
		isWide := func(side term) bool { return side.column != nil && side.class == float && side.column.Bits != 32 }
		if isFloat && !isInteger && (!isWide(left) || !right.isLiteral && !isWide(right)) {
			t.unknown("that comparison of floating-point numbers")
		}
	case left.class == text && right.class == text:
		t.matchTexts(left, right, isOrder)
	case (left.class == date || left.class == dateTime) && right.class == text && right.isLiteral:
		moment, err := parseMoment(right.value, left.column.Kind, t.table.Zone)
		if err != nil || t.dialect == SQLite {
			t.unknown("the date " + right.sql)
		}
		right.sql = t.table.server.literal(moment)
	case left.class != right.class || left.class == opaque || left.class > instant:
		t.unknown("a comparison of those types")
	}
	return left, right
}

func (t *translator) matchTexts(left, right term, isOrder bool) {
	switch {
	case isOrder:
		t.unknown("the source's order of text")
	case left.column != nil && left.column.Labels != nil:
		if !right.isLiteral || !slices.Contains(left.column.Labels, right.value) {
			t.unknown("that comparison with an enum")
		}
	case right.typed != "" || right.column != nil && right.column.Labels != nil:
		t.unknown("a comparison of those types")
	default:
		t.needExact(left)
		t.needExact(right)
	}
}

func (t *translator) needExact(side term) {
	if c := side.column; c != nil && c.Folds != "" && !c.declared.HasCollation {
		t.fail("the source's column %s %s, and the target's does not", c.Name, c.Folds)
	}
}

// like is not for SQLite, whose own ignores letter case and has no escape.
func (t *translator) like(left term, operator string) term {
	pattern := t.sum()
	if left.class != text || left.column == nil || left.column.Labels != nil || pattern.class != text || !pattern.isLiteral ||
		t.dialect == SQLite || t.table.server.Dialect == SQLite {
		return t.unknown("that LIKE")
	}
	t.needExact(left)
	return term{sql: fmt.Sprintf("(%s %s %s)", left.sql, operator, pattern.sql), class: truth}
}

func (t *translator) sum() term {
	return t.arithmetic([]string{"+", "-"}, func() term { return t.arithmetic([]string{"*"}, t.cast) })
}

// arithmetic is only for numbers that both databases compute exactly. PostgreSQL would keep to the size of small integers.
func (t *translator) arithmetic(operators []string, operand func() term) term {
	left := operand()
	for t.at(operators...) {
		operator, right := t.next().value, operand()
		widest := max(left.class, right.class)
		hasFloats := t.dialect == SQLite || t.table.server.Dialect == SQLite
		if !left.class.isNumber() || !right.class.isNumber() || widest == float || widest == decimal && hasFloats {
			return t.unknown("that arithmetic")
		}
		if t.table.server.Dialect == Postgres && widest == whole {
			left.sql += "::numeric"
		}
		left = term{sql: fmt.Sprintf("(%s %s %s)", left.sql, operator, right.sql), class: widest}
	}
	return left
}

// cast passes over those of PostgreSQL that change no value.
func (t *translator) cast() term {
	value := t.primary()
	for t.take("::") {
		name := readType(t.cursor)
		if value.items == nil {
			value = t.convert(value, name)
			continue
		}
		for i, item := range value.items {
			value.items[i] = t.convert(item, strings.TrimSuffix(name, "[]"))
		}
	}
	return value
}

func (t *translator) convert(value term, name string) term {
	isInteger := slices.Contains([]string{"smallint", "integer", "bigint"}, name)
	isNumeric := isInteger || slices.Contains([]string{"numeric", "double precision"}, name)
	switch {
	case value.class == null, value.class == text && value.typed == "" && (name == "text" || name == "character varying"):
		return value
	case value.isLiteral && value.class == text && isNumeric:
		return t.number(value.value)
	case value.isLiteral && value.class == text && !strings.Contains(name, "("):
		value.typed = name
		return value
	case value.class == whole && isInteger && (value.isLiteral || name == "bigint"), value.isLiteral && value.class.isNumber() && isNumeric && !isInteger:
		return value
	case (value.class == whole || value.class == decimal) && name == "numeric":
		value.class = decimal
		return value
	default:
		return t.unknown("the cast to " + name)
	}
}

// readType consumes the name of a type, as PostgreSQL prints it.
func readType(c *cursor) string {
	start := *c
	for c.next(); ; {
		switch {
		case c.take("."):
			c.next()
		case c.at("("):
			c.group()
		case c.at("varying", "precision", "with", "without", "time", "zone") && c.peek(0).value == strings.ToLower(c.peek(0).value):
			c.next()
		case !c.take("[", "]"):
			return start.cut(len(start.tokens) - len(c.tokens)).text()
		}
	}
}

func (t *translator) number(digits string) term {
	if _, err := strconv.ParseFloat(digits, 64); err != nil || strings.Trim(digits, "-0123456789.") != "" || strings.ContainsAny(digits, "eExX") {
		return t.unknown("the number " + digits)
	}
	number := term{sql: digits, class: whole, isLiteral: true, value: digits}
	if strings.Contains(digits, ".") {
		number.class = decimal
	}
	if digits[0] == '-' {
		number.sql = "(" + digits + ")"
	}
	return number
}

func (t *translator) text(value string) term {
	return term{sql: t.table.server.Dialect.quoteText(value), class: text, isLiteral: true, value: value}
}

func (t *translator) bytes(digits string) term {
	data, err := hex.DecodeString(digits)
	if err != nil {
		return t.unknown("those bytes")
	}
	return term{sql: t.table.server.Dialect.quoteBytes(string(data)), class: bytes, isLiteral: true, value: string(data)}
}

func (t *translator) primary() term {
	switch {
	case t.at("("):
		return t.within(t.group())
	case t.take("+"):
		return t.primary()
	case t.take("-"):
		if operand := t.primary(); operand.isLiteral && operand.class.isNumber() {
			return t.number("-" + operand.value)
		}
		return t.unknown("that arithmetic")
	case t.take("ARRAY", "["):
		var array term
		for items := t.until("]"); !items.done(); items.next() {
			array.items = append(array.items, t.within(items.until(",")))
		}
		t.next()
		return array
	}
	first, second := t.next(), t.peek(0)
	switch {
	case first.kind == textToken:
		return t.text(first.value)
	case first.kind == numberToken && strings.HasPrefix(first.value, "0x") && t.dialect.IsMySQL():
		return t.bytes(first.value[2:])
	case first.kind == numberToken:
		return t.number(first.value)
	case first.kind == wordToken && second.kind == textToken:
		return t.prefixed(first, t.next().value)
	case first.is("TRUE", "FALSE"):
		return term{sql: strings.ToUpper(first.value), class: truth, isLiteral: true, value: strings.ToLower(first.value)}
	case first.is("NULL"):
		return term{sql: "NULL", class: null}
	case first.kind == wordToken && (second.is("(") || first.is("CURRENT_TIMESTAMP", "LOCALTIMESTAMP", "CURRENT_DATE")):
		return t.call(strings.ToLower(first.value))
	case first.isName() && t.dialect == SQLite && t.take("."): // only its own table can be named
		return t.primary()
	case first.isName() && t.table.Column(first.value) != nil:
		return t.columnTerm(first.value)
	default:
		return t.unknown(first.value)
	}
}

// prefixed is a literal with a word before its quotes.
func (t *translator) prefixed(prefix token, value string) term {
	isASCII := !strings.ContainsFunc(value, func(r rune) bool { return r >= 0x80 })
	switch {
	case prefix.is("x"):
		return t.bytes(value)
	case prefix.is("b"):
		if n, err := strconv.ParseUint(value, 2, 64); err == nil {
			return t.number(strconv.FormatUint(n, 10))
		}
	case prefix.is("_utf8mb4", "_utf8mb3", "_utf8"), prefix.is("_latin1", "_ascii") && isASCII:
		return t.text(value)
	}
	return t.unknown("text in " + prefix.value)
}

func (t *translator) columnTerm(name string) term {
	c, err := t.table.copied(name)
	if err != nil {
		return t.fail("%w", err)
	}
	t.used = append(t.used, c)
	return term{sql: t.table.server.Dialect.quoteName(c.Field), class: t.table.classOf(c), column: c}
}

func (t *translator) call(function string) term {
	if function == "cast" { // whose argument is no expression
		return t.unknown("cast()")
	}
	var arguments []term
	for _, argument := range t.list() {
		arguments = append(arguments, t.within(argument))
	}
	var only term
	if len(arguments) == 1 {
		only = arguments[0]
	}
	isPlain := len(arguments) == 0 || only.isLiteral && only.class == whole
	switch source, target := t.dialect, t.table.server.Dialect; {
	case source == SQLite && (function == "current_timestamp" || function == "datetime" && only.value == "now"), function == "utc_timestamp" && isPlain:
		return term{class: utcNow}
	case slices.Contains([]string{"now", "current_timestamp", "localtimestamp", "transaction_timestamp", "statement_timestamp"}, function) && isPlain:
		return term{class: now}
	case source != SQLite && (function == "current_date" || function == "curdate"):
		return term{class: today}
	case function == "json_object" && len(arguments) == 0:
		return t.text("{}")
	case function == "json_array" && len(arguments) == 0:
		return t.text("[]")
	case function == "abs" && only.class.isNumber():
		return term{sql: "abs(" + only.sql + ")", class: only.class}
	case only.class == text && only.column != nil && only.column.Labels == nil && !only.column.IsPadded() &&
		(function == "char_length" || function == "character_length" || function == "length" && !source.IsMySQL()):
		if target == SQLite {
			return term{sql: "length(" + only.sql + ")", class: whole}
		}
		return term{sql: "char_length(" + only.sql + ")", class: whole}
	default:
		return t.unknown(function + "()")
	}
}

// classOf is opaque for a column whose two types do not behave alike.
func (tb *table) classOf(c *column) class {
	source, target := c.Column, c.declared.Column
	native := strings.ToLower(target.Native)
	switch {
	case source.Kind == connectors.KindBool:
		return truth
	case source.Kind.IsNumber() && (!target.Kind.IsNumber() || strings.Contains(native, "text") || strings.Contains(native, "blob")):
		return opaque
	case source.Kind == connectors.KindInt:
		return whole
	case source.Kind == connectors.KindInstant && target.Kind == connectors.KindDateTime && isUTC(tb.server.Zone):
		return instant
	case source.Kind != target.Kind:
		return opaque
	}
	return map[connectors.Kind]class{
		connectors.KindDecimal: decimal, connectors.KindFloat: float, connectors.KindText: text,
		connectors.KindDate: date, connectors.KindDateTime: dateTime, connectors.KindInstant: instant,
	}[source.Kind]
}
