package export

import (
	"slices"
	"strconv"

	"tap/runtime/graph"
)

// spelling spells the user's own code: a script, a query or a condition.
type spelling func(code string) expr

// method spells the call that makes a step.
func method(step graph.Step, code spelling) expr {
	if step.Rename != nil && len(step.Rename.Pairs) == 1 {
		return call("rename", each(step.Rename.Pairs[0][:], text)...)
	} else if step.AddFields != nil && len(step.AddFields.Fields) == 1 {
		return call("add_field", code.addedField(step.AddFields.Fields[0]).items...)
	}
	return call(step.Method(), arguments(step, code)...)
}

func arguments(step graph.Step, code spelling) []expr {
	switch {
	case step.Read != nil:
		return []expr{source(*step.Read), keyword(step.Read.Query != "", "query", code(step.Read.Query))}
	case step.Write != nil:
		return writeTo(*step.Write)
	case step.Lookup != nil:
		return lookup(*step.Lookup, code)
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
	}
	return nil
}

func (code spelling) addedField(field graph.AddedField) expr {
	return list(text(field.Path), text(field.Type), code(field.Expression))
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

func lookup(spec graph.Lookup, code spelling) []expr {
	read := graph.Read{DataSource: spec.DataSource, Tables: []string{spec.Table}, Stream: spec.Stream, Tuning: spec.Tuning}
	if spec.Stream.Method != graph.MethodDefault || len(spec.Stream.Unselected) > 0 {
		read.Stream, read.Streams = graph.Stream{}, map[string]graph.Stream{spec.Table: spec.Stream}
	}
	return []expr{
		source(read),
		pairs(spec.Relation).after("relation="),
		keyword(spec.Path != "", "path", text(spec.Path)),
		keyword(spec.Array, "type", text("array")),
		keyword(len(spec.Includes) > 0, "includes", texts(spec.Includes)),
		keyword(spec.Filter != "", "filter", code(spec.Filter)),
	}
}
