package mysql

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

const (
	// A statement ends once it has this many bytes, or deletes this many keys.
	// Past that the server would give up on the index and scan the table.
	statementBytes = 1 << 20
	statementKeys  = 2000
	// insertBytes keeps a statement's parse tree in the CPU's cache.
	insertBytes = 128 << 10
	// caseRows is the most branches of a CASE, which the server tries in turn for each row.
	caseRows = 200
)

// Insert uses plain, short INSERTs, which cost the server a sixth less than upserts.
func (t *writeTx) Insert(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	return t.send(table, t.layouts[table].insertStatement(group), rows, insertBytes)
}

func (t *writeTx) Upsert(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	return t.send(table, t.layouts[table].upsertStatement(group), rows, statementBytes)
}

func (t *writeTx) Delete(table int, keys []sqltarget.Row) error {
	return t.sendKeys(table, t.layouts[table].deleteStatement(keys), keys)
}

func (t *writeTx) Mark(table int, keys []sqltarget.Row, now connectors.Value) error {
	l := t.layouts[table]
	start := fmt.Sprintf("UPDATE %s SET %s = %s WHERE %[2]s IS NULL AND", l.byKeyIndex(""), l.quoted(l.DeletedAt), appendLiteral(nil, now))
	return t.sendKeys(table, l.keyStatement(start, keys, ""), keys)
}

func (t *writeTx) sendKeys(table int, statement rowStatement, keys []sqltarget.Row) error {
	for chunk := range slices.Chunk(t.layouts[table].keyValues(keys), statementKeys) {
		if err := t.send(table, statement, chunk, statementBytes); err != nil {
			return err
		}
	}
	return nil
}

// send applies a statement to the rows, as many at a time as size and a packet allow.
func (t *writeTx) send(table int, statement rowStatement, rows []sqltarget.Row, size int) error {
	l := t.layouts[table]
	for len(rows) > 0 {
		text, count := statement.render(rows, min(size, l.room()))
		if err := t.exec(l, text); err != nil {
			return err
		}
		rows = rows[count:]
	}
	return nil
}

// room is the length of the longest statement.
func (l *targetLayout) room() int {
	const overhead = 64
	return l.table.maxPacket - overhead
}

// exec runs a statement that is too long only if it is for one row.
func (t *writeTx) exec(l *targetLayout, text string) error {
	t.last = l.Name
	if len(text) > l.room() {
		return tooLongError{connectors.WithRemedy(fmt.Errorf("the row takes %d bytes as SQL, and max_allowed_packet is %d", len(text), l.table.maxPacket),
			"raise max_allowed_packet on the server, or leave out the large field with exclude")}
	}
	return t.session.exec(text)
}

// Update sends a row with a document by itself, since a CASE would make text of that, and round its decimals.
func (t *writeTx) Update(table int, group *sqltarget.Group, rows []sqltarget.Row) error {
	if len(group.Update) == 0 {
		return nil
	}
	hasDocument := func(row sqltarget.Row) bool { return slices.ContainsFunc(row.Values, isDocument) }
	for len(rows) > 0 {
		count := min(len(rows), caseRows)
		if i := slices.IndexFunc(rows[:count], hasDocument); i >= 0 {
			count = max(i, 1)
		}
		l := t.layouts[table]
		text := l.updateStatement(group, rows[:count])
		for count > 1 && len(text) > min(statementBytes, l.room()) {
			count /= 2
			text = l.updateStatement(group, rows[:count])
		}
		if err := t.exec(l, text); err != nil {
			return err
		}
		rows = rows[count:]
	}
	return nil
}

func (l *targetLayout) updateStatement(group *sqltarget.Group, rows []sqltarget.Row) string {
	set := sqltarget.List(group.Update, ", ", func(column int) string {
		field := slices.Index(group.Insert, column)
		return l.quoted(column) + " = " + l.byKey(rows, func(i int) connectors.Value { return rows[i].Values[field] })
	})
	return l.withKeys("UPDATE "+l.byKeyIndex("")+" SET "+set+" WHERE", rows, "")
}

func (t *writeTx) Read(table int, keys []sqltarget.Row, columns []int, condition string) ([]sqltarget.Row, error) {
	l := t.layouts[table]
	t.last = l.Name
	list := sqltarget.List(columns, "", func(i int) string { return ", " + l.table.codecs[i].SelectKey(l.quoted(i)) })
	query := func(chunk []sqltarget.Row) string {
		ordinal := l.byKey(chunk, func(i int) connectors.Value { return connectors.Int(int64(i)) })
		start := fmt.Sprintf("SELECT %s%s FROM %s WHERE", ordinal, list, l.byKeyIndex(" AS "+quoteName(sqltarget.StoredAlias)))
		return l.withKeys(start, chunk, " AND ("+cmp.Or(condition, "TRUE")+") LOCK IN SHARE MODE")
	}
	return t.find(keys, query, func(i int, text string) connectors.Value { return l.table.codecs[columns[i]].ParseKey(text) })
}

func (t *writeTx) LacksParent(key sqltarget.ForeignKey) string {
	return key.LacksParent(quoteName, " LOCK IN SHARE MODE")
}

// Stranded looks each value up by itself. For a list, the server would scan a table that the transaction has emptied.
func (t *writeTx) Stranded(key sqltarget.ForeignKey, values []sqltarget.Row) ([]sqltarget.Row, error) {
	search := func(table sqltarget.TableName, columns []string, row sqltarget.Row) string {
		return fmt.Sprintf("(SELECT 1 FROM %s WHERE (%s) = %s LIMIT 1 LOCK IN SHARE MODE)", table.SQL, sqltarget.List(columns, ", ", quoteName), appendTuple(nil, row.Values))
	}
	found, err := t.find(values, func(chunk []sqltarget.Row) string {
		queries := make([]string, len(chunk))
		for i, row := range chunk {
			queries[i] = fmt.Sprintf("SELECT %d FROM DUAL WHERE %s IS NOT NULL AND %s IS NULL", i, search(key.Child, key.Columns, row), search(key.Parent, key.ParentColumns, row))
		}
		return strings.Join(queries, " UNION ALL ")
	}, nil)
	return sqltarget.Among(values, found), err
}

// Act leaves what follows from it to the server.
func (t *writeTx) Act(key sqltarget.ForeignKey, action connectors.ReferentialAction, old, next []connectors.Value) error {
	if action == connectors.SetNull {
		next = make([]connectors.Value, len(old))
	}
	start := "DELETE FROM " + key.Child.SQL
	if next != nil {
		assignments := make([]string, len(next))
		for i, v := range next {
			assignments[i] = quoteName(key.Columns[i]) + " = " + string(appendLiteral(nil, v))
		}
		start = "UPDATE " + key.Child.SQL + " SET " + strings.Join(assignments, ", ")
	}
	return t.Checked(func() error {
		return t.session.exec(fmt.Sprintf("%s WHERE (%s) = %s", start, sqltarget.List(key.Columns, ", ", quoteName), appendTuple(nil, old)))
	})
}

// find runs a query for each chunk of rows. Its first column is the place of one in the chunk, and parse reads the others.
func (t *writeTx) find(rows []sqltarget.Row, query func([]sqltarget.Row) string, parse func(int, string) connectors.Value) (found []sqltarget.Row, err error) {
	for chunk := range slices.Chunk(rows, caseRows) {
		err := t.session.stream(query(chunk), func(cells []wire.FieldValue) error {
			ordinal, err := strconv.Atoi(cellText(&cells[0]))
			row := sqltarget.Row{Index: chunk[ordinal].Index, Values: make([]connectors.Value, len(cells)-1)}
			for i := range row.Values {
				if cell := &cells[i+1]; cell.Type != wire.FieldValueTypeNull {
					row.Values[i] = parse(i, cellText(cell))
				}
			}
			found = append(found, row)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(found, func(a, b sqltarget.Row) int { return a.Index - b.Index })
	return found, nil
}

// byKey is an expression that gives, for a stored row with the key of one of the rows, the result for that one.
func (l *targetLayout) byKey(rows []sqltarget.Row, result func(i int) connectors.Value) string {
	if len(rows) == 1 {
		return string(appendStored(nil, result(0)))
	}
	text, key := []byte("CASE"), l.exactKey(l.valueParts(rows))
	for i, row := range l.keyValues(rows) {
		text = appendTuple(fmt.Appendf(text, " WHEN (%s) = ", key), row.Values)
		text = appendStored(append(text, " THEN "...), result(i))
	}
	return string(text) + " END"
}
