// Package file reads and writes a folder of CSV or JSON Lines files, each of
// which is a table. It also reads them compressed with gzip, JSON arrays, and
// workbooks, whose rows take the same path as a CSV file's.
//
// A file is read twice, in flat memory: a survey checks every line and decides
// the columns, and only then are rows sent. A file is read once it has stopped
// changing, and a read that sees it change is given up.
//
// A target appends, under a lock that every process shares. A hidden note
// beside the file says how much of it is known to be whole, which tells a line
// that a crash tore from one that somebody else left unfinished. Any other change,
// such as closing a version in a journal, is made in a copy that replaces the file.
package file

import (
	"context"
	"slices"

	"tap/connectors"
)

// format is what differs between the kinds of file.
type format struct {
	name string
	// extensions lists the endings of the format's files, of which a new file gets
	// the first, and readOnly those of the other files that it reads.
	extensions, readOnly []string
	// survey checks a whole file.
	survey func(in input) (survey, error)
}

var (
	csvFormat   = &format{"csv", []string{".csv", ".tsv"}, []string{".txt", ".xlsx"}, surveyCSV}
	jsonlFormat = &format{"jsonl", []string{".jsonl", ".ndjson"}, []string{".json"}, surveyJSONL}
)

// survey is what a first reading found in one version of a file.
type survey interface {
	count() int64
	// columns has the types that suit the file.
	columns() ([]connectors.Column, error)
	// read sends the rows as expected describes them, or wraps ErrSchemaChanged.
	read(in input, expected connectors.Table, emit func(connectors.Record) error) error
}

// CSV declares the csv data source.
func CSV() connectors.Driver {
	return declare(csvFormat, "A folder of CSV files or workbooks, each a table, as a source and as a target",
		`DataSource("csv", "Sheets", {"path": "sheets", "types": {"zip": "text"}}).save()`,
		connectors.Option{Name: "delimiter", Type: connectors.OptionText, Help: `The character between cells, or "tab". By default a comma, semicolon, tab or bar is recognised, and a comma is written`},
		connectors.Option{Name: "sheet", Type: connectors.OptionText, Help: "The name of the sheet that is read from an .xlsx workbook. By default it is the first"},
		connectors.Option{Name: "header_line", Type: connectors.OptionText, Help: "The line that has the column names. By default it is the first after any title"},
		connectors.Option{Name: "footer_rows", Type: connectors.OptionText, Help: "How many rows at the end are not data, such as totals"},
		connectors.Option{Name: "null_values", Type: connectors.OptionJSON, Help: `Cells that are read as null, besides empty ones: ["N/A", "NULL"]`},
		connectors.Option{Name: "escape_formulas", Type: connectors.OptionBool, Default: "true", Help: "Put an apostrophe before text that a spreadsheet would run as a formula, and take it off when reading"},
	)
}

// JSONL declares the jsonl data source.
func JSONL() connectors.Driver {
	return declare(jsonlFormat, "A folder of JSON Lines files or JSON arrays, each a table, as a source and as a target",
		`DataSource("jsonl", "Logs", {"path": "logs", "key_properties": ["id"]}).save()`)
}

func declare(f *format, summary, example string, own ...connectors.Option) connectors.Driver {
	driver := connectors.Driver{Name: f.name, Summary: summary, Example: example, Options: slices.Concat([]connectors.Option{
		{Name: "path", Type: connectors.OptionPath, Required: true, Help: `The folder. A missing one is created, unless the type is "source"`},
		{Name: "key_properties", Type: connectors.OptionJSON, Help: `The columns that identify a row that is read: ["id"]`},
		{Name: "types", Type: connectors.OptionJSON, Help: `The types that columns are read as: {"zip": "text"}. The types are ` + typeList},
		{Name: "encoding", Type: connectors.OptionText, Default: "utf-8", Help: "The encoding that files are written in, and read in if they have no byte-order mark, such as windows-1252 or shift_jis"},
		{Name: "decimal_mark", Type: connectors.OptionText, Choices: []string{".", ","}, Help: "The mark before a fraction, for numbers such as 1.234 that can be read both ways"},
		{Name: "date_format", Type: connectors.OptionText, Help: "The order of day, month and year in dates that are read, such as DD/MM/YYYY"},
		connectors.TimezoneOption,
	}, own, []connectors.Option{
		{Name: "tables", Type: connectors.OptionJSON, Help: `Options for single files: {"rates": {"key_properties": ["currency"]}}`},
	})}
	driver.Connect = func(_ context.Context, config connectors.Config) (connectors.Conn, error) {
		return connect(driver, f, config)
	}
	return driver
}
