package mysql

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// rowStatement is SQL in which a list of rows goes between each two pieces.
type rowStatement []string

var listBuffers = sync.Pool{New: func() any { return new([]byte) }}

// render spells the statement for the first row, and as many more as fit in limit bytes.
func (s rowStatement) render(rows []sqltarget.Row, limit int) (text string, count int) {
	for _, piece := range s {
		limit -= len(piece)
	}
	buffer := listBuffers.Get().(*[]byte)
	defer listBuffers.Put(buffer)
	list := (*buffer)[:0]
	for ; count < len(rows); count++ {
		longer := appendTuple(append(list, ','), rows[count].Values)
		if count > 0 && len(longer)*(len(s)-1) > limit {
			break
		}
		list = longer
	}
	*buffer = list
	return strings.Join(s, string(list[1:])), count
}

func appendTuple(dst []byte, values []connectors.Value) []byte {
	dst = append(dst, '(')
	for i, v := range values {
		if i > 0 {
			dst = append(dst, ',')
		}
		dst = appendStored(dst, v)
	}
	return append(dst, ')')
}

func appendStored(dst []byte, v connectors.Value) []byte {
	if isDocument(v) {
		return appendTuple(append(dst, "JSON_REPLACE"...), v.Array())
	}
	return appendLiteral(dst, v)
}

// isDocument reports whether a stored value is a storage.Document.
func isDocument(v connectors.Value) bool { return v.Kind() == connectors.KindArray }

func (l *targetLayout) insertStatement(group *sqltarget.Group) rowStatement {
	return rowStatement{fmt.Sprintf("INSERT INTO %s (%s) VALUES ", quoteName(l.Name), sqltarget.List(group.Insert, ", ", l.quoted)), ""}
}

// upsertStatement guards the update. ON DUPLICATE KEY takes whichever row a unique
// index finds, so unless that has exactly the same key, a subquery fails the statement.
func (l *targetLayout) upsertStatement(group *sqltarget.Group) rowStatement {
	table, insert := quoteName(l.Name), l.insertStatement(group)
	if len(l.Key) == 0 {
		return insert
	}
	alias, incoming := l.incomingRow()
	same := sqltarget.List(l.Key, " AND ", func(i int) string {
		return l.exactly(i, table+"."+l.quoted(i)) + " <=> " + l.exactly(i, incoming(i))
	})
	first := table + "." + l.quoted(l.Key[0])
	guard := fmt.Sprintf("%s = IF(%s, %[1]s, (SELECT %[1]s UNION ALL SELECT %[1]s))", first, same)
	updates := sqltarget.List(group.Update, "", func(i int) string { return ", " + l.quoted(i) + " = " + incoming(i) })
	return rowStatement{insert[0], alias + " ON DUPLICATE KEY UPDATE " + guard + updates}
}

// incomingRow gives the clause that names the row being inserted, and the way to refer to its columns.
func (l *targetLayout) incomingRow() (clause string, column func(position int) string) {
	if l.table.mariaDB {
		return "", func(i int) string { return "VALUES(" + l.quoted(i) + ")" }
	}
	alias := "incoming"
	if sameColumnName(l.Name, alias) {
		alias += "_row"
	}
	return " AS " + alias, func(i int) string { return alias + "." + l.quoted(i) }
}

// exactly makes a reference to a key column compare byte for byte.
func (l *targetLayout) exactly(position int, reference string) string {
	if !l.isLoose(position) {
		return reference
	}
	return "CAST(CONVERT(" + reference + " USING utf8mb4) AS BINARY)"
}

func (l *targetLayout) isLoose(position int) bool {
	index, _ := l.KeyIndex(l.Spec.Table.Key)
	return index.Loose[l.Columns[position].Name] != ""
}

// exactKey lists some of the key's columns, so that they compare byte for byte.
func (l *targetLayout) exactKey(positions []int) string {
	return sqltarget.List(positions, ", ", func(i int) string { return l.exactly(i, l.quoted(i)) })
}

// byKeyIndex names the table, and keeps the server from scanning it: a scan would wait for the locks of other keys.
func (l *targetLayout) byKeyIndex(alias string) string {
	index, _ := l.KeyIndex(l.Spec.Table.Key)
	return fmt.Sprintf("%s%s FORCE INDEX (%s)", quoteName(l.Name), alias, quoteName(index.Name))
}

// deleteStatement takes at most [statementKeys] keys. Each server has another way to be kept from scanning the table.
func (l *targetLayout) deleteStatement(keys []sqltarget.Row) rowStatement {
	table := quoteName(l.Name)
	switch {
	case l.Serial: // calls do not overlap
		return l.keyStatement("DELETE FROM "+table+" WHERE", keys, "")
	case l.table.mariaDB: // the limit keeps safe updates from failing where no index will do
		return l.keyStatement("SET STATEMENT sql_safe_updates = 1 FOR DELETE FROM "+table+" WHERE", keys, fmt.Sprint(" LIMIT ", statementKeys))
	default:
		return l.keyStatement("DELETE /*+ INDEX(t `PRIMARY`) */ FROM "+table+" AS t WHERE", keys, "")
	}
}

// keyStatement puts the condition that finds rows by their keys between start and end.
// The keys have nulls in the same parts, and the statement takes their [targetLayout.keyValues].
func (l *targetLayout) keyStatement(start string, keys []sqltarget.Row, end string) rowStatement {
	nulls, others := l.NullParts(keys), l.valueParts(keys)
	start += " " + sqltarget.List(nulls, "", func(i int) string { return l.quoted(i) + " IS NULL AND " })
	if len(others) == 0 {
		return rowStatement{start + "TRUE" + end}
	}
	start += "(" + sqltarget.List(others, ", ", l.quoted) + ") IN ("
	if !slices.ContainsFunc(others, l.isLoose) {
		return rowStatement{start, ")" + end}
	}
	// The first list uses the index. The second spares a row whose key is spelled otherwise.
	return rowStatement{start, ") AND (" + l.exactKey(others) + ") IN (", ")" + end}
}

// withKeys is a whole [targetLayout.keyStatement].
func (l *targetLayout) withKeys(start string, rows []sqltarget.Row, end string) string {
	text, _ := l.keyStatement(start, rows, end).render(l.keyValues(rows), math.MaxInt)
	return text
}

// valueParts gives the positions of the key's columns that are not null in the rows.
func (l *targetLayout) valueParts(rows []sqltarget.Row) []int {
	nulls := l.NullParts(rows)
	return slices.DeleteFunc(slices.Clone(l.Key), func(position int) bool { return slices.Contains(nulls, position) })
}

// keyValues gives the parts of each row's key that are not null.
func (l *targetLayout) keyValues(rows []sqltarget.Row) []sqltarget.Row {
	keys := make([]sqltarget.Row, len(rows))
	for i, row := range rows {
		key := connectors.Key(row.Values[:len(l.Key)])
		if key.HasNull() {
			key = slices.DeleteFunc(slices.Clone(key), connectors.Value.IsNull)
		}
		keys[i].Values = key
	}
	return keys
}
