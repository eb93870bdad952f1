package completion

import (
	"cmp"
	"slices"
	"strings"

	"tap/repl/terminal"
	"tap/runtime/graph"
)

// stepOf is the step that a method would add, as far as it changes the fields.
func (r *Request) stepOf(method string, args arguments) (step graph.Step) {
	switch method {
	case "read_from":
		dataSource, tables := r.place(args["source"])
		step.Read = &graph.Read{DataSource: dataSource, Tables: tables}
	case "lookup":
		dataSource, tables := r.place(args["from_table_name"])
		step.Lookup = &graph.Lookup{
			DataSource: dataSource, Table: strings.Join(tables, ""), Path: args["embed_path"].Text, Array: args["embed_type"].Text == "array",
			Includes: strings.FieldsFunc(strings.Join(args["includes"].texts(), ","), func(r rune) bool { return r == ',' || r == ' ' }),
		}
		if child := args["from_table_name"]; child.Type == typeFlow {
			step.Lookup.Chain = &graph.Chain{Steps: child.Steps}
			if len(child.Steps) > 0 && child.Steps[0].Read != nil {
				step.Lookup.Table = strings.Join(child.Steps[0].Read.Tables, "")
			}
		}
	case "group_by":
		step.GroupBy = args.expressions()
	case "aggregate":
		step.Aggregate = args.expressions()
	case "union":
		step.Union = &graph.Union{}
	case "include":
		step.Include = &graph.Paths{Paths: args["fields"].texts()}
	case "exclude":
		step.Exclude = &graph.Paths{Paths: args["fields"].texts()}
	case "rename":
		step.Rename = &graph.Rename{Pairs: [][2]string{{args["old"].Text, args["new"].Text}}}
	case "rename_fields":
		step.Rename = &graph.Rename{}
		for _, pair := range args["names"].items {
			step.Rename.Pairs = append(step.Rename.Pairs, [2]string{pair.label, pair.value.Text})
		}
	case "add_field", "add_date_field":
		step.AddFields = &graph.AddFields{Fields: []graph.AddedField{{Path: args["name"].Text, Type: args["type"].Text}}}
	case "add_fields":
		step.AddFields = &graph.AddFields{}
		for _, row := range args["fields"].items {
			if texts := row.value.texts(); len(texts) > 1 {
				step.AddFields.Fields = append(step.AddFields.Fields, graph.AddedField{Path: texts[0], Type: texts[1]})
			}
		}
	case "flat_unwind", "embedded_unwind":
		step.Unwind = &graph.Unwind{
			Path: args["path"].Text, IndexName: args.text("index_name", "_index"),
			Objects: args["array_elem"].Text == "OBJECT", Joiner: args.text("joiner", "_"),
		}
	}
	return step
}

func (a arguments) text(name, fallback string) string {
	if v, given := a[name]; given {
		return v.Text
	}
	return fallback
}

func (a arguments) expressions() *graph.Expressions {
	var fields []graph.Expression
	for _, path := range a["fields"].texts() {
		fields = append(fields, graph.Expression{Name: path[strings.LastIndexByte(path, '.')+1:], Path: path})
	}
	for _, named := range a["expressions"].items {
		fields = append(fields, graph.Expression{Name: named.label, SQL: named.value.Text})
	}
	return &graph.Expressions{Fields: fields}
}

// fieldsAfter lists the paths that a flow's rows have after its last step. A
// script is taken to leave them as they are.
func (r *Request) fieldsAfter(flow value) (fields suggestions) {
	var merged suggestions
	for i, step := range flow.Steps {
		switch {
		case step.Aggregate != nil && i > 0 && flow.Steps[i-1].GroupBy != nil:
			fields = append(fields, computed(step.Aggregate)...)
		case step.GroupBy != nil || step.Aggregate != nil:
			fields = computed(cmp.Or(step.GroupBy, step.Aggregate))
		case step.Read != nil:
			fields = r.Columns(step.Read.DataSource, step.Read.Tables...)
		case step.Union != nil:
			merged = append(merged, fields...)
			fields = slices.Clone(merged)
		case step.Lookup != nil:
			fields = append(fields, r.embedded(step.Lookup)...)
		default:
			fields = reshaped(fields, step)
		}
	}
	return fields
}

func computed(expressions *graph.Expressions) (fields suggestions) {
	for _, field := range expressions.Fields {
		fields = append(fields, terminal.Suggestion{Text: field.Name, Help: cmp.Or(field.SQL, field.Path)})
	}
	return fields
}

// fieldsToAggregate lists the paths that an aggregate can name, which includes those from before its group_by.
func (r *Request) fieldsToAggregate(flow value) suggestions {
	if last := len(flow.Steps) - 1; last >= 0 && flow.Steps[last].GroupBy != nil {
		return append(r.fieldsAfter(flowOf(flow.Steps[:last])), r.fieldsAfter(flow)...)
	}
	return r.fieldsAfter(flow)
}

func (r *Request) childFields(lookup *graph.Lookup) suggestions {
	if lookup.Chain != nil {
		return r.fieldsAfter(flowOf(lookup.Chain.Steps))
	}
	return r.Columns(lookup.DataSource, lookup.Table)
}

func (r *Request) embedded(lookup *graph.Lookup) suggestions {
	fields := r.childFields(lookup)
	if len(lookup.Includes) > 0 {
		fields = included(fields, lookup.Includes)
	}
	if lookup.Path == "" && !lookup.Array {
		return fields
	}
	path := cmp.Or(lookup.Path, lookup.Table)
	return append(suggestions{{Text: path, Help: "from " + lookup.Table}}, Spelled(fields, func(name string) string { return path + "." + name })...)
}

func reshaped(fields suggestions, step graph.Step) suggestions {
	switch {
	case step.Include != nil:
		return included(fields, step.Include.Paths)
	case step.Exclude != nil:
		return slices.DeleteFunc(fields, func(field terminal.Suggestion) bool {
			return slices.ContainsFunc(step.Exclude.Paths, func(path string) bool { return within(field.Text, path) })
		})
	case step.Rename != nil:
		return Spelled(fields, step.Rename.PathAfter)
	case step.AddDate != nil:
		return append(fields, Named(step.AddDate.Path)...)
	case step.AddFields != nil:
		for _, added := range step.AddFields.Fields {
			fields = append(fields, terminal.Suggestion{Text: added.Path, Help: added.Type})
		}
	case step.Unwind != nil:
		return Spelled(append(fields, Named(step.Unwind.IndexName)...), func(path string) string { return unwound(path, step.Unwind) })
	}
	return fields
}

// within reports whether path is parent, or lies under it.
func within(path, parent string) bool { return strings.HasPrefix(path+".", parent+".") }

func included(fields suggestions, paths []string) suggestions {
	return slices.DeleteFunc(fields, func(field terminal.Suggestion) bool {
		return !slices.ContainsFunc(paths, func(path string) bool { return within(field.Text, path) || within(path, field.Text) })
	})
}

func unwound(path string, unwind *graph.Unwind) string {
	switch {
	case !unwind.Objects || !within(path, unwind.Path):
		return path
	case path == unwind.Path:
		return ""
	}
	return unwind.Path + unwind.Joiner + path[len(unwind.Path)+1:]
}
