// Package postgres reads and writes PostgreSQL.
//
// Tables are read in chunks as text, and changes come as the same text from a
// logical replication slot with pgoutput. That stream has no DDL, so its reader
// compares the catalog with each table's stored description. Whatever the stream
// leaves out of a row, it reads again from the table.
package postgres

import (
	"tap/connectors"
	"tap/connectors/internal/tlsoption"
	"tap/connectors/postgres/internal/column"
)

// Driver declares the "postgres" kind of data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    column.Driver,
		Summary: "PostgreSQL: a source with CDC by logical replication, and a target",
		Example: `DataSource("postgres", "Sales", {"host": "localhost", "database": "sales", "username": "tap", "password": env("SALES_PASSWORD")}).save()`,
		Options: append([]connectors.Option{
			{Name: "host", Type: connectors.OptionText, Required: true, Help: "The server's name or address, or the folder of its Unix socket"},
			{Name: "port", Type: connectors.OptionPort, Default: "5432", Help: "The server's TCP port"},
			{Name: "database", Type: connectors.OptionText, Required: true, Help: "The database that holds the schema"},
			{Name: "schema", Type: connectors.OptionText, Default: defaultSchema, Help: "The schema that holds the tables"},
			{Name: "username", Type: connectors.OptionText, Required: true, Help: "The role to sign in as"},
			{Name: "password", Type: connectors.OptionText, Secret: true, Help: "The role's password"},
			{Name: "publication", Type: connectors.OptionText, Help: "An existing publication for CDC, in place of one that each flow makes"},
			{Name: "slot", Type: connectors.OptionText, Help: "An existing pgoutput slot, in place of one that the flow makes. It serves one flow, and needs publication"},
			{Name: "own_rows_only", Type: connectors.OptionBool, Help: "Read each table as SELECT FROM ONLY does, without the tables that inherit from it"},
			connectors.TimezoneOption,
		}, tlsoption.Declarations()...),
		Retains: true,
		Connect: connect,
	}
}
