package mysql

import (
	"context"
	"fmt"
	"hash/crc32"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/mysql/internal/binlog"
)

// Under binlog-do-db or binlog-ignore-db, the server logs DDL or not by the
// session's default database, whichever table it names. So a log of such a server
// also inspects its tables: their schemas, their cascading keys, and the ids that
// InnoDB gives them anew whenever they are truncated, rebuilt or made.

const (
	// inspectionInterval is the least time between two unasked inspections, and
	// inspectionShare keeps many tables from making them a burden.
	inspectionInterval = time.Second
	inspectionShare    = 50
	// filteredHeartbeat bounds the wait of an idle log for an inspection that Head asked for.
	filteredHeartbeat = 100 * time.Millisecond

	orUnfilter = "or restart the server without binlog-do-db and binlog-ignore-db"
)

// watch is the inspections of one log.
type watch struct {
	// known has each table's ids from before its last load began. It is nil for a log that has all DDL.
	known map[string]innoDBIDs
	// asked numbers the latest inspection that a mark of Head needs, and done the latest that was acted on.
	asked atomic.Int64
	done  int64
	next  time.Time
	// pending is acted on once the log has delivered the DDL that it does have.
	pending *inspection
}

type inspection struct {
	number int64
	tables map[string]innoDBTable
	end    binlog.Point
}

// innoDBTable has the ids of a table or of its partitions, and a checksum of the foreign keys that change its rows.
type innoDBTable struct {
	ids      []uint64
	cascades uint32
}

// innoDBIDs sums up an [innoDBTable].
type innoDBIDs struct {
	Newest   uint64 `json:"newest"`
	Digest   uint64 `json:"digest"`
	Cascades uint32 `json:"cascades,omitempty"`
}

func (t innoDBTable) summary() innoDBIDs {
	const prime = 1099511628211
	sum := innoDBIDs{Cascades: t.cascades}
	for _, id := range slices.Sorted(slices.Values(t.ids)) {
		sum.Newest = id
		sum.Digest = (sum.Digest ^ id) * prime
	}
	return sum
}

// areAllIn allows for later ids, which are those of added partitions.
func (known innoDBIDs) areAllIn(now innoDBTable) bool {
	now.ids = slices.DeleteFunc(slices.Clone(now.ids), func(id uint64) bool { return id > known.Newest })
	return known == now.summary()
}

func (sl *serverLog) readInnoDBTables(ctx context.Context, names []string) (map[string]innoDBTable, error) {
	// The low four bits of a key's TYPE are CASCADE and SET NULL, on delete and on update.
	rows, err := sl.db.rows(ctx, fmt.Sprintf("SELECT NAME, TABLE_ID, NULL FROM information_schema.%[1]sTABLES UNION ALL "+
		"SELECT FOR_NAME, NULL, CONCAT_WS(' ', ID, REF_NAME, N_COLS, TYPE) FROM information_schema.%[1]sFOREIGN WHERE TYPE & 15", sl.db.either("INNODB_", "INNODB_SYS_")))
	if errorCode(err) == wire.ER_SPECIFIC_ACCESS_DENIED_ERROR {
		return nil, connectors.WithRemedy(
			fmt.Errorf("the binary log is filtered by database, so it may lack a TRUNCATE, and the account %s lacks PROCESS to notice one", quoteText(sl.db.username)),
			"run %s, "+orUnfilter, sl.db.grant("PROCESS", "*.*"))
	}
	byName := map[string]innoDBTable{}
	for _, row := range rows {
		name := sl.db.fold(maskLetters(fromFileName(row[0])))
		table := byName[name]
		if key := row[2]; key != "" {
			table.cascades += crc32.ChecksumIEEE([]byte(key))
		} else {
			id, _ := strconv.ParseUint(row[1], 10, 64)
			table.ids = append(table.ids, id)
		}
		byName[name] = table
	}
	tables := make(map[string]innoDBTable, len(names))
	for _, name := range names {
		tables[name] = byName[sl.db.fold(maskLetters(sl.db.database+"/"+name))]
	}
	return tables, err
}

// fileNameEscape is how the server spells a character in a file's name: by its
// code, or for a letter by two characters from a table of its own.
var fileNameEscape = regexp.MustCompile(`@([0-9a-f]{4}|..)`)

// fromFileName reads InnoDB's name of a table or a partition as "database/table",
// with "?" for each letter that only the server could spell.
func fromFileName(name string) string {
	name, _, _ = strings.Cut(name, "#")
	return fileNameEscape.ReplaceAllStringFunc(strings.ReplaceAll(name, "@@@", ""), func(escape string) string {
		if code, err := strconv.ParseUint(escape[1:], 16, 16); err == nil && len(escape) == len("@0000") {
			return string(rune(code))
		}
		return "?"
	})
}

// maskLetters replaces with "?" every letter that fromFileName may be unable to read.
// Tables whose names differ only in those are reloaded together.
func maskLetters(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 0xC0 && r < 0x2500 || r >= 0xFF20 {
			return '?'
		}
		return r
	}, name)
}

// baselines is [watch.known] for tables that are about to be loaded.
func (sl *serverLog) baselines(ctx context.Context, tables []string) (map[string]innoDBIDs, error) {
	if !sl.isFiltered.Load() {
		return nil, nil
	}
	found, err := sl.readInnoDBTables(ctx, tables)
	known := make(map[string]innoDBIDs, len(found))
	for name, table := range found {
		known[name] = table.summary()
	}
	return known, err
}

// start takes a table as it is now only if no position has its ids.
func (w *watch) start(ctx context.Context, log *serverLog, tables []string, request connectors.LogRequest, from position) (err error) {
	w.done = from.Inspections
	w.asked.Store(w.done)
	if w.known, err = log.baselines(ctx, tables); err != nil || w.known == nil {
		return err
	}
	for _, table := range request.Tables {
		since, _ := decodePosition(table.Since) // it may have none
		for _, stored := range []position{since, from} {
			if ids, ok := stored.IDs[table.Table.Name]; ok {
				w.known[table.Table.Name] = ids
			}
		}
	}
	return nil
}

// ask numbers an inspection that begins after this call.
func (w *watch) ask() int64 {
	if w.known == nil {
		return 0
	}
	return w.asked.Add(1)
}

// inspect is called between transactions, and reports whether it moved the position.
func (l *changeLog) inspect(ctx context.Context) (moved bool, err error) {
	w := &l.watch
	if w.known != nil && w.pending == nil && (w.asked.Load() > w.done || time.Now().After(w.next)) {
		if err := l.beginInspection(ctx); err != nil {
			return false, err
		}
	}
	if w.pending == nil || !l.stream.Reached(w.pending.end) {
		return false, nil
	}
	if err := l.checkMarks(ctx); err != nil {
		return false, err
	}
	for _, table := range l.tables {
		now := w.pending.tables[table.name]
		if !table.dropped && !w.known[table.name].areAllIn(now) {
			if err := l.resync(ctx, table, "it was truncated, rebuilt, replaced or given other foreign keys, and the log is filtered by database"); err != nil {
				return false, err
			}
		}
		w.known[table.name] = now.summary()
	}
	moved = w.pending.number > w.done
	w.done, w.pending = w.pending.number, nil
	return moved, nil
}

func (l *changeLog) beginInspection(ctx context.Context) (err error) {
	began, found := time.Now(), inspection{number: l.watch.asked.Load()}
	if found.tables, err = l.serverLog.readInnoDBTables(ctx, l.tables.names()); err != nil {
		return err
	}
	for _, table := range l.tables {
		if table.recheckAt == nil {
			if err := l.compare(ctx, table); err != nil {
				return err
			}
		}
	}
	if found.end, err = l.serverLog.logEnd(ctx); err != nil {
		return err
	}
	l.watch.pending = &found
	l.watch.next = time.Now().Add(max(inspectionInterval, inspectionShare*time.Since(began)))
	return nil
}

// noteReloads takes the current ids of tables that are about to be reloaded, so that those ids cause no second reload.
func (w *watch) noteReloads(ctx context.Context, log *serverLog, altered []connectors.TableChange) error {
	var reloaded []string
	for _, change := range altered {
		if change.Refresh {
			reloaded = append(reloaded, change.Table.Name)
		}
	}
	if reloaded == nil || w.known == nil {
		return nil
	}
	known, err := log.baselines(ctx, reloaded)
	maps.Copy(w.known, known)
	w.pending = nil
	return err
}
