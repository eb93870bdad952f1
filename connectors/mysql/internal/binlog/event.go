package binlog

import (
	"encoding/binary"
	"errors"
	"slices"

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
	packed.ColumnType, packed.ColumnMeta = slices.Clone(table.ColumnType), slices.Clone(table.ColumnMeta)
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

// Session reads the sql_mode and the client's collation of a Statement. They
// are among the first of its status variables, which come in a fixed order.
func (e *Event) Session() (sqlMode, collation uint64) {
	const flags, mode, autoIncrement, charset, catalog = 0, 1, 3, 4, 6
	for rest := e.Query.StatusVars; len(rest) > 2; {
		size := 4
		switch rest[0] {
		case flags, autoIncrement:
		case mode:
			if size = 8; len(rest) > size {
				sqlMode = binary.LittleEndian.Uint64(rest[1:])
			}
		case catalog:
			size = 1 + int(rest[1])
		case charset:
			return sqlMode, uint64(binary.LittleEndian.Uint16(rest[1:]))
		default:
			return sqlMode, 0
		}
		rest = rest[min(1+size, len(rest)):]
	}
	return sqlMode, 0
}
