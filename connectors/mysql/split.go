package mysql

import (
	"context"
	"fmt"
	"math/big"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
)

// sparsestKeys is how many integers to a row a key may span and still be taken
// for evenly spread. Past that, one stray key could leave a single range with every row.
const sparsestKeys = 4

var _ connectors.Splitter = (*conn)(nil)

func (c *conn) Split(ctx context.Context, table connectors.Table, ranges int) (cuts []connectors.Cursor, err error) {
	if len(table.Key) == 0 || table.KeyDeclared || ranges < 2 {
		return nil, nil
	}
	err = c.reading(ctx, c.scans, table, func(s *session, found definition) error {
		if found.ordersTwoWays() {
			return nil
		}
		rows, err := s.count(table.Name, false)
		if err != nil || rows < 2 {
			return err
		}
		found.Columns = slices.DeleteFunc(found.Columns, func(c connectors.Column) bool { return !slices.Contains(found.Key, c.Name) })
		pages, parts := newPager(found), min(int64(ranges), rows)
		if cuts, err = splitByArithmetic(s, pages, rows, parts); cuts != nil || err != nil {
			return err
		}
		keyList := c.newBatcher(ctx, found.Table, 1, nil).selectList(found.Table)
		cuts, err = splitByOffsets(s, pages, keyList, rows, parts)
		return err
	})
	return cuts, err
}

// splitByArithmetic gives nil unless the key is one integer with few gaps.
func splitByArithmetic(s *session, pages pager, rows, parts int64) (cuts []connectors.Cursor, err error) {
	key := pages.parts[0]
	if len(pages.parts) > 1 || key.descending || !strings.HasSuffix(key.native.Name, "int") || key.column.Kind != connectors.KindInt {
		return nil, nil
	}
	ends, err := s.rows(fmt.Sprintf("SELECT IFNULL(MIN(%s), 0), IFNULL(MAX(%[1]s), 0) FROM %s", key.quoted, pages.table))
	if err != nil {
		return nil, err
	}
	var first, span big.Int
	first.SetString(ends[0][0], 10)
	span.SetString(ends[0][1], 10)
	if span.Sub(&span, &first); !span.IsInt64() || span.Int64()/sparsestKeys > rows || span.Int64() < parts-1 {
		return nil, nil
	}
	step := (span.Int64() + 1) / parts
	for i := int64(1); i < parts; i++ {
		last := new(big.Int).Add(&first, big.NewInt(i*step-1))
		cuts = append(cuts, pages.cursorOf([][]byte{last.Append(nil, 10)}))
	}
	return cuts, nil
}

// splitByOffsets has the server walk the key's index once, and send only the keys at the cuts.
func splitByOffsets(s *session, pages pager, keyList string, rows, parts int64) (cuts []connectors.Cursor, err error) {
	var last connectors.Cursor
	for range parts - 1 {
		query, err := pages.query(keyList, last, 1)
		if err != nil {
			return nil, err
		}
		last = nil
		err = s.stream(fmt.Sprintf("%s OFFSET %d", query, rows/parts-1), func(cells []wire.FieldValue) error {
			last = pages.cursorAt(cells)
			return nil
		})
		if err != nil || last == nil { // the estimate was too high
			return cuts, err
		}
		cuts = append(cuts, last)
	}
	return cuts, nil
}

// endingAt limits a pager to the keys up to a cursor's. One from before a change
// of order sets no limit, just as a scan then returns to the table's start.
func (p pager) endingAt(until connectors.Cursor) (pager, error) {
	last, err := p.lastKey(until)
	if last == nil {
		return p, err
	}
	var alternatives, equal []string
	for i, part := range p.parts {
		part.descending = !part.descending
		if before := part.beyond(last[i]); before != "" {
			alternatives = append(alternatives, strings.Join(append(equal, before), " AND "))
		}
		equal = append(equal, part.equal(last[i]))
	}
	p.filter = strings.Join(append(alternatives, strings.Join(equal, " AND ")), " OR ")
	return p, nil
}
