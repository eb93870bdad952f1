// Package sqlite reads and writes a SQLite file that other processes may be
// using at the same time.
//
// Changes are captured by triggers, which note the keys of changed rows in a
// hidden table. Each consumer has its own triggers and tables, so none depends
// on another's progress. The log reads the rows as they are when it gets there.
package sqlite

import "tap/connectors"

const driverName = "sqlite"

// Driver declares the sqlite data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    driverName,
		Summary: "A SQLite file, as a source with change capture by triggers, and as a target",
		Example: `DataSource("sqlite", "Local", {"path": "local.db"}).save()`,
		Options: []connectors.Option{
			{Name: "path", Type: connectors.OptionPath, Required: true, Help: `The database file. A missing one is created, unless the type is "source"`},
			connectors.TimezoneOption,
		},
		Connect: connect,
	}
}
