package binlog

import (
	"encoding/binary"
	"fmt"
	"slices"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// Flags of MariaDB's GTID event that the library has no name for.
const (
	flagPreparedXA  = 64
	flagCompletedXA = 128
	// These two are extra flags. With binlog_alter_two_phase, an ALTER is logged
	// as it starts, and again as it commits or fails.
	flagStartAlter    = 2
	flagRollbackAlter = 8
)

// beginGroup reads MariaDB's GTID event, which also stands for BEGIN or XA START.
func (s *Stream) beginGroup(parsed *replication.BinlogEvent, gtid *replication.MariadbGTIDEvent) (Event, error) {
	s.begin(time.Unix(int64(parsed.Header.Timestamp), 0))
	s.explicit = !gtid.IsStandalone()
	const fixedPart, commitID, xidHeader = 13, 8, 6
	rest := s.decoder.body(parsed.RawData)[fixedPart:]
	if gtid.IsGroupCommit() {
		rest = rest[commitID:]
	}
	if gtid.Flags&(flagPreparedXA|flagCompletedXA) == 0 {
		s.void = len(rest) > 0 && rest[0]&(flagStartAlter|flagRollbackAlter) != 0
	}
	if gtid.Flags&flagPreparedXA == 0 {
		return Event{}, nil
	}
	if len(rest) < xidHeader || len(rest) < xidHeader+int(rest[4])+int(rest[5]) {
		return Event{}, ErrCorrupt
	}
	global, branch := rest[xidHeader:][:rest[4]], rest[xidHeader+int(rest[4]):][:rest[5]]
	start := fmt.Appendf(nil, "XA START X'%x',X'%x',%d", global, branch, binary.LittleEndian.Uint32(rest))
	return Event{Kind: Statement, Query: &replication.QueryEvent{Query: start}}, nil
}

// MariaDB's types for COMPRESSED columns.
const (
	typeCompressedBlob    = 140
	typeCompressedVarchar = 141
)

// tableMap decodes a table map again if it has compressed columns, as the plain
// types that they are stored like. The library would misplace every later column's metadata.
func tableMap(table *replication.TableMapEvent, body []byte) (Event, error) {
	event := Event{Kind: TableMap, Table: table, Body: body}
	for i, code := range table.ColumnType {
		if code == typeCompressedBlob || code == typeCompressedVarchar {
			event.Compressed = append(event.Compressed, i)
		}
	}
	if event.Compressed == nil {
		return event, nil
	}
	event.Body = slices.Clone(body)
	for _, i := range event.Compressed { // ColumnType is a part of body
		if table.ColumnType[i] == typeCompressedBlob {
			table.ColumnType[i] = wire.MYSQL_TYPE_BLOB
		} else {
			table.ColumnType[i] = wire.MYSQL_TYPE_VARCHAR
		}
	}
	return event, corrupt(table.Decode(body))
}
