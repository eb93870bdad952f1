package export

import (
	"cmp"
	"slices"
	"strconv"

	"go.starlark.net/syntax"

	"tap/runtime/graph"
)

// spelling spells the user's own code: a script, a query or a condition.
type spelling func(code string) expr

// method spells the call that makes a step.
func (w *writer) method(step graph.Step) expr {
	if step.Rename != nil && len(step.Rename.Pairs) == 1 {
		return call("rename", each(step.Rename.Pairs[0][:], text)...)
	} else if step.AddFields != nil && len(step.AddFields.Fields) == 1 {
		return call("add_field", w.code.addedField(step.AddFields.Fields[0]).items...)
	}
	return call(step.Method(), w.arguments(step)...)
}

func (w *writer) arguments(step graph.Step) []expr {
	switch code := w.code; {
	case step.Read != nil:
		return []expr{source(*step.Read), keyword(step.Read.Query != "", "query", code(step.Read.Query))}
	case step.Write != nil:
		return writeTo(*step.Write)
	case step.Lookup != nil:
		return w.lookup(*step.Lookup)
	case step.Filter != nil:
		return []expr{code(step.Filter.Condition), keyword(step.Filter.Discard, "filterType", token("FilterType.delete"))}
	case step.RowFilter != nil:
		return []expr{code(step.RowFilter.Condition), keyword(step.RowFilter.Discard, "rowFilterType", token("RowFilterType.discard"))}
	case step.JS != nil:
		return []expr{code(step.JS.Code), keyword(step.JS.Enhanced, "enhanced", boolean(true))}
	case step.Py != nil:
		// As text, its names cannot clash with the script's. The last line picks the function.
		return []expr{code("\n" + step.Py.Source + step.Py.Function + "\n")}
	case step.AddFields != nil:
		return []expr{list(each(step.AddFields.Fields, code.addedField)...)}
	case step.Rename != nil:
		return []expr{renames(step.Rename.Pairs)}
	case step.Include != nil:
		return each(step.Include.Paths, text)
	case step.Exclude != nil:
		return each(step.Exclude.Paths, text)
	case step.Mask != nil:
		return []expr{dict(each(step.Mask.Rules, maskRule)...), keyword(step.Mask.Key.IsReference(), "key", setting(step.Mask.Key))}
	case step.ExcludeType != nil:
		return each(step.ExcludeType.Types, text)
	case step.AdjustTime != nil:
		spec := step.AdjustTime
		return []expr{token("addHours=" + strconv.FormatFloat(spec.Hours, 'g', -1, 64)), keyword(len(spec.Paths) > 0, "t", texts(spec.Paths))}
	case step.AddDate != nil:
		return []expr{text(step.AddDate.Path)}
	case step.TypeAdjust != nil:
		return []expr{pairs(step.TypeAdjust.Pairs)}
	case step.RenameTable != nil:
		spec := step.RenameTable
		return []expr{keyword(spec.Prefix != "", "prefix", text(spec.Prefix)), keyword(spec.Suffix != "", "suffix", text(spec.Suffix))}
	case step.Unwind != nil:
		return unwind(*step.Unwind)
	case step.GroupBy != nil || step.Aggregate != nil:
		return code.expressions(cmp.Or(step.GroupBy, step.Aggregate).Fields)
	case step.Top != nil:
		spec := step.Top
		return []expr{number(spec.Rows), code(spec.OrderBy).after("order_by="), keyword(len(spec.Per) > 0, "per", texts(spec.Per))}
	}
	return nil
}

func maskRule(rule graph.MaskRule) expr {
	if rule.Method == graph.MaskValue {
		return entry(rule.Name, dict(entry("value", setting(rule.Value))))
	}
	return entry(rule.Name, text(string(rule.Method)))
}

func (code spelling) addedField(field graph.AddedField) expr {
	return list(text(field.Path), text(field.Type), code(field.Expression))
}

// expressions gives the paths, and then keywords, or a dict if one of the names cannot be a keyword.
func (code spelling) expressions(fields []graph.Expression) (arguments []expr) {
	var keywords, entries []expr
	for _, field := range fields {
		if field.Path != "" {
			arguments = append(arguments, text(field.Path))
			continue
		}
		entries = append(entries, entry(field.Name, code(field.SQL)))
		if isName(field.Name) {
			keywords = append(keywords, keyword(true, field.Name, code(field.SQL)))
		}
	}
	if len(keywords) < len(entries) {
		return append(arguments, dict(entries...))
	}
	return append(arguments, keywords...)
}

func isName(word string) bool {
	parsed, _ := new(syntax.FileOptions).ParseExpr("", word, 0) // what does not parse is no name
	name, ok := parsed.(*syntax.Ident)
	return ok && name.Name == word
}

// renames gives a dict, unless that could not hold the pairs.
func renames(all [][2]string) expr {
	for i, pair := range all {
		if slices.ContainsFunc(all[:i], func(earlier [2]string) bool { return earlier[0] == pair[0] }) {
			return pairs(all)
		}
	}
	return dict(each(all, func(pair [2]string) expr { return entry(pair[0], text(pair[1])) })...)
}

func unwind(spec graph.Unwind) []expr {
	return []expr{
		text(spec.Path),
		keyword(spec.IndexName != "_index", "index_name", text(spec.IndexName)),
		keyword(spec.Objects, "array_elem", text("OBJECT")),
		keyword(spec.Flat && spec.Joiner != "_", "joiner", text(spec.Joiner)),
		keyword(!spec.KeepNull, "keep_null", boolean(false)),
	}
}

func (w *writer) lookup(spec graph.Lookup) []expr {
	return []expr{
		w.table(spec),
		pairs(spec.Relation).after("relation="),
		keyword(spec.Path != "", "path", text(spec.Path)),
		keyword(spec.Array, "type", text("array")),
		keyword(len(spec.Includes) > 0, "includes", texts(spec.Includes)),
		keyword(spec.Filter != "", "filter", w.code(spec.Filter)),
		keyword(spec.Required, "required", boolean(true)),
		keyword(spec.OrderBy != "", "order_by", w.code(spec.OrderBy)),
		keyword(spec.Limit != 0, "limit", number(spec.Limit)),
	}
}

func (w *writer) table(spec graph.Lookup) expr {
	if spec.Chain != nil {
		return w.child(*spec.Chain)
	}
	read := graph.Read{DataSource: spec.DataSource, Tables: []string{spec.Table}, Stream: spec.Stream, Tuning: spec.Tuning}
	if spec.Stream.Method != graph.MethodDefault || len(spec.Stream.Unselected) > 0 {
		read.Stream, read.Streams = graph.Stream{}, map[string]graph.Stream{spec.Table: spec.Stream}
	}
	return source(read)
}
