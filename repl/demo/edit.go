package demo

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
	"tap/internal/spell"
)

// Verb is the kind of an [Edit].
type Verb string

// The verbs.
const (
	Insert Verb = "insert"
	Update Verb = "update"
	Delete Verb = "delete"
)

// Edit is a change to the shop that a person asks for. It can reach only the
// shop's own tables and columns, and its values are never part of the SQL.
type Edit struct {
	Verb  Verb
	Table string
	// Key chooses the rows to update or delete: the values of the key, or of its
	// first column, joined by commas.
	Key string
	// Values are each written COLUMN=VALUE. An insert makes up the other columns.
	Values []string
}

// Apply commits the edit, and says what it did. Nothing else may change the shop meanwhile.
func (e Edit) Apply(ctx context.Context, db *sql.DB) (done string, err error) {
	i := slices.Index(Tables(), e.Table)
	if i < 0 {
		unknown := fmt.Errorf("the shop has no table %q%s", e.Table, spell.Hint(e.Table, Tables()))
		return "", connectors.WithRemedy(unknown, "show tables %s lists them", Shop)
	}
	t := tables()[i]
	values, err := t.parseValues(e.Values)
	if err != nil {
		return "", err
	}
	if e.Verb == Insert {
		return t.insertOne(ctx, db, values)
	}
	key, err := t.parseKey(e.Key)
	if err != nil {
		return "", err
	}
	where := " WHERE " + key.join("%s = ?", " AND ")
	var rows int64
	if err := db.QueryRowContext(ctx, "SELECT COUNT(*) FROM "+t.name+where, key.args...).Scan(&rows); err != nil {
		return "", err
	} else if rows == 0 {
		return "", connectors.WithRemedy(fmt.Errorf("%s has no row with %s", t.name, key), "peek %s.%s shows some that it has", Shop, t.name)
	}
	change := sqlWith("DELETE FROM "+t.name+where, key.args...)
	if e.Verb == Update {
		change = sqlWith("UPDATE "+t.name+" SET "+values.join("%s = ?", ", ")+where, slices.Concat(values.args, key.args)...)
	}
	return fmt.Sprintf("%sd %s of %s", e.Verb, canvas.Count(rows, "row"), t.name), commit(ctx, db, []statement{change})
}

// insertOne numbers the row after the last, unless values has its whole key.
func (t table) insertOne(ctx context.Context, db *sql.DB, values assignments) (done string, err error) {
	var key assignments
	for _, name := range t.keyColumns() {
		value, given := values.lookup(name)
		if !given {
			next := "SELECT COALESCE(MAX(" + name + "), 0) + 1 FROM " + t.name
			if key.names != nil {
				next += " WHERE " + key.join("%s = ?", " AND ")
			}
			var number int64
			if err := db.QueryRowContext(ctx, next, key.args...).Scan(&number); err != nil {
				return "", err
			}
			value = number
		}
		key.add(name, value)
	}
	made := t.sample(key.args[0].(int64))
	for i, column := range t.columnNames() {
		for _, chosen := range []assignments{values, key} {
			if value, given := chosen.lookup(column); given {
				made[i] = value
			}
		}
	}
	return fmt.Sprintf("inserted %s into %s", key, t.name), commit(ctx, db, []statement{t.insert(made)})
}

// sample is a plausible row, which refers only to rows that every new shop has.
func (t table) sample(id int64) row {
	g := &generator{Rand: newRand(uint64(id)), customers: 5, products: 5, sellers: 3}
	order, items, payments := g.order(id, "approved")
	return map[string]row{
		orderTable().name: order, itemTable().name: items[0], paymentTable().name: payments[0],
		customerTable().name: g.customer(id), productTable().name: g.product(id), sellerTable().name: g.seller(id),
	}[t.name]
}

func (t table) keyColumns() []string { return strings.Split(t.key, ", ") }

func (t table) columnNames() (names []string) {
	for _, column := range t.columns {
		name, _, _ := strings.Cut(column, " ")
		names = append(names, name)
	}
	return names
}
