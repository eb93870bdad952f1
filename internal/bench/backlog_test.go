package bench

import (
	"database/sql"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"
)

const (
	changesPerTransaction = 30
	// amendment is what an update does. No two updates of a row give the same row.
	amendment = "customer_id = customer_id + 1, order_status = 'returned'"
)

// transaction has the rows that it inserts, the rows after its updates, and the rows that it deletes.
type transaction struct{ inserted, updated, deleted []bson.D }

// backlog makes rounds of changes to a table of orders, whose size stays the same.
type backlog struct {
	*lab
	db     *sql.DB
	table  string
	random *rand.Rand
	orders []bson.D
	lastID int64
	// changes is the size of a round, and round has the last one.
	changes int
	round   []transaction
}

// newBacklog takes a table that holds the shop's orders.
func (l *lab) newBacklog(db *sql.DB, table string) *backlog {
	b := &backlog{lab: l, db: db, table: table, random: rand.New(rand.NewPCG(1, 0)), lastID: int64(l.shop().orders)}
	b.orders = slices.Collect(l.rows(l.mysql().DB, "SELECT * FROM "+l.shop().table(ordersTable)))
	b.changes = scaled(120_000) / changesPerTransaction * changesPerTransaction
	return b
}

// commitMixed makes equal inserts, updates and deletes, each on a key of its own.
func (b *backlog) commitMixed() {
	places := b.random.Perm(len(b.orders))
	b.commit(func() (t transaction) {
		for range changesPerTransaction / 3 {
			gone := b.orders[places[0]]
			added := slices.Clone(gone)
			b.lastID++
			added[0].Value = b.lastID
			b.orders[places[0]] = added
			t.inserted, t.updated, t.deleted = append(t.inserted, added), append(t.updated, b.amend(places[1])), append(t.deleted, gone)
			places = places[2:]
		}
		return t
	})
}

// commitHot makes updates, nine in ten of them to one key in a hundred.
func (b *backlog) commitHot() {
	b.commit(func() (t transaction) {
		var places []int
		for len(places) < changesPerTransaction {
			place := b.random.IntN(len(b.orders))
			if len(places)%10 > 0 {
				place -= place % 100
			}
			if !slices.Contains(places, place) {
				places, t.updated = append(places, place), append(t.updated, b.amend(place))
			}
		}
		return t
	})
}

func (b *backlog) amend(place int) bson.D {
	row := slices.Clone(b.orders[place])
	row[1].Value, row[2].Value = row[1].Value.(int64)+1, "returned"
	b.orders[place] = row
	return row
}

func (b *backlog) commit(next func() transaction) {
	b.round = b.round[:0]
	for range b.changes / changesPerTransaction {
		t := next()
		b.round = append(b.round, t)
		b.exec(b.db, t.statements(b.table))
	}
}

func (t transaction) statements(table string) string {
	id := func(row bson.D) string { return strconv.FormatInt(idOf(row), 10) }
	text := fmt.Sprintf("BEGIN; UPDATE %s SET %s WHERE order_id IN (%s);", table, amendment, list(t.updated, id))
	if len(t.inserted) > 0 {
		text += fmt.Sprintf("INSERT INTO %s VALUES %s; DELETE FROM %[1]s WHERE order_id IN (%[3]s);", table, list(t.inserted, tuple), list(t.deleted, id))
	}
	return text + "COMMIT"
}

func list(rows []bson.D, item func(bson.D) string) string {
	items := make([]string, len(rows))
	for i, row := range rows {
		items[i] = item(row)
	}
	return strings.Join(items, ",")
}
