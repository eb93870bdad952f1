package sqlexpr

import (
	"database/sql"
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/testserver"
	"tap/runtime/node"
)

var (
	seed       = flag.Uint64("filter.seed", 1, "the seed of the conditions and rows that are compared with MySQL")
	conditions = flag.Int("filter.conditions", 2000, "how many conditions are compared with MySQL")
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestFilterAgreesWithMySQL(t *testing.T) {
	database, g := testserver.MySQL(t), newGenerator(*seed)
	database.DB.SetMaxOpenConns(1)
	values := make([]string, 60)
	for id := range values {
		values[id] = g.row(id)
	}
	database.Exec(t, "SET NAMES utf8mb4 COLLATE utf8mb4_0900_bin;"+sampleTable+"; INSERT INTO sample VALUES "+strings.Join(values, ","))
	layout, rows := readSample(t, database.DB)

	selective := 0
	for i := range *conditions {
		condition := g.expand("cond", 1+i%4)
		var want sql.NullString
		if err := database.DB.QueryRow("SELECT GROUP_CONCAT(id ORDER BY id) FROM sample WHERE " + condition).Scan(&want); err != nil {
			t.Fatalf("%s: %v", condition, err)
		}
		kept, err := filter(condition, layout).Run(t, new(node.Event), rows...)
		ids := make([]string, len(kept))
		for i, row := range kept {
			ids[i] = row.Get("id").String()
		}
		if err != nil {
			t.Fatalf("%s: %v", condition, err)
		}
		if differing := slices.IndexFunc(rows, func(row connectors.Record) bool {
			id := row.Get("id").String()
			return strings.Join(ids, ",") != want.String && slices.Contains(ids, id) != slices.Contains(strings.Split(want.String, ","), id)
		}); differing >= 0 {
			t.Errorf("%s\nis %v here, but not in MySQL, for %v", condition, slices.Contains(ids, strconv.Itoa(differing)), rows[differing])
		}
		if len(kept) > 0 && len(kept) < len(rows) {
			selective++
		}
	}
	if selective < *conditions/2 {
		t.Errorf("only %d of %d conditions tell rows apart", selective, *conditions)
	}
}

func readSample(t *testing.T, db *sql.DB) (layout node.Layout, records []connectors.Record) {
	rows, err := db.Query("SELECT * FROM sample ORDER BY id")
	if err != nil {
		t.Fatal(err)
	}
	defer rows.Close()
	types, _ := rows.ColumnTypes()
	texts, targets := make([]sql.NullString, len(types)), make([]any, len(types))
	for i, column := range types {
		targets[i] = &texts[i]
		layout.Columns = append(layout.Columns, connectors.Column{Name: column.Name(), Kind: connectors.KindAny, Nullable: true})
	}
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			t.Fatal(err)
		}
		record := connectors.Record{Names: connectors.ColumnNames(layout.Columns), Values: make([]connectors.Value, len(types))}
		for i, text := range texts {
			if text.Valid {
				record.Values[i] = sampleValue(types[i].DatabaseTypeName(), text.String)
				layout.Columns[i].Kind = record.Values[i].Kind()
			}
		}
		records = append(records, record)
	}
	if err := rows.Err(); err != nil {
		t.Fatal(err)
	}
	layout.Columns[connectors.ColumnIndex(layout.Columns, "huge")].Kind = connectors.KindAny
	return layout, records
}

func sampleValue(native, text string) connectors.Value {
	moment, _ := time.Parse(time.DateTime[:min(len(text), len(time.DateTime))], text)
	switch native {
	case "DECIMAL":
		return connectors.Decimal(text)
	case "DOUBLE":
		f, _ := strconv.ParseFloat(text, 64)
		return connectors.Float(f)
	case "VARCHAR", "TEXT":
		return connectors.Text(text)
	case "DATE":
		return connectors.Date(moment)
	case "DATETIME":
		return connectors.DateTime(moment, time.UTC)
	case "TIMESTAMP":
		return connectors.Instant(moment)
	case "TIME":
		return connectors.Time(text)
	default:
		integer, _ := connectors.ParseJSON(text)
		return integer
	}
}
