package sqlschema

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

// Reader gathers a table's schema from the definitions that its server prints.
type Reader struct {
	connectors.TableSchema
	dialect Dialect
	// home is the database or schema that the table is in.
	home string
}

// NewReader starts from a table's columns.
func NewReader(dialect Dialect, home string, table connectors.Table, zone *time.Location) *Reader {
	r := &Reader{TableSchema: connectors.TableSchema{Name: table.Name, Dialect: string(dialect), FoldsNames: dialect != Postgres, Zone: zone}, dialect: dialect, home: home}
	for _, column := range table.Columns {
		r.Columns = append(r.Columns, connectors.ColumnSchema{Column: column})
	}
	return r
}

// Finish names what has no name, and leaves out the comments that tap keeps for itself.
func (r *Reader) Finish() connectors.TableSchema {
	r.Comment = sqltarget.WithoutMark(r.Comment)
	for i := range r.Columns {
		if column := &r.Columns[i]; sqltarget.IsNote(column.Comment) {
			column.Comment = ""
		}
	}
	var given []string
	name := func(own *string, words ...string) {
		base := strings.Join(append([]string{r.Name}, words...), "_")
		for n := 0; *own == ""; n++ {
			if next := strings.TrimSuffix(fmt.Sprint(base, "_", n), "_0"); !slices.Contains(given, next) {
				*own, given = next, append(given, next)
			}
		}
	}
	for i := range r.Indexes {
		name(&r.Indexes[i].Name, append(columnsOf(r.Indexes[i]), "key")...)
	}
	for i := range r.Checks {
		name(&r.Checks[i].Name, "check")
	}
	for i := range r.ForeignKeys {
		name(&r.ForeignKeys[i].Name, append(slices.Clone(r.ForeignKeys[i].Columns), "fkey")...)
	}
	return r.TableSchema
}

// columnsOf lists the parts of an index that are columns.
func columnsOf(index connectors.Index) (names []string) {
	for _, part := range index.Parts {
		if part.Column != "" {
			names = append(names, part.Column)
		}
	}
	return names
}

// ReadTable reads a CREATE TABLE of MySQL, MariaDB or SQLite.
func (r *Reader) ReadTable(definition string) {
	c := r.dialect.read(definition)
	c.until("(")
	for _, item := range c.list() {
		isKey := r.dialect.IsMySQL() && item.at("KEY", "FULLTEXT", "SPATIAL", "VECTOR", "PERIOD")
		if isKey || item.at("CONSTRAINT", "PRIMARY", "UNIQUE", "CHECK", "FOREIGN") {
			r.readConstraints(item, "", nil)
		} else if column := r.Column(item.next().value); column != nil {
			r.readConstraints(item, "", column)
		}
	}
	for !c.done() {
		switch {
		case c.take("COMMENT", "="):
			r.Comment = c.next().value
		case c.take("PARTITION", "BY"):
			r.Others = append(r.Others, "the partitioning")
			return
		case c.take("WITH", "SYSTEM", "VERSIONING"):
			r.Others = append(r.Others, "the system versioning")
		default:
			c.next()
		}
	}
}

// ReadConstraint reads a table's constraint, from the word after its name.
func (r *Reader) ReadConstraint(name, definition string, needsObjects bool) {
	c, checks := r.dialect.read(definition), len(r.Checks)
	if c.at("EXCLUDE") {
		r.Others = append(r.Others, "the exclusion constraint "+name)
		return
	}
	r.readConstraints(c, name, nil)
	if len(r.Checks) > checks {
		r.Checks[checks].NeedsObjects = needsObjects
	}
}

// readConstraints reads those of the table, or the type and the constraints of a column.
func (r *Reader) readConstraints(c *cursor, name string, column *connectors.ColumnSchema) {
	for !c.done() {
		switch {
		case c.take("CONSTRAINT"):
			name = c.next().value
			continue
		case c.take("CHECK"):
			r.readCheck(c, name, column)
		case c.take("FOREIGN", "KEY"):
			columns := c.names()
			c.take("REFERENCES")
			r.readReference(c, name, columns)
		case column == nil && c.take("PERIOD", "FOR"):
			r.Others = append(r.Others, "the period "+c.next().value)
			return
		case c.at("PRIMARY", "UNIQUE") || column == nil && c.at("KEY", "FULLTEXT", "SPATIAL", "VECTOR"):
			r.readKey(c, name, column)
		case column == nil:
			c.next()
		case c.take("REFERENCES"):
			r.readReference(c, name, []string{column.Name})
		default:
			readAttribute(c, column)
		}
		name = ""
	}
}

func readAttribute(c *cursor, column *connectors.ColumnSchema) {
	switch {
	case c.take("DEFAULT"):
		if value := readValue(c); !strings.EqualFold(value, "NULL") {
			column.Default = value
		}
	case c.take("ON", "UPDATE"):
		column.OnUpdate = readValue(c)
	case c.take("COLLATE"):
		column.Collation = c.next().value
	case c.dialect.IsMySQL() && c.take("COMMENT"):
		column.Comment = c.next().value
	case c.dialect.IsMySQL() && c.take("AUTO_INCREMENT"):
		column.AutoIncrement = true
	case c.take("AS"):
		column.Generated, column.Expression = true, readValue(c)
	case c.at("("):
		c.group()
	default:
		c.next()
	}
}

// readValue consumes a literal, a call, or anything in brackets.
func readValue(c *cursor) string {
	whole := *c
	_ = c.take("-") || c.take("+")
	if !c.at("(") {
		first := c.next()
		if next := c.peek(0); first.kind == wordToken && (next.kind == textToken && next.start == first.end || first.value[0] == '_' && next.kind >= textToken) {
			c.next()
		}
	}
	c.group()
	return whole.cut(len(whole.tokens) - len(c.tokens)).text()
}

func (r *Reader) readCheck(c *cursor, name string, column *connectors.ColumnSchema) {
	condition := c.group()
	check := connectors.Check{Name: name, Condition: condition.text()}
	c.take("NO", "INHERIT")
	check.Unverified = c.take("NOT", "VALID") || c.take("NOT", "ENFORCED")
	if column != nil && column.Native == "json" && r.dialect == MariaDB && condition.at("json_valid") {
		return // it is what makes the type
	}
	if column != nil && name == "" {
		check.Name = r.Name + "_" + column.Name + "_check"
		if slices.ContainsFunc(r.Checks, func(other connectors.Check) bool { return other.Name == check.Name }) {
			check.Name = ""
		}
	}
	r.Checks = append(r.Checks, check)
}

func (r *Reader) readReference(c *cursor, name string, columns []string) {
	key := connectors.Reference{ForeignKey: connectors.ForeignKey{Name: name, Parent: c.next().value}}
	for _, name := range columns {
		if column := r.Column(name); column != nil {
			name = column.Name
		}
		key.Columns = append(key.Columns, name)
	}
	if c.take(".") {
		home, table := key.Parent, c.next().value
		key.Parent, key.Elsewhere = table, home != r.home
		if key.Elsewhere {
			key.Parent = home + "." + table
		}
	}
	key.ParentColumns = c.names()
	for {
		switch {
		case c.take("MATCH"):
			key.MatchFull = c.next().is("FULL") && r.dialect == Postgres // the others ignore it
		case c.take("ON", "DELETE"):
			key.OnDelete, key.Cleared = readAction(c), c.names()
		case c.take("ON", "UPDATE"):
			key.OnUpdate = readAction(c)
		default:
			key.Deferral = readDeferral(c)
			key.Unverified = c.take("NOT", "VALID") || c.take("NOT", "ENFORCED")
			r.ForeignKeys = append(r.ForeignKeys, key)
			return
		}
	}
}

func readAction(c *cursor) connectors.ReferentialAction {
	if c.take("NO", "ACTION") {
		return ""
	}
	action := c.next().value
	if strings.EqualFold(action, "SET") {
		action += " " + c.next().value
	}
	return connectors.ReferentialAction(strings.ToUpper(action))
}

func readDeferral(c *cursor) string {
	switch {
	case c.take("DEFERRABLE", "INITIALLY", "DEFERRED"):
		return "DEFERRABLE INITIALLY DEFERRED"
	case c.take("DEFERRABLE"):
		return "DEFERRABLE"
	default:
		return ""
	}
}

func (r *Reader) readKey(c *cursor, name string, column *connectors.ColumnSchema) {
	kind := c.next()
	index := connectors.Index{Name: name, Primary: kind.is("PRIMARY"), Unique: kind.is("PRIMARY", "UNIQUE")}
	index.Constraint = index.Unique
	if !kind.is("PRIMARY", "UNIQUE", "KEY") {
		index.Method = strings.ToLower(kind.value)
	}
	c.take("KEY")
	index.NullsEqual = c.take("NULLS", "NOT", "DISTINCT")
	if column != nil {
		index.Parts = []connectors.IndexPart{{Column: column.Name}}
	} else {
		if !c.at("(") {
			index.Name = c.next().value
		}
		r.readParts(c, &index)
	}
	r.Indexes = append(r.Indexes, index)
}

// ReadIndex reads a CREATE INDEX of PostgreSQL or SQLite.
func (r *Reader) ReadIndex(name, definition string, needsObjects bool) {
	c := r.dialect.read(definition)
	index := connectors.Index{Name: name, Unique: c.take("CREATE", "UNIQUE"), NeedsObjects: needsObjects}
	c.until("USING", "(")
	if c.take("USING") {
		index.Method = strings.TrimPrefix(strings.ToLower(c.next().value), "btree")
	}
	r.readParts(c, &index)
	r.Indexes = append(r.Indexes, index)
}

// readParts reads an index from its list of parts on.
func (r *Reader) readParts(c *cursor, index *connectors.Index) {
	for _, item := range c.list() {
		index.Parts = append(index.Parts, r.readPart(item))
	}
	if r.dialect.IsMySQL() {
		_ = c.take("USING", "HASH") || c.take("USING", "BTREE") // InnoDB has only the one kind
		index.Options = c.cut(len(c.tokens)).text()
		return
	}
	if c.take("INCLUDE") {
		index.Include = c.names()
	}
	index.NullsEqual = index.NullsEqual || c.take("NULLS", "NOT", "DISTINCT")
	if c.take("WITH") {
		index.Options = "WITH (" + c.group().text() + ")"
	}
	index.Deferral = readDeferral(c)
	if c.take("WHERE") {
		index.Where = c.cut(len(c.tokens)).text()
	}
}

func (r *Reader) readPart(c *cursor) (part connectors.IndexPart) {
	ends := []string{"COLLATE", "ASC", "DESC", "NULLS", "AUTOINCREMENT"}
	column, after := r.Column(c.peek(0).value), c.peek(1)
	isCall := after.is("(") && !r.dialect.IsMySQL()
	switch {
	case column != nil && !isCall && (r.dialect != SQLite || len(c.tokens) == 1 || after.is(ends...)):
		c.next()
		part.Column = column.Name
		part.Prefix, _ = strconv.Atoi(c.group().text()) // zero if there is none
	case r.dialect == SQLite:
		part.Expression = c.until(ends...).text()
	default:
		function := c.until("(").text()
		part.Expression = function + "(" + c.group().text() + ")"
	}
	part.Options = c.until(ends[1:]...).text()
	c.take("ASC")
	part.Descending = c.take("DESC")
	if c.take("NULLS") {
		part.Nulls = "NULLS " + cmp.Or(c.next().value, "LAST")
	}
	return part
}
