package storage

import (
	"fmt"
	"slices"
	"sort"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Converts reports whether a [Conversion] can keep the column's values as they were written.
func (c *Codec) Converts() bool {
	if c.Kind == connectors.KindBytes {
		return c.native.Name == "varbinary" || strings.HasSuffix(c.native.Name, "blob")
	}
	return !slices.Contains([]string{"bit", "year", "timestamp"}, c.native.Name) && !strings.HasSuffix(c.Native, "zerofill")
}

// IsBoolean is [sqltarget.Column.Boolean].
func (c *Codec) IsBoolean() bool { return c.Native == "tinyint(1)" || c.Native == "bit(1)" }

// Conversion spells SQL that gives a column's values as a column of mixed types
// would have stored them. It uses only what a stored generated column may.
type Conversion struct {
	*Codec
	Quoted string
	// From is the kind that the values were written as.
	From connectors.Kind
	// Years are those in which a column of instants has values, in order.
	Years []int
}

// JSON follows [Codec.Store].
func (c Conversion) JSON() string {
	text := c.jsonText()
	switch {
	case c.server.MariaDB:
		return text
	case c.From == connectors.KindFloat || c.From == connectors.KindDecimal:
		// The JSON parser would round a longer number.
		return fmt.Sprintf("IF(CHAR_LENGTH(%s) <= %d AND INSTR(%[1]s, 'e') = 0, CAST(%[1]s AS JSON), CAST(%[3]s AS JSON))", text, safeLength, c.Quoted)
	default:
		return "CAST(" + text + " AS JSON)"
	}
}

// MixedKey follows [sqltarget.MixedKeyText], for text that does not start as a JSON string, array or object.
func (c Conversion) MixedKey() string {
	switch {
	case c.From == connectors.KindFloat:
		return withoutZeros(fmt.Sprintf("CAST(%s AS DECIMAL(%d,%d))", c.Quoted, maxPrecision, maxScale))
	case c.From == connectors.KindBool || c.From.IsNumber():
		return c.text()
	case c.From == connectors.KindText:
		// The dot keeps $ from matching before a last line break.
		return fmt.Sprintf(`IF(CONCAT(%s, '.') REGEXP '^(%s)[.]$', CONCAT('"', %[1]s, '"'), %[1]s)`, c.text(), sqltarget.ScalarKeyPattern)
	default:
		return fmt.Sprintf(`CONCAT('{"$%s":', %s, '}')`, c.From, c.jsonText())
	}
}

func (c Conversion) jsonText() string {
	if c.From == connectors.KindBool || c.From.IsNumber() && c.Kind != connectors.KindText {
		return c.text()
	}
	return "JSON_QUOTE(" + c.text() + ")"
}

// text follows [connectors.Value.String].
func (c Conversion) text() string {
	column := c.Quoted
	switch {
	case c.From == connectors.KindBool:
		column = fmt.Sprintf("ELT(1 + (%s <> 0), 'false', 'true')", column)
	case c.From == connectors.KindBytes:
		column = fmt.Sprintf(`REPLACE(TO_BASE64(%s), '\n', '')`, column)
	case c.From == connectors.KindFloat:
		column = fmt.Sprintf("IF(%s = FLOOR(%[1]s) AND ABS(%[1]s) <= %d, CAST(CAST(%[1]s AS SIGNED) AS CHAR), CAST(%[1]s AS CHAR))", column, int64(connectors.MaxPlainNumber))
	case c.From == connectors.KindDecimal && c.Scale > 0:
		column = withoutZeros(column)
	case c.From == connectors.KindDateTime:
		column = isoText(column)
	case c.From == connectors.KindInstant:
		column = fmt.Sprintf("CONCAT(%s, 'Z')", isoText(fmt.Sprintf("%s - INTERVAL %s SECOND", column, c.offset())))
	case c.native.Name == "char": // MariaDB wants a result that no sql_mode can pad
		column = "RTRIM(" + column + ")"
	}
	return "CONVERT(" + column + " USING utf8mb4) COLLATE utf8mb4_bin"
}

// withoutZeros trims a value that has a fraction.
func withoutZeros(value string) string {
	return fmt.Sprintf("TRIM(TRAILING '.' FROM TRIM(TRAILING '0' FROM CAST(%s AS CHAR)))", value)
}

func isoText(dateTime string) string {
	return fmt.Sprintf("REPLACE(%s, ' ', 'T')", withoutZeros("CAST("+dateTime+" AS DATETIME(6))"))
}

// offset is SQL for the seconds by which the zone is ahead of UTC at each of the
// column's clock readings. The server may have no tables of zones.
func (c Conversion) offset() string {
	at := func(wall time.Time) int64 { return wall.Unix() - connectors.DateTime(wall, c.zone).Time().Unix() }
	var cases strings.Builder
	var last int64
	change := func(wall time.Time) {
		if now := at(wall); now != last {
			fmt.Fprintf(&cases, " WHEN %s < '%s' THEN %d", c.Quoted, wall.Format(time.DateTime), last)
			last = now
		}
	}
	for _, year := range c.Years {
		day := time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)
		for change(day); day.Year() == year; day = day.AddDate(0, 0, 1) {
			const secondsPerDay = 24 * 60 * 60
			after := func(seconds int) time.Time { return day.Add(time.Duration(seconds) * time.Second) }
			if at(after(secondsPerDay)) != last {
				change(after(sort.Search(secondsPerDay, func(seconds int) bool { return at(after(seconds)) != last })))
			}
		}
	}
	if cases.Len() == 0 {
		return "0"
	}
	return fmt.Sprintf("CASE%s ELSE %d END", &cases, last)
}
