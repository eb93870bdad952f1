package sqlschema

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// column is one that the copy has.
type column struct {
	*connectors.ColumnSchema
	declared sqltarget.Declared
	rules    connectors.ColumnRules
}

// MySQL's limits on comments, in characters. The table's leaves room for the mark.
const maxColumnComment, maxTableComment = 1024, 2000

func (tb *table) planColumns() {
	for _, c := range tb.columns {
		if slices.Contains(tb.Skipped, c.Name) {
			tb.note("the rules of the column %s are skipped", c.Name)
		} else {
			tb.planRules(c)
		}
		if c.rules != (connectors.ColumnRules{}) || c.declared.IsTailored {
			tb.add(connectors.SchemaPart{Kind: connectors.PartColumn, Name: c.Field, Rules: c.rules}, c.Name, c.declared.SQL)
		}
	}
	hasComments := tb.Comment != "" || slices.ContainsFunc(tb.columns, func(c *column) bool { return c.Comment != "" })
	switch {
	case tb.server.Dialect == SQLite && hasComments:
		tb.note("the comments are left out: SQLite has none")
	case tb.Comment != "":
		tb.add(connectors.SchemaPart{Kind: connectors.PartComment, Definition: tb.fitComment(tb.Comment, maxTableComment, "the table")}, "")
	}
}

func (tb *table) fitComment(comment string, limit int, owner string) string {
	if !tb.server.Dialect.IsMySQL() {
		return comment
	}
	kept := slices.DeleteFunc([]rune(comment), func(r rune) bool { return r > 0xFFFF })
	fitted := string(kept[:min(len(kept), limit)])
	if fitted != comment {
		tb.note("the comment of %s is cut: it can have %d characters, none of them past U+FFFF", owner, limit)
	}
	return fitted
}

// noteFolding names the columns whose = changes, the unique indexes that then take more, and the foreign keys that take less.
func (tb *table) noteFolding() {
	columns := slices.DeleteFunc(slices.Clone(tb.columns), func(c *column) bool {
		return c.Folds == "" || c.declared.HasCollation || c.Changed && c.Hash == ""
	})
	for len(columns) > 0 {
		folds := columns[0].Folds
		isAlike := func(c *column) bool { return c.Folds == folds }
		var names, keys, references []string
		for _, c := range columns {
			if isAlike(c) {
				names = append(names, c.Name)
			}
			if isAlike(c) && keys == nil && slices.Contains(tb.spec.Table.Key, c.Field) {
				keys = []string{"the key"}
			}
		}
		for _, x := range tb.indexes {
			if x.Unique && slices.ContainsFunc(x.columns, isAlike) {
				keys = append(keys, "the unique index "+x.Name)
			}
		}
		for _, key := range tb.foreignKeys {
			if slices.ContainsFunc(key.Columns, func(field string) bool { return isAlike(tb.field(field)) }) {
				references = append(references, "the foreign key "+key.Name)
			}
		}
		columns = slices.DeleteFunc(columns, isAlike)
		note := fmt.Sprintf("the comparison of %s changes: the source %s, and the target does not", strings.Join(names, ", "), folds)
		if keys != nil {
			note += fmt.Sprintf("; so %s will take values that the source refuses", strings.Join(keys, " and "))
		}
		if references != nil {
			note += fmt.Sprintf("; so %s will refuse a value that is not spelled as its parent's", strings.Join(references, " and "))
		}
		tb.note("%s", note)
	}
}

func (tb *table) planRules(c *column) {
	if tb.server.Dialect != SQLite && !c.declared.MixedKey {
		c.rules.Comment = tb.fitComment(c.Comment, maxColumnComment, "the column "+c.Name)
	}
	if c.declared.Bounded > 0 {
		tb.note("the column %s is %s, the most that its indexes hold, so a longer value will be an error", c.Name, c.declared.Native)
	}
	switch {
	case c.Changed:
		tb.planChanged(c)
		return
	case c.Generated:
		tb.note("the expression of the generated column %s is left out: the copy is a plain column with its values", c.Name)
		return
	}
	c.rules.NotNull = !c.Nullable
	tb.planLabels(c)
	if c.AutoIncrement {
		err := tb.checkAutoIncrement(c)
		c.rules.AutoIncrement = err == nil
		tb.leaveOut("the auto-increment of the column "+c.Name, err)
	} else if c.Default != "" {
		var err error
		c.rules.Default, err = tb.carryDefault(c)
		tb.leaveOut(fmt.Sprintf("the default of the column %s, %s,", c.Name, c.Default), err)
	}
	switch {
	case c.OnUpdate == "":
	case tb.server.Dialect.IsMySQL() && !tb.spec.Partial:
		c.rules.OnUpdate = c.OnUpdate
	case tb.spec.Partial:
		tb.note("ON UPDATE of the column %s is left out: it would fire where the flow writes only the changed fields", c.Name)
	default:
		tb.note("ON UPDATE of the column %s is left out: %s needs a trigger for it", c.Name, tb.server.Dialect)
	}
}

// planChanged does not quote the default, which may be a value that a mask hides.
func (tb *table) planChanged(c *column) {
	c.rules.NotNull = !c.Nullable && !c.Generated && (c.KeepsNotNull || slices.Contains(tb.spec.Table.Key, c.Field))
	var lost []string
	lose := func(has bool, rule string) {
		if has {
			lost = append(lost, rule)
		}
	}
	lose(!c.Nullable && !c.rules.NotNull, "NOT NULL")
	lose(c.Default != "", "default")
	lose(c.OnUpdate != "", "ON UPDATE")
	lose(c.AutoIncrement, "auto-increment")
	lose(c.Generated, "expression")
	lose(c.Labels != nil && !c.declared.HasLabels, "labels")
	if lost != nil {
		tb.note("the column %s loses its %s: the flow may change its values", c.Name, strings.Join(lost, ", "))
	}
}

// planLabels gives a check to an enum whose type at the target is not one.
func (tb *table) planLabels(c *column) {
	switch {
	case strings.HasPrefix(c.Native, "set(") && tb.dialect().IsMySQL() && !tb.server.Dialect.IsMySQL():
		tb.note("the members of the SET column %s are left out: %s has no such type", c.Name, tb.server.Dialect)
	case c.Labels == nil, c.declared.HasLabels && !c.declared.IsTailored:
	case c.declared.HasLabels:
		tb.add(connectors.SchemaPart{Kind: connectors.PartLabels, Name: c.Field}, c.Name, c.Labels...)
	case c.declared.Kind != connectors.KindText:
		tb.note("the labels of the column %s are left out: it is %s at the target", c.Name, c.declared.Native)
	default:
		condition := fmt.Sprintf("%s IN (%s)", tb.quote(c.Field), sqltarget.List(c.Labels, ", ", tb.server.Dialect.quoteText))
		tb.checks = append(tb.checks, check{name: tb.Name + "_" + c.Name + "_labels", skippedAs: c.Name, condition: condition, columns: []*column{c}})
	}
}

func (tb *table) checkAutoIncrement(c *column) error {
	switch target := tb.server.Dialect; {
	case c.Kind != connectors.KindInt:
		return errors.New("it is not an integer")
	case target == SQLite && (!slices.Equal(tb.spec.Table.Key, []string{c.Field}) || !strings.EqualFold(c.declared.Native, "INTEGER")):
		return errors.New("SQLite counts only in an INTEGER column that is the whole primary key")
	case target.IsMySQL() && (c.Nullable || tb.AutoIncrement() != c.ColumnSchema):
		return fmt.Errorf("%s counts only in one column of a table, which is NOT NULL", target)
	default:
		return nil
	}
}

func (tb *table) carryDefault(c *column) (string, error) {
	if tb.isAlike() && !c.DefaultNeedsObjects && strings.EqualFold(c.Native, c.declared.Native) {
		sql, _, err := tb.verbatim(c.Default)
		return sql, err
	}
	if tb.dialect().IsMySQL() && tb.server.Dialect.IsMySQL() && strings.Trim(c.Default, "()") == "uuid" {
		return "(uuid())", nil
	}
	value, err := tb.translate(c.Default)
	switch {
	case err != nil && tb.isAlike() && c.DefaultNeedsObjects:
		return "", errNeedsObjects
	case err != nil, value.class == null:
		return "", err
	case value.class >= now:
		return tb.clock(c, value.class)
	case !value.isLiteral:
		return "", fmt.Errorf("%s has no sure equal of that expression", tb.server.Dialect)
	}
	v, err := tb.valueOf(c, value)
	if err == nil {
		v, err = sqltarget.Fit(v, &c.declared.Column, tb.server.Zone)
	}
	if err != nil {
		return "", fmt.Errorf("%s cannot hold it: %w", c.declared.Native, err)
	}
	sql := tb.server.literal(v)
	if tb.server.Dialect.IsMySQL() && isLarge(c.declared.Column) {
		sql = "(" + sql + ")"
	}
	return sql, nil
}

// isLarge reports whether MySQL stores a column apart from its row. It then has no literal default, and no index on the whole.
func isLarge(c connectors.Column) bool {
	return c.Kind == connectors.KindAny || strings.HasSuffix(c.Native, "text") || strings.HasSuffix(c.Native, "blob")
}

func isUTC(zone *time.Location) bool { return zone.String() == "UTC" }

// clock spells the present time, so that a new row gets what the flow would have written for it.
func (tb *table) clock(c *column, source class) (string, error) {
	target, digits := tb.server.Dialect, fmt.Sprintf("(%d)", min(c.Scale, c.declared.Scale))
	isInstant, isDateTime := c.Kind == connectors.KindInstant, c.Kind == connectors.KindDateTime
	switch {
	case c.Kind == connectors.KindDate && source != utcNow:
		if target.IsMySQL() {
			return "(CURRENT_DATE)", nil
		}
		if target == Postgres || isUTC(tb.Zone) {
			return "CURRENT_DATE", nil
		}
	case source == today || !isInstant && !isDateTime:
	case isInstant && source == utcNow && tb.dialect() != SQLite: // the session's zone shifts it
	case target == SQLite:
		if isInstant || source == utcNow || isUTC(tb.Zone) {
			return "CURRENT_TIMESTAMP", nil
		}
	case target == Postgres && isInstant:
		return "CURRENT_TIMESTAMP" + digits, nil
	case target == Postgres && source == utcNow:
		return "(CURRENT_TIMESTAMP" + digits + " AT TIME ZONE 'UTC')", nil
	case target == Postgres:
		return "LOCALTIMESTAMP" + digits, nil
	case isDateTime && source == utcNow, isInstant && c.declared.Kind == connectors.KindDateTime && isUTC(tb.server.Zone):
		return "(UTC_TIMESTAMP" + digits + ")", nil
	default:
		return fmt.Sprintf("CURRENT_TIMESTAMP(%d)", c.declared.Scale), nil
	}
	return "", fmt.Errorf("%s has no clock that gives the same for this type", target)
}

var errNotOfType = errors.New("it is no plain value of its type")

// valueOf is what the flow would read from a column that holds a literal.
func (tb *table) valueOf(c *column, literal term) (connectors.Value, error) {
	value := literal.value
	switch kind := c.Kind; {
	case kind == connectors.KindBool || literal.class == truth:
		b, err := strconv.ParseBool(value)
		return connectors.Bool(b), err
	case kind.IsNumber():
		if strings.Trim(value, "-0123456789.") != "" || value == "" || literal.class == bytes {
			return connectors.Null(), errNotOfType
		}
		if kind == connectors.KindFloat {
			f, err := strconv.ParseFloat(value, 64)
			return connectors.Float(f), err
		}
		return connectors.Decimal(value), nil
	case kind == connectors.KindBytes && literal.typed == "bytea":
		data, err := hex.DecodeString(strings.TrimPrefix(value, `\x`))
		return connectors.Bytes(data), err
	case kind == connectors.KindBytes:
		if strings.HasPrefix(c.Native, "binary(") {
			value += strings.Repeat("\x00", max(0, int(c.Length)-len(value)))
		}
		return connectors.BytesOf(value), nil
	case literal.class == bytes && (c.Charset != "utf8mb4" || !utf8.ValidString(value)), strings.Contains(value, "\x00"):
		return connectors.Null(), errNotOfType
	case kind.IsDate():
		return parseMoment(value, kind, tb.Zone)
	case kind == connectors.KindTime:
		return connectors.Time(value), nil
	case kind == connectors.KindText:
		return connectors.Text(value), nil
	case kind == connectors.KindArray && value == "{}" && c.declared.Kind != connectors.KindArray:
		return connectors.Text("[]"), nil
	case kind == connectors.KindArray && c.declared.Kind == kind:
		return connectors.Null(), errNotOfType
	case kind == connectors.KindAny && strings.HasPrefix(strings.ToLower(c.Native), "json") && json.Valid([]byte(value)):
		return connectors.Text(value), nil
	default:
		return connectors.Null(), errNotOfType
	}
}

// parseMoment reads a date as the connectors' sessions print it, with instants in UTC.
func parseMoment(text string, kind connectors.Kind, zone *time.Location) (connectors.Value, error) {
	t, err := time.Parse(time.DateOnly, text)
	if err != nil && kind != connectors.KindDate {
		t, err = time.Parse(time.DateTime, strings.TrimSuffix(text, "+00"))
	}
	switch {
	case err != nil || kind != connectors.KindInstant && strings.HasSuffix(text, "+00"):
		return connectors.Null(), errNotOfType
	case kind == connectors.KindDate:
		return connectors.Date(t), nil
	case kind == connectors.KindInstant:
		return connectors.Instant(t), nil
	default:
		return connectors.DateTime(t, zone), nil
	}
}

func (s Server) literal(v connectors.Value) string {
	switch kind := v.Kind(); {
	case kind == connectors.KindBool:
		return strings.ToUpper(v.String())
	case kind == connectors.KindBytes:
		return s.Dialect.quoteBytes(v.Text())
	case kind == connectors.KindInstant && s.Dialect == Postgres:
		return s.Dialect.quoteText(sqltarget.DateText(v) + "+00")
	case kind.IsDate():
		return s.Dialect.quoteText(sqltarget.DateText(v))
	case kind.IsNumber() && (kind != connectors.KindDecimal || s.Dialect != SQLite): // which would read a float
		return v.String()
	default:
		return s.Dialect.quoteText(v.String())
	}
}
