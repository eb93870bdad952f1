package connectortest

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// SQL is a [Database] behind database/sql.
type SQL struct {
	DB *sql.DB
	// Postgres means double quotes and numbered placeholders, rather than
	// backticks and question marks.
	Postgres bool
	// Type spells a column's type. It is asked for KindInt, KindFloat, KindBool,
	// KindDecimal, KindText, KindBytes, KindDate, KindDateTime and KindObject.
	Type func(connectors.Column) string
}

// Create implements [Database].
func (s SQL) Create(t testing.TB, table connectors.Table) {
	t.Helper()
	var parts []string
	for _, column := range table.Columns {
		part := s.quoted(column.Name) + " " + s.Type(column)
		if !column.Nullable {
			part += " NOT NULL"
		}
		parts = append(parts, part)
	}
	if len(table.Key) > 0 {
		parts = append(parts, "PRIMARY KEY ("+s.nameList(table.Key)+")")
	}
	s.exec(t, "CREATE TABLE "+s.quoted(table.Name)+" ("+strings.Join(parts, ", ")+")")
}

// Drop implements [Database].
func (s SQL) Drop(t testing.TB, table string) {
	t.Helper()
	s.exec(t, "DROP TABLE "+s.quoted(table))
}

// Insert implements [Database]. The rows have the same fields.
func (s SQL) Insert(t testing.TB, table string, rows ...connectors.Record) {
	t.Helper()
	next := -1
	tuples := sqltarget.List(rows, ", ", func(row connectors.Record) string {
		return "(" + sqltarget.List(row.Names, ", ", func(string) string { next++; return s.placeholder(next) }) + ")"
	})
	s.exec(t, "INSERT INTO "+s.quoted(table)+" ("+s.nameList(rows[0].Names)+") VALUES "+tuples, rows...)
}

// Update implements [Database].
func (s SQL) Update(t testing.TB, table string, match, set connectors.Record) {
	t.Helper()
	s.exec(t, "UPDATE "+s.quoted(table)+" SET "+s.equalities(set.Names, 0, ", ")+" WHERE "+s.equalities(match.Names, len(set.Names), " AND "), set, match)
}

// Delete implements [Database].
func (s SQL) Delete(t testing.TB, table string, match connectors.Record) {
	t.Helper()
	s.exec(t, "DELETE FROM "+s.quoted(table)+" WHERE "+s.equalities(match.Names, 0, " AND "), match)
}

// Rows implements [Database].
func (s SQL) Rows(t testing.TB, table string) []connectors.Record {
	t.Helper()
	records, err := s.query("SELECT * FROM " + s.quoted(table))
	if err != nil {
		t.Fatalf("read %s: %v", table, err)
	}
	return records
}

func (s SQL) query(query string) ([]connectors.Record, error) {
	rows, err := s.DB.Query(query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	names, err := rows.Columns()
	if err != nil {
		return nil, err
	}
	var records []connectors.Record
	for rows.Next() {
		cells := make([]any, len(names))
		for i := range cells {
			cells[i] = new(any)
		}
		if err := rows.Scan(cells...); err != nil {
			return nil, err
		}
		record := connectors.Record{Names: names}
		for _, cell := range cells {
			record.Values = append(record.Values, valueOf(*cell.(*any)))
		}
		records = append(records, record)
	}
	return records, rows.Err()
}

func (s SQL) exec(t testing.TB, statement string, params ...connectors.Record) {
	t.Helper()
	var args []any
	for _, record := range params {
		for _, v := range record.Values {
			args = append(args, sqlArgument(v))
		}
	}
	if _, err := s.DB.Exec(statement, args...); err != nil {
		t.Fatalf("%.300s: %v", statement, err)
	}
}

func sqlArgument(v connectors.Value) any {
	switch v.Kind() {
	case connectors.KindNull:
		return nil
	case connectors.KindBool:
		return v.Bool()
	case connectors.KindInt:
		return v.Int()
	case connectors.KindFloat:
		return v.Float()
	case connectors.KindBytes:
		return []byte(v.Text())
	case connectors.KindDateTime:
		return v.Time().Format(sqlDateTime)
	default:
		return v.String()
	}
}

// valueOf converts what a driver scanned, or a literal in a test.
func valueOf(x any) connectors.Value {
	switch x := x.(type) {
	case nil:
		return connectors.Null()
	case connectors.Value:
		return x
	case bool:
		return connectors.Bool(x)
	case int:
		return connectors.Int(int64(x))
	case int64:
		return connectors.Int(x)
	case float64:
		return connectors.Float(x)
	case []byte:
		return connectors.Bytes(x)
	case time.Time:
		return connectors.Instant(x)
	default:
		return connectors.Text(fmt.Sprint(x))
	}
}

func (s SQL) quoted(name string) string {
	quote := "`"
	if s.Postgres {
		quote = `"`
	}
	return quote + strings.ReplaceAll(name, quote, quote+quote) + quote
}

// placeholder stands for the argument at an index from zero.
func (s SQL) placeholder(index int) string {
	if s.Postgres {
		return fmt.Sprintf("$%d", index+1)
	}
	return "?"
}

func (s SQL) nameList(names []string) string { return sqltarget.List(names, ", ", s.quoted) }

// equalities pairs names with the arguments from first on.
func (s SQL) equalities(names []string, first int, separator string) string {
	parts := make([]string, len(names))
	for i, name := range names {
		parts[i] = s.quoted(name) + " = " + s.placeholder(first+i)
	}
	return strings.Join(parts, separator)
}
