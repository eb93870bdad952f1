package bench

import (
	"database/sql"
	"fmt"
	"iter"
	"maps"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/repl/demo"
)

const (
	ordersTable    = "ecom_orders"
	itemsTable     = "ecom_order_items"
	customersTable = "ecom_customers"
)

// shop is a database on the MySQL server with some of the demo shop's tables.
// Its orders are numbered from 1.
type shop struct {
	endpoint
	database string
	orders   int
}

func (s shop) table(name string) string { return s.database + "." + name }

func (l *lab) createShop() shop {
	server, orders := l.mysql(), scaled(100_000)
	l.must(demo.Create(l.Context(), server.DB, demo.MySQL, orders))
	return shop{endpoint{"mysql", server.Options}, server.Name, orders}
}

// emptyShop makes a database with no tables.
func (l *lab) emptyShop(database string) shop {
	server := l.mysql()
	l.exec(server.DB, fmt.Sprintf("DROP DATABASE IF EXISTS %s; CREATE DATABASE %[1]s", database))
	options := maps.Clone(server.Options)
	options["database"] = database
	return shop{endpoint: endpoint{"mysql", options}, database: database}
}

// multiplyShop fills a database with copies of the shop's tables. Each copy has
// ids of its own, so that its rows join as the first's do.
func (l *lab) multiplyShop(database string, copies int, tables ...string) shop {
	db, small, large := l.mysql().DB, l.shop(), l.emptyShop(database)
	large.orders = copies * small.orders
	for _, table := range tables {
		var shifted string
		l.must(db.QueryRow(`SELECT GROUP_CONCAT(column_name, IF(data_type = 'bigint', ' + @shift', '') ORDER BY ordinal_position)
			FROM information_schema.columns WHERE table_schema = ? AND table_name = ?`, small.database, table).Scan(&shifted))
		l.exec(db, fmt.Sprintf("CREATE TABLE %s LIKE %s", large.table(table), small.table(table)))
		for n := range copies {
			l.exec(db, fmt.Sprintf("SET sql_log_bin = 0, @shift = %d; INSERT INTO %s SELECT %s FROM %s; SET sql_log_bin = 1",
				n*small.orders, large.table(table), shifted, small.table(table)))
		}
	}
	return large
}

// rows gives a query's rows with the types that tap should give them in MongoDB.
func (l *lab) rows(db *sql.DB, query string) iter.Seq[bson.D] {
	return func(yield func(bson.D) bool) {
		result, err := db.Query(query)
		l.must(err)
		defer result.Close()
		columns, err := result.ColumnTypes()
		l.must(err)
		texts, pointers := make([]sql.NullString, len(columns)), make([]any, len(columns))
		for i := range texts {
			pointers[i] = &texts[i]
		}
		for result.Next() {
			l.must(result.Scan(pointers...))
			row := make(bson.D, len(columns))
			for i, column := range columns {
				row[i].Key = column.Name()
				if texts[i].Valid {
					row[i].Value = l.typed(column.DatabaseTypeName(), texts[i].String)
				}
			}
			if !yield(row) {
				return
			}
		}
		l.must(result.Err())
	}
}

func (l *lab) typed(sqlType, text string) (value any) {
	var err error
	switch sqlType {
	case "BIGINT", "INT8":
		value = l.number(text)
	case "INT":
		value = int32(l.number(text))
	case "DECIMAL":
		value, err = bson.ParseDecimal128(text)
	case "DATETIME":
		value, err = time.Parse(time.DateTime, text)
	case "TIMESTAMP": // from PostgreSQL
		value, err = time.Parse(time.RFC3339, text)
	default:
		value = text
	}
	l.must(err)
	return value
}

// idOf is the first column, by which each of the shop's tables is numbered.
func idOf(row bson.D) int64 { return row[0].Value.(int64) }

// tuple is a row in SQL. The shop's text needs no escapes.
func tuple(row bson.D) string {
	literals := make([]string, len(row))
	for i, field := range row {
		switch v := field.Value.(type) {
		case nil:
			literals[i] = "NULL"
		case time.Time:
			literals[i] = "'" + v.Format(time.DateTime) + "'"
		default:
			literals[i] = fmt.Sprintf("'%v'", v)
		}
	}
	return "(" + strings.Join(literals, ",") + ")"
}
