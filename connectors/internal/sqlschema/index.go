package sqlschema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/sqltarget"
)

const (
	// mysqlIndexBytes and mysqlIndexParts are InnoDB's limits.
	mysqlIndexBytes, mysqlIndexParts = 3072, 16
	// postgresIndexChars is as many of the longest characters as a B-tree's entry is sure to hold.
	postgresIndexChars = 600
)

// index is one as the target is to have it, with its expressions in the target's SQL.
type index struct {
	connectors.Index
	columns []*column
	// differences says how it differs from the source's.
	differences []string
}

// isPlain reports whether it is on whole columns, and has every row.
func (x index) isPlain() bool {
	return x.Where == "" && !slices.ContainsFunc(x.Parts, func(part connectors.IndexPart) bool { return part.Column == "" || part.Prefix > 0 })
}

func (x *index) differs(format string, args ...any) {
	x.differences = append(x.differences, fmt.Sprintf(format, args...))
}

func (tb *table) planIndexes() {
	for _, source := range tb.Indexes {
		if tb.isKey(source) {
			continue
		}
		x, err := tb.carryIndex(source)
		if tb.leaveOut("the index "+source.Name, cmp.Or(tb.skips(source.Name), err)) {
			continue
		}
		if x.differences != nil {
			tb.note("the index %s %s", source.Name, strings.Join(x.differences, ", and "))
		}
		tb.indexes = append(tb.indexes, x)
	}
}

// isKey reports whether the table's own key stands for an index.
func (tb *table) isKey(source connectors.Index) bool {
	var fields []string
	for _, part := range source.Parts {
		c := tb.Column(part.Column)
		if c == nil || !source.Primary && (part.Prefix > 0 || part.Options != "") {
			return false
		}
		fields = append(fields, c.Field)
	}
	isKey := source.Unique && source.Where == "" && slices.Equal(fields, tb.spec.Table.Key)
	if isKey && source.Deferral != "" {
		tb.note("the key %s is not deferrable, as the flow writes by it", source.Name)
	}
	return isKey
}

func (tb *table) carryIndex(source connectors.Index) (x index, err error) {
	target := tb.server.Dialect
	x.Index, x.Parts, x.Include = source, nil, nil
	isAlike := tb.isAlike() && !source.NeedsObjects
	if source.Unique && tb.KeepsStale != "" {
		return x, errors.New(tb.KeepsStale)
	}
	if !isAlike {
		if err := tb.dropExtras(&x, source); err != nil {
			return x, err
		}
	}
	for _, part := range source.Parts {
		if part, err = tb.carryPart(&x, part, isAlike); err != nil {
			return x, err
		}
		x.Parts = append(x.Parts, part)
	}
	for _, name := range source.Include {
		if c := tb.Column(name); target == Postgres && c != nil && c.Field != "" {
			x.Include = append(x.Include, c.Field)
		} else {
			x.differs("does not include %s", name)
		}
	}
	if source.Where != "" {
		if err := tb.carryWhere(&x); err != nil {
			return x, err
		}
	}
	if target.IsMySQL() && x.Method == "" {
		return x, tb.fitMySQL(&x)
	}
	return x, nil
}

// dropExtras takes from an index what the target lacks, or refuses one that is nothing without it.
func (tb *table) dropExtras(x *index, source connectors.Index) error {
	target := tb.server.Dialect
	switch {
	case source.Method == "" || source.Method == "hash":
		x.Method = ""
	case tb.isAlike():
		return errNeedsObjects
	case !target.IsMySQL() || !tb.dialect().IsMySQL() || source.Method == "vector" || strings.Contains(source.Options, "PARSER"):
		return fmt.Errorf("%s has no %s index like it", target, source.Method)
	}
	x.Options = ""
	if target == Postgres {
		return nil
	}
	if source.NullsEqual {
		x.differs("takes any number of nulls")
	}
	if source.Deferral != "" {
		x.differs("is not deferrable")
	}
	x.NullsEqual, x.Deferral = false, ""
	return nil
}

func (tb *table) carryPart(x *index, part connectors.IndexPart, isAlike bool) (connectors.IndexPart, error) {
	target := tb.server.Dialect
	if !isAlike && part.Options != "" {
		if x.Unique || tb.isAlike() {
			return part, fmt.Errorf("%s has no sure equal of %s", target, part.Options)
		}
		x.differs("lacks %s", part.Options)
		part.Options = ""
	}
	if target != Postgres {
		part.Nulls = ""
	}
	if part.Column == "" {
		if target == MariaDB {
			return part, errors.New("MariaDB has no index on an expression")
		}
		sql, used, err := tb.carry(part.Expression, x.NeedsObjects, false)
		part.Expression, x.columns = sql, append(x.columns, used...)
		if target == MySQL && slices.ContainsFunc(used, func(c *column) bool { return c.rules.AutoIncrement }) {
			return part, errors.New("MySQL has no index on an expression with an auto-increment column")
		}
		return part, err
	}
	c, err := tb.copied(part.Column)
	if c == nil || err != nil && x.Unique && c.Hash == "" { // any values may be indexed
		return part, err
	}
	part.Column, x.columns = c.Field, append(x.columns, c)
	if c.Changed && (x.Method != "" || part.Options != "") {
		return part, err
	}
	if kind := c.declared.Kind; c.Hash != "" || kind != connectors.KindText && kind != connectors.KindBytes {
		part.Prefix = 0
	}
	if part.Prefix == 0 || target.IsMySQL() {
		return part, nil
	}
	if x.Unique || target == Postgres && (c.Length == 0 || c.Length > postgresIndexChars) {
		length := part.Prefix
		if !x.Unique {
			length = min(length, postgresIndexChars)
			x.differs("is on substr(%s, 1, %d), which only a query with that expression uses", c.Field, length)
		}
		part.Column, part.Expression = "", fmt.Sprintf("substr(%s, 1, %d)", tb.quote(c.Field), length)
	}
	part.Prefix = 0
	return part, nil
}

// carryWhere lets an index that is not unique have every row, if it must.
func (tb *table) carryWhere(x *index) error {
	where, used, err := tb.carry(x.Where, x.NeedsObjects, true)
	if tb.server.Dialect.IsMySQL() {
		err = fmt.Errorf("%s has no partial index", tb.server.Dialect)
	}
	switch {
	case err == nil:
		x.Where, x.columns = where, append(x.columns, used...)
	case !x.Unique:
		x.Where = ""
		x.differs("has every row: %v", err)
	default:
		return err
	}
	return nil
}

// fitMySQL indexes the start of each column that would take more than its share of an entry.
func (tb *table) fitMySQL(x *index) error {
	if len(x.Parts) > mysqlIndexParts {
		return fmt.Errorf("an index of %s has at most %d parts", tb.server.Dialect, mysqlIndexParts)
	}
	type share struct {
		part         *connectors.IndexPart
		length, each int64
		isLarge      bool
	}
	var shares []share
	room := int64(mysqlIndexBytes)
	for i := range x.Parts {
		part := &x.Parts[i]
		c := tb.field(part.Column)
		switch {
		case c != nil && c.declared.Kind == connectors.KindAny:
			return fmt.Errorf("%s has no index on JSON", tb.server.Dialect)
		case c == nil || c.declared.HasLabels || c.declared.Kind != connectors.KindText && c.declared.Kind != connectors.KindBytes:
			room -= 8
			if c != nil && c.declared.Kind == connectors.KindDecimal {
				room -= max(0, int64(c.declared.Precision)/2-6)
			}
		default:
			shares = append(shares, share{part, cmp.Or(int64(part.Prefix), c.declared.Length, mysqlIndexBytes), bytesEach(c.declared.Column), part.Prefix == 0 && isLarge(c.declared.Column)})
		}
	}
	isChanged := slices.ContainsFunc(x.columns, func(c *column) bool { return c.Changed })
	if tb.dialect().IsMySQL() && !isChanged && !slices.ContainsFunc(shares, func(s share) bool { return s.isLarge }) {
		return nil // the source has shown that it fits
	}
	slices.SortStableFunc(shares, func(a, b share) int { return cmp.Compare(a.length*a.each, b.length*b.each) })
	for served, s := range shares {
		length := min(s.length, room/int64(len(shares)-served)/s.each)
		room -= length * s.each
		if length == s.length && !s.isLarge {
			continue
		}
		if x.Unique {
			return fmt.Errorf("an index of %s cannot hold the whole of the column %s", tb.server.Dialect, s.part.Column)
		}
		s.part.Prefix = int(length)
	}
	return nil
}

func bytesEach(c connectors.Column) int64 {
	if c.Kind == connectors.KindBytes {
		return 1
	}
	return 4
}

// isConstraint reports whether PostgreSQL is to have it as one.
func (tb *table) isConstraint(x index) bool {
	hasOrder := slices.ContainsFunc(x.Parts, func(part connectors.IndexPart) bool { return part.Descending || part.Options != "" })
	return tb.server.Dialect == Postgres && x.Constraint && x.isPlain() && !hasOrder
}

// spellIndex gives a whole statement.
func (tb *table) spellIndex(x index, name string) string {
	parts := "(" + sqltarget.List(x.Parts, ", ", tb.spellPart) + ")"
	var unique, nulls, include, where, kind, using string
	if x.Unique {
		unique = "UNIQUE"
	}
	if x.NullsEqual {
		nulls = "NULLS NOT DISTINCT"
	}
	if x.Include != nil {
		include = "INCLUDE (" + sqltarget.List(x.Include, ", ", tb.quote) + ")"
	}
	if x.Where != "" {
		where = "WHERE " + x.Where
	}
	if tb.server.Dialect.IsMySQL() {
		kind = strings.ToUpper(x.Method)
	} else if x.Method != "" {
		using = "USING " + x.Method
	}
	if tb.isConstraint(x) {
		return Words("ALTER TABLE", tb.sql(), "ADD CONSTRAINT", tb.quote(name), unique, nulls, parts, include, x.Options, x.Deferral)
	}
	return Words("CREATE", unique, kind, "INDEX", tb.quote(name), "ON", tb.sql(), using, parts, include, nulls, x.Options, where)
}

func (tb *table) spellPart(part connectors.IndexPart) string {
	sql, direction := tb.quote(part.Column), ""
	if part.Column == "" {
		sql = "(" + part.Expression + ")"
	} else if part.Prefix > 0 {
		sql += fmt.Sprintf("(%d)", part.Prefix)
	}
	if part.Descending {
		direction = "DESC"
	}
	return Words(sql, part.Options, direction, part.Nulls)
}

// Words joins with spaces those that are not empty.
func Words(all ...string) string {
	return strings.Join(slices.DeleteFunc(all, func(word string) bool { return word == "" }), " ")
}
