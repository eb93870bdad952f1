package postgres

import "strings"

// quoteName quotes an identifier.
func quoteName(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }

// quoteText makes a string literal, which means the same whatever
// standard_conforming_strings is.
func quoteText(text string) string {
	return "E'" + strings.ReplaceAll(strings.ReplaceAll(text, `\`, `\\`), "'", "''") + "'"
}

// qualified quotes the name of a table in the data source's schema.
func (c *conn) qualified(table string) string { return quoteName(c.schema) + "." + quoteName(table) }

// label names a table in a message.
func (c *conn) label(table string) string { return c.schema + "." + table }
