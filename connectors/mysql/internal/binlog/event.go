package binlog

import (
	"encoding/binary"
	"errors"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// ErrCorrupt is wrapped by the error for an event that cannot be decoded.
var ErrCorrupt = errors.New("the binary log cannot be decoded")

// Kind is what an event means to a reader of changes.
type Kind uint8

// The kinds of event.
const (
	Other Kind = iota
	// TableMap gives the column types of a table, ahead of its Rows.
	TableMap
	Rows
	// Statement is SQL other than BEGIN and COMMIT.
	Statement
	// Prepare ends an XA transaction's events, and with OnePhase also commits them.
	Prepare
	// Incident means that the server failed to log some changes.
	Incident
)

// Event is one entry of the log.
type Event struct {
	Kind Kind
	// Index counts a transaction's events from 1.
	Index int
	// Last marks the end of a transaction, or an event outside any.
	Last bool
	// Table is set for TableMap and Rows.
	Table *replication.TableMapEvent
	// Body is the undecoded event.
	Body []byte
	// Compressed lists the columns of a TableMap whose values are logged compressed.
	Compressed []int
	// Query is set for Statement.
	Query    *replication.QueryEvent
	OnePhase bool

	rows   *replication.RowsEvent
	rowsAt int
}

// DecodeRows decodes a Rows event, which is left until a reader wants it. Every
// integer comes signed: the library would look signs up afresh for each row. A
// DATETIME or a TIMESTAMP comes as an int64 of its bytes.
func (e *Event) DecodeRows() (*replication.RowsEvent, error) {
	e.Table.SignednessBitmap = nil
	e.rows.Table = withPackedMoments(e.Table)
	if e.rows.DecodeData(e.rowsAt, e.Body) != nil {
		return nil, ErrCorrupt // the library's message would quote the rows
	}
	return e.rows, nil
}

// withPackedMoments passes date-times off as BIT columns of their size. Otherwise
// the library would print each, which takes longer than all the rest of a row.
func withPackedMoments(table *replication.TableMapEvent) *replication.TableMapEvent {
	packed := *table
	packed.ColumnType = slices.Clone(table.ColumnType)
	packed.ColumnMeta = slices.Clone(table.ColumnMeta)
	for i, code := range table.ColumnType {
		bytes := (table.ColumnMeta[i] + 1) / 2 // of the fraction
		switch code {
		case wire.MYSQL_TYPE_DATETIME2:
			bytes += 5
		case wire.MYSQL_TYPE_TIMESTAMP2:
			bytes += 4
		default:
			continue
		}
		packed.ColumnType[i], packed.ColumnMeta[i] = wire.MYSQL_TYPE_BIT, bytes<<8
	}
	return &packed
}

// The status variables of a Statement, as far as they are read or come before those.
const (
	statusFlags         = 0
	statusSQLMode       = 1
	statusAutoIncrement = 3
	statusCharset       = 4
	statusTimeZone      = 5
	statusCatalog       = 6
	statusTimeNames     = 7
	statusDatabaseSet   = 8
	statusTableMap      = 9
	statusDataWritten   = 10
	statusInvoker       = 11
	statusDatabases     = 12
)

// status gives the status variables from the value of one on, or nothing.
func (e *Event) status(wanted byte) []byte {
	rest := e.Query.StatusVars
	skip := func(size int) { rest = rest[min(size, len(rest)):] }
	skipText := func() {
		if len(rest) > 0 {
			skip(1 + int(rest[0]))
		}
	}
	for len(rest) > 0 {
		code := rest[0]
		skip(1)
		switch code {
		case wanted:
			return rest
		case statusTimeNames, statusDatabaseSet:
			skip(2)
		case statusFlags, statusAutoIncrement, statusDataWritten:
			skip(4)
		case statusCharset:
			skip(6)
		case statusSQLMode, statusTableMap:
			skip(8)
		case statusTimeZone, statusCatalog:
			skipText()
		case statusInvoker:
			skipText()
			skipText()
		default:
			return nil
		}
	}
	return nil
}

// Session reads the sql_mode and the client's collation of a Statement.
func (e *Event) Session() (sqlMode, collation uint64) {
	if value := e.status(statusSQLMode); len(value) >= 8 {
		sqlMode = binary.LittleEndian.Uint64(value)
	}
	if value := e.status(statusCharset); len(value) >= 2 {
		collation = uint64(binary.LittleEndian.Uint16(value))
	}
	return sqlMode, collation
}

// Databases lists those in which a Statement or its triggers opened tables.
// MariaDB logs none, and MySQL none if there are over 16.
func (e *Event) Databases() []string {
	const tooMany = 254
	value := e.status(statusDatabases)
	if len(value) == 0 || value[0] == tooMany {
		return nil
	}
	names := strings.Split(string(value[1:]), "\x00")
	return names[:min(int(value[0]), len(names))]
}
