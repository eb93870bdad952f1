package mysql

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
)

var typesSeed = flag.Uint64("types.seed", 1, "seeds the generated column types, keys and values")

// Every type that can lead a key does so in one table, and every type is also
// a plain column of one. The server's own count says how many rows there are.
func TestGeneratedRowsAreTheSameInAScanAndInTheLog(t *testing.T) {
	g := generator{rand.New(rand.NewPCG(*typesSeed, 0))}
	f := newFixture(t, "")
	zone := connectors.Options{"timezone": "Europe/Berlin"}
	f.reconnect(zone)
	types := g.columnTypes(f.someCollationOfEachCharset(g))
	keyTypes := slices.DeleteFunc(slices.Clone(types), func(c columnType) bool { return c.notAKey })
	var names, creates, inserts []string
	for i, first := range keyTypes {
		key := []columnType{first, keyTypes[g.IntN(len(keyTypes))]}[:1+g.IntN(2)]
		var values []columnType
		for j := i; j < len(types); j += len(keyTypes) {
			values = append(values, types[j])
		}
		name := fmt.Sprint("t", i)
		names, creates, inserts = append(names, name), append(creates, g.createTable(name, key, values)), append(inserts, g.insertRows(name, key, values))
	}
	f.exec(strings.Join(creates, "; "))
	log := f.follow(names...)
	f.exec("SET sql_mode = 'ALLOW_INVALID_DATES'; BEGIN; " + strings.Join(inserts, "; ") + "; COMMIT")
	f.must(log.CatchUp())
	log.Stop()
	f.ctx = t.Context() // the many small reads that follow may outlast one deadline on a busy machine
	f.reconnect(zone)   // one that has read no log does not wait for commits before each chunk
	for _, followed := range log.Tables {
		f.expectOneSetOfRows(followed.Table, log.Changes, 2+g.IntN(3))
	}
}

func (f *fixture) someCollationOfEachCharset(g generator) (collations []string) {
	rows, err := f.conn.rows(f.ctx, "SELECT JSON_ARRAYAGG(COLLATION_NAME) FROM information_schema.COLLATIONS "+
		"WHERE CHARACTER_SET_NAME <> 'binary' GROUP BY CHARACTER_SET_NAME ORDER BY CHARACTER_SET_NAME")
	f.must(err)
	for _, row := range rows {
		names := strings.FieldsFunc(row[0], func(r rune) bool { return strings.ContainsRune(`[", ]`, r) })
		slices.Sort(names)
		collations = append(collations, g.oneOf(names...))
	}
	return append(collations, tested().either("utf8mb4_0900_ai_ci", "utf8mb4_uca1400_ai_ci"), tested().storage().ExactCollation(), "utf8mb4_general_ci")
}

func (g generator) createTable(name string, key, values []columnType) string {
	var columns string
	var parts []string
	for i, c := range slices.Concat(key, values) {
		columns += fmt.Sprintf("c%d %s, ", i, c.native)
		if i < len(key) {
			parts = append(parts, fmt.Sprintf("c%d %s", i, g.oneOf("ASC", "ASC", "DESC")))
		}
	}
	return fmt.Sprintf("CREATE TABLE %s (%sPRIMARY KEY (%s))", name, columns, strings.Join(parts, ", "))
}

// insertRows repeats the first part of a composite key, so that chunks end among equals.
func (g generator) insertRows(name string, key, values []columnType) string {
	rows, first := make([]string, 16), key[0].literal()
	for i := range rows {
		if len(key) == 1 || g.IntN(2) == 0 {
			first = key[0].literal()
		}
		literals := []string{first}
		for _, c := range key[1:] {
			literals = append(literals, c.literal())
		}
		for _, c := range values {
			switch choice := g.IntN(12); {
			case choice == 0:
				literals = append(literals, "NULL")
			case choice < 4 && c.unreadable != nil:
				literals = append(literals, c.unreadable())
			default:
				literals = append(literals, c.literal())
			}
		}
		rows[i] = "(" + strings.Join(literals, ", ") + ")"
	}
	return "INSERT IGNORE INTO " + name + " VALUES " + strings.Join(rows, ", ")
}

// expectOneSetOfRows wants each of the table's rows once, and alike, from a scan in chunks, a fetch and the log.
func (f *fixture) expectOneSetOfRows(table connectors.Table, changes []connectors.Change, chunkRows int) {
	var count int
	f.must(f.db.DB.QueryRow("SELECT COUNT(*) FROM " + table.Name).Scan(&count))
	definition := table.Name
	for _, c := range table.Columns {
		definition += fmt.Sprintf(", %.40s %s", c.Native, c.Charset)
	}
	var keys []connectors.Key
	var logged []connectors.Record
	want := map[string]connectors.Record{}
	for _, change := range changes {
		if change.Table == table.Name {
			keys, logged, want[change.Key.ID()] = append(keys, change.Key), append(logged, change.Row), change.Row
		}
	}
	if len(logged) != count || len(want) != count || count == 0 {
		f.Errorf("%s\nhas %d rows, and the log gave %d with %d distinct keys: %.600s", definition, count, len(logged), len(want), fmt.Sprintf("%q", keys))
		return
	}
	fetched, err := f.conn.Fetch(f.ctx, table, keys)
	f.must(err)
	scanned, next := f.scanChunk(table, nil, chunkRows)
	for next != nil && len(scanned) <= count {
		var rows []connectors.Record
		rows, next = f.scanChunk(table, next, chunkRows)
		scanned = append(scanned, rows...)
	}
	for path, rows := range map[string][]connectors.Record{"scan": scanned, "fetch": fetched} {
		seen := map[string]bool{}
		for _, row := range rows {
			id := row.Key(table.Key).ID()
			seen[id] = true
			if !row.Equal(want[id]) {
				f.Errorf("%s\na %s gave %v\nthe log gave %v", definition, path, row, want[id])
			}
		}
		if len(rows) != count || len(seen) != count {
			f.Errorf("%s\nhas %d rows, and a %s gave %d with %d distinct keys: %q", definition, count, path, len(rows), len(seen), keys)
		}
	}
}
