package completion

import (
	"slices"
	"strings"

	"tap/connectors"
	"tap/repl/terminal"
	"tap/runtime/control"
	"tap/runtime/node/convert"
	"tap/runtime/node/fields"
)

// slot is what an argument can name, and how its text is read.
type slot struct {
	reading reading
	names   func() suggestions
}

type reading uint8

const (
	asWhole      reading = iota // the text is one of the names
	asList                      // names between commas
	asTable                     // DB.table
	asSQL                       // a condition over the names
	asAggregate                 // SQL that may also sum them up
	asJavaScript                // code in which they are fields of record
	asCode                      // the names are written without quotes
)

func oneOf(names ...string) slot { return slot{asWhole, func() suggestions { return Named(names...) }} }

func (s site) slot() slot {
	key := s.function.callee.Name + "." + s.param.Name
	if found, known := s.slots()[key]; known {
		return found
	}
	if s.param.Default == "True" || s.param.Default == "False" {
		return slot{asCode, oneOf("True", "False").names}
	}
	return slot{}
}

// slots has each argument that names something, as function.parameter.
func (s site) slots() map[string]slot {
	own := func() suggestions { return s.fieldsAfter(s.function) }
	columns := func(dataSource string, tables []string) func() suggestions {
		return func() suggestions { return s.Columns(dataSource, tables...) }
	}
	child := func() suggestions { return s.childFields(s.stepOf("lookup", s.args).Lookup) }
	summable := func() suggestions { return s.fieldsToAggregate(s.function) }
	field, table, script, types := slot{asWhole, own}, slot{reading: asTable}, slot{asJavaScript, own}, oneOf(convert.Names()...)
	tableOfConnection := slot{asWhole, func() suggestions { dataSource, _ := s.endpoint(s.args); return s.tablesOf(dataSource) }}
	column, role := slot{asWhole, columns(s.endpoint(s.args))}, oneOf("source", "target", "source_and_target")
	read := slot{asWhole, func() suggestions { return sourceTables(s.function) }}
	return map[string]slot{
		"DataSource.kind": {asWhole, s.kinds}, "DataSource.options": {asWhole, s.options}, "DataSource.type": role, "type.type": role,
		"get_flow.name": {asWhole, s.Flows}, "depend.depends_on": {asWhole, s.events},

		"Source.connection": table, "Source.table": tableOfConnection, "Source.replication_key": column, "Source.key_properties": column,
		"Sink.connection": table, "Sink.table": tableOfConnection,
		"read_from.source": table, "read_from.filter": {asSQL, columns(s.place(s.args["source"]))},
		"write_to.target": table, "write_to.pk": field, "write_to.on_delete": oneOf("delete", "ignore", "mark"),
		"write_to.mode": oneOf("current", "history", "changes"),

		"filter.condition": {asSQL, own}, "filter.filterType": {asCode, oneOf("FilterType.keep", "FilterType.delete").names},
		"rowFilter.expression": script, "rowFilter.rowFilterType": {asCode, oneOf("RowFilterType.retain", "RowFilterType.discard").names},
		"js.code": script,

		"include.fields": field, "exclude.fields": field, "exclude_type.types": oneOf(fields.ExcludableTypes()...),
		"mask.fields": s.inRow(field, oneOf("hash", "partial", "null")),
		"rename.old":  field, "rename_fields.names": s.inRow(field), "adjust_time.t": field, "type_adjust.fields": s.inRow(field, types),
		"add_field.type": types, "add_field.expression": script, "add_fields.fields": s.inRow(slot{}, types, script),

		"lookup.from_table_name": table, "lookup.relation": s.inRow(field, slot{asWhole, child}),
		"lookup.on": s.joinFields(own, child), "lookup.order_by": {asSQL, child},
		"lookup.embed_type": oneOf("object", "array"), "lookup.includes": {asList, child}, "lookup.filter": {asSQL, child},
		"flat_unwind.path": field, "flat_unwind.array_elem": oneOf("BASIC", "OBJECT"), "embedded_unwind.path": field,

		"group_by.fields": field, "group_by.expressions": s.expression(slot{asSQL, own}), "aggregate.expressions": s.expression(slot{asAggregate, summable}),
		"top.order_by": {asSQL, own}, "top.per": field,

		"reset.table": read, "preview.table": read, "verify.ignore": field,
		"wait_status.status": oneOf(control.StatusEdit, control.StatusRunning, control.StatusStop, control.StatusComplete, control.StatusError),
	}
}

// inRow chooses by the cursor's place in an inner list, or in a dict's entry.
func (s site) inRow(places ...slot) slot {
	place := len(places)
	switch top := s.top(); {
	case top.bracket == "{" && top.labelled:
		place = 1
	case top.bracket == "{":
		place = 0
	case len(s.inner) > 1:
		place = len(top.items)
	}
	if place >= len(places) {
		return slot{}
	}
	return places[place]
}

// expression is the slot for the value of a keyword or of a dict's entry, and none for its name.
func (s site) expression(sql slot) slot {
	if !s.top().labelled {
		return slot{}
	}
	return sql
}

// joinFields offers each side's fields in a dict, and elsewhere those that both have.
func (s site) joinFields(parent, child func() suggestions) slot {
	if s.top().bracket == "{" {
		return s.inRow(slot{asWhole, parent}, slot{asWhole, child})
	}
	return slot{asWhole, func() suggestions {
		others := child()
		return slices.DeleteFunc(parent(), func(field terminal.Suggestion) bool {
			return !slices.ContainsFunc(others, func(other terminal.Suggestion) bool { return other.Text == field.Text })
		})
	}}
}

// events lists those of the saved flows.
func (s site) events() (found suggestions) {
	flows, _ := s.Home.Flows() // those that can be read
	for _, flow := range flows {
		for _, event := range flow.Sync.Events() {
			found = append(found, terminal.Suggestion{Text: flow.Name + "." + string(event)})
		}
	}
	return found
}

func (s site) kinds() (found suggestions) {
	for _, driver := range s.Home.Drivers() {
		found = append(found, terminal.Suggestion{Text: driver.Name, Help: driver.Summary})
	}
	return found
}

// options lists the keys that the dict of a data source's options lacks, or the choices of one.
func (s site) options() (found suggestions) {
	driver, err := s.Home.Driver(s.args["kind"].Text)
	if err != nil || len(s.inner) != 1 {
		return nil
	}
	if dict := s.top(); dict.labelled {
		option, _ := driver.Option(dict.label) // an unknown one has no choices
		return Named(option.Choices...)
	}
	for _, option := range slices.DeleteFunc(slices.Clone(driver.Options), s.hasOption) {
		found = append(found, terminal.Suggestion{Text: option.Name, Help: option.Help})
	}
	return found
}

func (s site) hasOption(option connectors.Option) bool {
	return slices.ContainsFunc(s.top().items, func(entry item) bool { return entry.label == option.Name })
}

// inText finds the part of a string's text that is being typed, and what it may be.
func (s slot) inText(r *Request, text string) (typed string, candidates suggestions) {
	path := text[len(strings.TrimRightFunc(text, func(r rune) bool { return r == '.' || inName(r) })):]
	switch {
	case s.reading == asTable:
		return text, r.Tables(text)
	case s.names == nil || s.reading == asCode:
		return "", nil
	case s.reading == asList:
		return strings.TrimLeft(text[strings.LastIndexByte(text, ',')+1:], " "), s.names()
	case s.reading == asJavaScript:
		if field, isField := strings.CutPrefix(path, "record."); isField {
			return field, Spelled(s.names(), asPath)
		}
		return "", nil
	case s.reading == asSQL:
		return inSQL(text, path, s.names, nil)
	case s.reading == asAggregate:
		return inSQL(text, path, s.names, Named("count(", "sum(", "avg(", "min(", "max(", "group_concat(", "json_arrayagg("))
	}
	return text, s.names()
}

func asPath(path string) string {
	if strings.ContainsFunc(path, func(r rune) bool { return r != '.' && !inName(r) }) {
		return ""
	}
	return path
}

// inSQL offers fields and functions where a condition can have one: not in its text values, nor right after an operand.
func inSQL(condition, path string, names func() suggestions, functions suggestions) (typed string, candidates suggestions) {
	if strings.Count(condition, "'")%2 == 1 || strings.Count(condition, `"`)%2 == 1 {
		return "", nil
	}
	if strings.Count(condition, "`")%2 == 1 {
		path = condition[strings.LastIndexByte(condition, '`'):]
	}
	earlier := strings.ToLower(strings.TrimSpace(strings.TrimSuffix(condition, path)))
	word := earlier[len(strings.TrimRightFunc(earlier, inName)):]
	afterOperand := word != "" && !slices.Contains([]string{"and", "or", "not", "case", "when", "then", "else", "between", "like", "distinct", "by"}, word)
	if afterOperand || earlier != "" && strings.ContainsAny(earlier[len(earlier)-1:], "')`\"") {
		return "", nil
	}
	quoted := Spelled(names(), func(name string) string {
		if asPath(name) == "" {
			return "`" + strings.ReplaceAll(name, ".", "`.`") + "`"
		}
		return name
	})
	return path, append(quoted, functions...)
}
