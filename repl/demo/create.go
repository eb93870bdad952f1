package demo

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
)

const (
	rowsPerInsert      = 100
	rowsPerTransaction = 5000
)

// Create makes the shop's six tables, which must not exist, and fills them.
// Orders are numbered from 1, and the other tables grow in proportion.
func Create(ctx context.Context, db *sql.DB, dialect Dialect, orders int) error {
	for _, t := range tables() {
		if _, err := db.ExecContext(ctx, t.create(dialect).sql); err != nil {
			return fmt.Errorf("create %s: %w", t.name, err)
		}
	}
	count := int64(orders)
	g := &generator{Rand: newRand(1), customers: 5 + count/3, products: 5 + count/20, sellers: 3 + count/100}
	out := &loader{db: db, pending: map[string][]row{}}
	for id := int64(1); id <= max(count, g.customers); id++ {
		if id <= g.customers {
			out.add(customerTable(), g.customer(id))
		}
		if id <= g.products {
			out.add(productTable(), g.product(id))
		}
		if id <= g.sellers {
			out.add(sellerTable(), g.seller(id))
		}
		if id <= count {
			order, items, payments := g.order(id, g.oneOf("delivered", "delivered", "delivered", "delivered", "shipped", "approved", "created", "canceled"))
			out.add(orderTable(), order)
			out.add(itemTable(), items...)
			out.add(paymentTable(), payments...)
		}
		if out.size >= rowsPerTransaction {
			if err := out.flush(ctx); err != nil {
				return err
			}
		}
	}
	return out.flush(ctx)
}

// loader gathers rows into multi-row inserts.
type loader struct {
	db      *sql.DB
	pending map[string][]row
	size    int
}

func (l *loader) add(t table, rows ...row) {
	l.pending[t.name] = append(l.pending[t.name], rows...)
	l.size += len(rows)
}

func (l *loader) flush(ctx context.Context) error {
	var inserts []statement
	for _, t := range tables() {
		for rows := range slices.Chunk(l.pending[t.name], rowsPerInsert) {
			inserts = append(inserts, t.insert(rows...))
		}
	}
	clear(l.pending)
	l.size = 0
	if err := commit(ctx, l.db, inserts); err != nil {
		return fmt.Errorf("fill the shop: %w", err)
	}
	return nil
}

func commit(ctx context.Context, db *sql.DB, statements []statement) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	for _, s := range statements {
		if _, err := tx.ExecContext(ctx, s.sql, s.args...); err != nil {
			return errors.Join(err, tx.Rollback())
		}
	}
	return tx.Commit()
}
