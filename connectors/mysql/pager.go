package mysql

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
)

const cursorVersion = 1

// cursor holds a chunk's last key as the server stores it. A converted value
// would not do: a zero date is null, and two characters may share one in Unicode.
// A NULL is nil.
type cursor struct {
	Version int      `json:"v"`
	Order   string   `json:"order"`
	Key     [][]byte `json:"key"`
	// Final says that a scan by a replication key ends with the value in Key[0].
	Final bool `json:"final,omitempty"`
}

// pager writes the queries that read a table in the order of its key's index.
type pager struct {
	table string
	parts []keyPart
	// extra is what a cursor needs selected after the table's columns.
	extra string
	// order describes all that the order of rows depends on.
	order string
	// filter, unless empty, is a condition that every row meets.
	filter string
}

type keyPart struct {
	column     connectors.Column
	native     column.Type
	quoted     string
	descending bool
	// cell is where a row has the part's stored form.
	cell int
}

func newPager(table definition) pager {
	p, cells := pager{table: quoteName(table.Name)}, len(table.Columns)
	for _, name := range table.Key {
		index := connectors.ColumnIndex(table.Columns, name)
		described := table.Columns[index]
		part := keyPart{described, column.Parse(described.Native), quoteName(name), table.descending[name], index}
		if stored := part.storedForm(); stored != "" {
			p.extra, part.cell, cells = p.extra+", "+stored, cells, cells+1
		}
		p.parts = append(p.parts, part)
		p.order += fmt.Sprintf("%s %s %t;", described.Native, table.collations[name], part.descending)
	}
	return p
}

func (p pager) cursorAt(cells []wire.FieldValue) connectors.Cursor {
	var key [][]byte
	for _, part := range p.parts {
		var stored []byte
		if cell := &cells[part.cell]; cell.Type != wire.FieldValueTypeNull {
			stored = []byte(cellText(cell))
		}
		key = append(key, stored)
	}
	return p.cursorOf(key)
}

func (p pager) cursorOf(key [][]byte) connectors.Cursor {
	encoded, _ := json.Marshal(cursor{Version: cursorVersion, Order: p.order, Key: key}) // plain data always encodes
	return encoded
}

// query spells "after this key" as alternatives, because the server does not use
// an index for (a, b) > (x, y).
func (p pager) query(selectList string, after connectors.Cursor, limit int) (string, error) {
	last, err := p.lastKey(after)
	var alternatives, order []string
	equal := ""
	for i, part := range p.parts {
		if last != nil {
			if beyond := part.beyond(last[i]); beyond != "" {
				alternatives = append(alternatives, equal+beyond)
			}
			equal += part.equal(last[i]) + " AND "
		}
		// A leading ENUM at its last label is constant, and to order by it would cost a sort.
		if last == nil || alternatives != nil {
			order = append(order, p.table+"."+part.quoted+part.direction())
		}
	}
	query := "SELECT " + selectList + p.extra + " FROM " + p.table
	if order == nil {
		return query + " LIMIT 0", err
	}
	query += " WHERE (" + cmp.Or(p.filter, "TRUE") + ") AND (" + cmp.Or(strings.Join(alternatives, " OR "), "TRUE") + ")"
	return fmt.Sprintf("%s ORDER BY %s LIMIT %d", query, strings.Join(order, ", "), limit), err
}

// lastKey reads a cursor. It gives nil for the start of the table, to which a
// scan also returns if DDL has changed the order.
func (p pager) lastKey(after connectors.Cursor) ([][]byte, error) {
	if after == nil {
		return nil, nil
	}
	var at cursor
	if json.Unmarshal(after, &at) != nil || at.Version != cursorVersion || at.Order == p.order && len(at.Key) != len(p.parts) {
		return nil, connectors.WithRemedy(errors.New("the saved place in a table is damaged, or from a newer version"), resetRemedy)
	}
	if at.Order != p.order {
		return nil, nil
	}
	return at.Key, nil
}

func (k keyPart) direction() string {
	if k.descending {
		return " DESC"
	}
	return ""
}

// storedForm is the expression for a cursor, unless the column as read will do.
func (k keyPart) storedForm() string {
	switch {
	case k.native.HasLabels() || k.native.Name == "bit":
		return "CAST(" + k.quoted + " AS UNSIGNED)"
	case k.column.Charset != "" && !column.IsUTF8(k.column.Charset):
		return "CAST(" + k.quoted + " AS BINARY)"
	default:
		return ""
	}
}

// operand works around a SET's being compared as a signed or inexact number.
func (k keyPart) operand() string {
	if k.native.Name == "set" && len(k.native.Labels) > 52 {
		return k.storedForm()
	}
	return k.quoted
}

// equal avoids IS NULL, which would also match a zero date.
func (k keyPart) equal(last []byte) string {
	if last == nil {
		return k.quoted + " <=> NULL"
	}
	return k.operand() + " = " + k.literal(string(last))
}

// beyond is the condition for a later value, or empty if there can be none.
func (k keyPart) beyond(last []byte) string {
	if last == nil {
		return k.quoted + " IS NOT NULL"
	}
	stored := string(last)
	if k.native.Name == "enum" {
		return k.laterLabels(stored)
	}
	if k.descending {
		return k.operand() + " < " + k.literal(stored)
	}
	return k.operand() + " > " + k.literal(stored)
}

// laterLabels lists an ENUM's indexes, because its index serves only equality.
func (k keyPart) laterLabels(stored string) string {
	last, _ := strconv.Atoi(stored)
	var later []string
	for index := range len(k.native.Labels) + 1 {
		if index != last && index < last == k.descending {
			later = append(later, strconv.Itoa(index))
		}
	}
	if later == nil {
		return ""
	}
	return k.quoted + " IN (" + strings.Join(later, ", ") + ")"
}

func (k keyPart) literal(stored string) string {
	switch {
	case k.native.HasLabels() || k.column.Kind.IsNumber():
		if strings.Trim(stored, "0123456789+-.e") == "" {
			return stored
		}
	case k.column.Charset != "":
		return string(appendHex([]byte("_"+k.column.Charset+" "), stored))
	case k.column.Kind == connectors.KindBytes:
		return string(appendHex(nil, stored))
	case k.column.Kind == connectors.KindTime:
		return "TIME" + quoteText(stored)
	}
	return quoteText(stored)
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
