package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
)

// query is one computation, as the methods of a flow and as a SELECT.
type query struct {
	chain, sql string
	fields     []queryField
	// key settles ties.
	key []queryField
	// merged means that the key is that of a union, which the flow must be told.
	merged bool
	// regrouped means that no field has the name of a table's column.
	regrouped bool
}

// queryField has a path in the flow's rows, and a column in the SELECT's.
type queryField struct {
	path, column string
	kind         fieldKind
	// element is set for an array. The SELECT lists this field of each element.
	element string
}

type fieldKind int

const (
	integerField fieldKind = iota
	textField
	moneyField
	timeField
	// listField is only carried along.
	listField
)

func namedField(name string, kind fieldKind) queryField {
	return queryField{path: name, column: name, kind: kind}
}

// asSelected gives a row of the flow's the shape of the SELECT's.
func (q query) asSelected(written row) row {
	selected := row{}
	for _, f := range q.fields {
		value := valueAt(written, f.path)
		if elements, isArray := value.([]any); isArray {
			value = spellElements(elements, f.element)
		}
		selected[f.column] = value
	}
	return selected
}

func valueAt(value any, path string) any {
	for name := range strings.SplitSeq(path, ".") {
		parent, _ := value.(row)
		value = parent[name]
	}
	return value
}

func spellElements(elements []any, path string) any {
	if len(elements) == 0 {
		return nil
	}
	var text string
	for _, element := range elements {
		value, _ := valueAt(element, path).(string)
		text += "(" + value + ")"
	}
	return text
}

// queryMaker draws random queries. A copy goes on to draw the same as the original.
type queryMaker struct {
	state    rand.PCG
	postgres bool
	names    int
}

func (m *queryMaker) intN(n int) int { return rand.New(&m.state).IntN(n) }

func (m *queryMaker) oneIn(n int) bool { return m.intN(n) == 0 }

func (m *queryMaker) choose(texts ...string) string { return texts[m.intN(len(texts))] }

func (m *queryMaker) newName(prefix string) string {
	m.names++
	return fmt.Sprint(prefix, m.names)
}

// field draws one of some kinds. Every query has an integer.
func (m *queryMaker) field(q query, kinds ...fieldKind) queryField {
	fields := slices.DeleteFunc(slices.Clone(q.fields), func(f queryField) bool { return !slices.Contains(kinds, f.kind) })
	return fields[m.intN(len(fields))]
}

func (m *queryMaker) scalar(q query) queryField {
	return m.field(q, integerField, textField, moneyField, timeField)
}

// query takes how deep its lookups may nest.
func (m *queryMaker) query(steps, depth int) query {
	var q query
	if m.oneIn(4) {
		q = m.union(depth)
	} else {
		q = m.table(m.choose(queryTables...))
	}
	return m.addSteps(q, steps, depth)
}

func (m *queryMaker) addSteps(q query, steps, depth int) query {
	for range steps {
		switch draw := m.intN(10); {
		case draw < 3 && depth > 0:
			q = m.lookup(q, depth-1)
		case draw < 6:
			q = m.group(q)
		case draw < 8:
			q = m.top(q)
		default:
			q = m.filter(q)
		}
	}
	return q
}

func (m *queryMaker) table(name string) query {
	id := namedField("id", integerField)
	return query{
		chain: fmt.Sprintf(`.read_from(Source("Shop.%s").initial_read_size(%d))`, name, 5+m.intN(40)),
		sql:   "SELECT * FROM " + name,
		key:   []queryField{id},
		fields: []queryField{
			id, namedField("ref", integerField), namedField("qty", integerField),
			namedField("tag", textField), namedField("price", moneyField), namedField("at", timeField),
		},
	}
}

// union takes two tables, or one twice, through the same steps.
func (m *queryMaker) union(depth int) (q query) {
	tables := []string{m.choose(queryTables...), m.choose(queryTables...)}
	origin := namedField(m.newName("origin"), textField)
	start := *m
	var chain string
	var selects []string
	for i, table := range tables {
		*m = start
		q = m.addSteps(m.table(table), m.intN(2), depth)
		chain += fmt.Sprintf("%s\n.add_field(%q, \"String\", \"'branch%d'\").union()\n", q.chain, origin.path, i)
		selects = append(selects, fmt.Sprintf("SELECT r.*, %s AS %s FROM (%s) AS r", m.text(fmt.Sprint("branch", i)), origin.column, q.sql))
	}
	q.chain, q.sql, q.merged = strings.TrimSpace(chain), strings.Join(selects, " UNION ALL "), true
	q.fields, q.key = append(q.fields, origin), append(q.key, origin)
	return q
}

// text is a literal that compares as the tables' text does.
func (m *queryMaker) text(value string) string {
	if m.postgres {
		return fmt.Sprintf(`'%s' COLLATE "C"`, value)
	}
	return fmt.Sprintf("_utf8mb4'%s' COLLATE utf8mb4_0900_bin", value)
}

// spell puts a field for the @ of an expression, for the flow and for SQL.
func (f queryField) spell(expression string) (inFlow, inSQL string) {
	inSQL = strings.ReplaceAll(expression, "month(@)", "extract(month from @)")
	return strings.ReplaceAll(expression, "@", f.path), strings.ReplaceAll(inSQL, "@", f.column)
}

func (m *queryMaker) filter(q query) query {
	f := m.scalar(q)
	conditions := map[fieldKind][]string{
		integerField: {"@ > 1", "@ % 3 <> 0", "@ is null or @ < 5", "@ not in (2, 3)"},
		textField:    {"@ <> 'a'", "not (@ = 'B')", "@ is null or @ > 'B'"},
		moneyField:   {"@ > 0.10", "@ between -5 and 70.07", "@ is not null"},
		timeField:    {"@ >= '2025-02-01 00:00:00'", "month(@) <> 2"},
	}
	inFlow, inSQL := f.spell(m.choose(conditions[f.kind]...))
	q.chain += fmt.Sprintf("\n.filter(%q)", inFlow)
	q.sql = fmt.Sprintf("SELECT * FROM (%s) AS r WHERE %s", q.sql, inSQL)
	return q
}

func (m *queryMaker) group(q query) query {
	out := query{chain: q.chain, regrouped: true}
	var keys, results, selected []string
	add := func(arguments []string, f queryField, inFlow, inSQL string) []string {
		out.fields, selected = append(out.fields, f), append(selected, inSQL+" AS "+f.column)
		return append(arguments, fmt.Sprintf("%s=%q", f.path, inFlow))
	}
	for range []int{0, 1, 1, 1, 1, 1, 2, 2}[m.intN(8)] {
		kind, inFlow, inSQL := m.groupKey(m.scalar(q))
		keys = add(keys, namedField(m.newName("g"), kind), inFlow, inSQL)
	}
	out.key = slices.Clone(out.fields)
	results = add(results, namedField(m.newName("n"), integerField), "count(*)", "count(*)")
	for range 1 + m.intN(3) {
		kind, inFlow, inSQL := m.groupResult(q)
		results = add(results, namedField(m.newName("v"), kind), inFlow, inSQL)
	}
	out.sql = fmt.Sprintf("SELECT %s FROM (%s) AS r", strings.Join(selected, ", "), q.sql)
	if keys != nil {
		out.chain += fmt.Sprintf("\n.group_by(%s)", strings.Join(keys, ", "))
		out.sql += " GROUP BY " + columnList(out.key)
	}
	out.chain += fmt.Sprintf("\n.aggregate(%s)", strings.Join(results, ", "))
	return out
}

func (m *queryMaker) groupKey(f queryField) (kind fieldKind, inFlow, inSQL string) {
	expressions := map[fieldKind][]string{
		integerField: {"@", "@", "@ % 3", "coalesce(@, 0)"},
		textField:    {"@", "@", "lower(@)"},
		moneyField:   {"@", "floor(@) % 4", "case when @ > 20 then 1 when @ > 0 then 0 end"},
		timeField:    {"@", "month(@)"},
	}
	expression := m.choose(expressions[f.kind]...)
	inFlow, inSQL = f.spell(expression)
	if expression != "@" && f.kind != textField {
		return integerField, inFlow, inSQL
	}
	return f.kind, inFlow, inSQL
}

func (m *queryMaker) groupResult(q query) (kind fieldKind, inFlow, inSQL string) {
	f, number := m.scalar(q), m.field(q, integerField, moneyField)
	switch draw := m.intN(9); {
	case draw < 3:
		inFlow, inSQL = f.spell(m.choose("min(@)", "max(@)"))
		return f.kind, inFlow, inSQL
	case draw < 4:
		inFlow, inSQL = f.spell(m.choose("count(@)", "count(distinct @)"))
		return integerField, inFlow, inSQL
	case draw < 5:
		inFlow, inSQL = number.spell("round(avg(@), 2)")
		return moneyField, inFlow, inSQL
	case draw < 6:
		factor := m.field(q, integerField)
		return number.kind, fmt.Sprintf("sum(%s * (%s %% 5))", number.path, factor.path), fmt.Sprintf("sum(%s * (%s %% 5))", number.column, factor.column)
	case draw < 8 && f.kind == textField:
		return listField, fmt.Sprintf("group_concat(%s order by %[1]s desc separator '|')", f.path), m.concatenate(f.column, "|", f.column+" DESC")
	}
	inFlow, inSQL = number.spell(m.choose("sum(@)", "sum(@)", "sum(distinct @)", "max(@) - min(@)"))
	return number.kind, inFlow, inSQL
}

func (m *queryMaker) concatenate(value, separator, order string) string {
	if m.postgres {
		return fmt.Sprintf("string_agg(%s, '%s' ORDER BY %s)", value, separator, order)
	}
	return fmt.Sprintf("group_concat(%s ORDER BY %s SEPARATOR '%s')", value, order, separator)
}

func columnList(fields []queryField) string {
	var columns []string
	for _, f := range fields {
		columns = append(columns, f.column)
	}
	return strings.Join(columns, ", ")
}

// order draws an order_by. The SQL spells out where nulls and ties go.
func (m *queryMaker) order(q query) (inFlow, inSQL string) {
	inFull := map[string]string{
		"@":                  "@ IS NOT NULL, @",
		"@ desc":             "@ IS NULL, @ DESC",
		"@ nulls last":       "@ IS NULL, @",
		"@ desc nulls first": "@ IS NOT NULL, @ DESC",
	}
	var flowTerms, sqlTerms []string
	for range 1 + m.intN(2) {
		f, term := m.scalar(q), m.choose("@", "@ desc", "@ nulls last", "@ desc nulls first")
		flowTerms = append(flowTerms, strings.ReplaceAll(term, "@", f.path))
		sqlTerms = append(sqlTerms, strings.ReplaceAll(inFull[term], "@", f.column))
	}
	for _, f := range q.key {
		sqlTerms = append(sqlTerms, strings.ReplaceAll(inFull["@"], "@", f.column))
		if q.merged {
			flowTerms = append(flowTerms, f.path)
		}
	}
	return strings.Join(flowTerms, ", "), strings.Join(sqlTerms, ", ")
}

// numbered selects the first rows of each partition, with their place.
func numbered(q query, partition, order string, limit int) string {
	return fmt.Sprintf("SELECT * FROM (SELECT r.*, ROW_NUMBER() OVER (%s ORDER BY %s) AS place FROM (%s) AS r) AS r WHERE place <= %d", partition, order, q.sql, limit)
}

func (m *queryMaker) top(q query) query {
	var per, partition string
	limit := 1 + m.intN(12)
	if !m.oneIn(3) {
		f := m.scalar(q)
		per, partition, limit = fmt.Sprintf(", per=%q", f.path), "PARTITION BY "+f.column, 1+m.intN(3)
	}
	inFlow, inSQL := m.order(q)
	q.chain += fmt.Sprintf("\n.top(%d, order_by=%q%s)", limit, inFlow, per)
	q.sql = fmt.Sprintf("SELECT %s FROM (%s) AS r", columnList(q.fields), numbered(q, partition, inSQL, limit))
	return q
}

// child gives the argument that names it: a table or a Flow.
func (m *queryMaker) child(depth int) (child query, argument string) {
	if m.oneIn(3) {
		table := m.choose(queryTables...)
		return m.table(table), fmt.Sprintf(`"Shop.%s"`, table)
	}
	child = m.query(1+m.intN(2), depth)
	if child.merged {
		child = m.group(child)
	}
	return child, fmt.Sprintf("Flow(%q)%s", m.newName("child"), strings.ReplaceAll(child.chain, "\n", "\n\t"))
}

func (m *queryMaker) lookup(q query, depth int) query {
	child, argument := m.child(depth)
	from, to := m.field(q, integerField, textField), m.field(child, integerField, textField)
	if from.kind != to.kind {
		from, to = m.field(q, integerField), m.field(child, integerField)
	}
	name, join, limit := m.newName("p"), "LEFT JOIN", 1
	orderBy, order := m.order(child)
	options := fmt.Sprintf("relation=[[%q, %q]], order_by=%q", from.path, to.path, orderBy)
	if m.oneIn(3) {
		options, join = options+", required=True", "JOIN"
	}
	isArray := m.oneIn(3)
	if isArray {
		limit += m.intN(4)
		options += fmt.Sprintf(`, type="array", limit=%d`, limit)
	}
	// Only a group's fields have names that the parent's cannot have.
	prefix := ""
	if isArray || !child.regrouped || len(child.key) == 0 || m.oneIn(2) {
		options, prefix = options+fmt.Sprintf(", path=%q", name), name+"."
	}

	matches, selected := numbered(child, "PARTITION BY "+to.column, order, limit), "r.*"
	q.fields = slices.Clone(q.fields)
	if isArray {
		element := m.field(child, integerField, textField)
		list := m.concatenate(fmt.Sprintf("concat('(', coalesce(concat(%s), ''), ')')", element.column), "", "place")
		matches = fmt.Sprintf("SELECT %s, %s AS %s FROM (%s) AS r GROUP BY %[1]s", to.column, list, name, matches)
		selected += ", c." + name
		q.fields = append(q.fields, queryField{name, name, listField, element.path})
	}
	for _, f := range child.fields {
		// Targets spell a time inside JSON in their own ways.
		if !isArray && f.kind != timeField {
			selected += fmt.Sprintf(", c.%s AS %s_%[1]s", f.column, name)
			q.fields = append(q.fields, queryField{prefix + f.path, name + "_" + f.column, f.kind, f.element})
		}
	}
	q.chain += fmt.Sprintf("\n.lookup(%s, %s)", argument, options)
	q.sql = fmt.Sprintf("SELECT %s FROM (%s) AS r %s (%s) AS c ON r.%s = c.%s", selected, q.sql, join, matches, from.column, to.column)
	return q
}

// flow writes the query to a table of the flow's name.
func (q query) flow(name string) string {
	var key string
	if q.merged {
		for _, f := range q.key {
			key += fmt.Sprintf("%q, ", f.path)
		}
		key = ", pk=[" + key + "]"
	}
	return fmt.Sprintf("Flow(%q)%s\n.write_to(\"Views.%[1]s\"%[3]s).save()", name, q.chain, key)
}
