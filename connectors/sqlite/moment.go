package sqlite

import (
	"database/sql/driver"
	"sync"
	"time"

	"modernc.org/sqlite"

	"tap/connectors"
)

// momentFunction(value, zone) gives the microseconds since 1970 of ISO 8601 text,
// and null for anything else. SQLite's own functions keep only milliseconds, and
// know no named zones. It belongs to the connection, and is not stored in the file.
const momentFunction = "tap_moment"

// zones holds a *time.Location by its name, for momentFunction.
var zones sync.Map

// registerMoment must be called before a connection is opened.
var registerMoment = sync.OnceFunc(func() {
	sqlite.MustRegisterDeterministicScalarFunction(momentFunction, 2, func(_ *sqlite.FunctionContext, args []driver.Value) (driver.Value, error) {
		text, _ := args[0].(string)
		zone, known := zones.Load(args[1])
		var result driver.Value
		if known {
			if micros, ok := momentOf(text, zone.(*time.Location)); ok {
				result = micros
			}
		}
		return result, nil
	})
})

// zoneArgument names a zone to momentFunction.
func zoneArgument(zone *time.Location) connectors.Value {
	zones.Store(zone.String(), zone)
	return connectors.Text(zone.String())
}

func momentOf(text string, zone *time.Location) (micros int64, ok bool) {
	date, ok := connectors.ParseMoment(text, zone)
	return date.In(zone).UnixMicro(), ok
}
