// Package mysql reads and writes MySQL 8 and MariaDB.
//
// Tables are read in chunks over the text protocol, and changes come from the
// binary log. That log names no columns, so its reader is given each table's
// schema as of its position and follows DDL from there. Whatever it cannot
// follow or decode exactly it reads again from the table, or reports as a refresh.
package mysql

import (
	"tap/connectors"
	"tap/connectors/internal/tlsoption"
	"tap/connectors/mysql/internal/column"
)

// Driver declares the "mysql" kind of data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    column.Driver,
		Summary: "MySQL 8 or MariaDB: a source with CDC from the binary log, and a target",
		Example: `DataSource("mysql", "Store", {"host": "localhost", "database": "store", "username": "tap", "password": env("STORE_PASSWORD")}).save()`,
		Options: append([]connectors.Option{
			{Name: "host", Type: connectors.OptionText, Required: true, Help: "The server's name or address, or the path of its Unix socket"},
			{Name: "port", Type: connectors.OptionPort, Default: "3306", Help: "The server's TCP port"},
			{Name: "database", Type: connectors.OptionText, Required: true, Help: "The database that holds the tables"},
			{Name: "username", Type: connectors.OptionText, Required: true, Help: "The account to sign in with"},
			{Name: "password", Type: connectors.OptionText, Secret: true, Help: "The account's password"},
			connectors.TimezoneOption,
		}, tlsoption.Declarations()...),
		Connect: connect,
	}
}
