package ingest

import (
	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/plan"
)

// Admit refuses an input that the flow starts afresh with, if a column that it hid has another name by now.
func (c *Catalog) Admit(all *masking.Baselines, flow graph.Flow, in plan.Input) error {
	view, afresh := masking.ViewOf(in.Table), true
	if in.Read.Query == "" {
		followed := c.tables[in.Name]
		view, afresh = followed.maskingView(), followed.isNew
	}
	switch known := all.Find(in.Name, in.Read.Query); {
	case known == nil:
		all.Note(flow, in.Name, in.Read.Query, view)
	case afresh:
		return known.Admit(flow, view)
	default:
		known.Resume(flow)
	}
	return nil
}

// followBaseline takes DDL that exposes nothing. Other DDL it refuses, and remembers for after a reset.
func followBaseline(all masking.Baselines, flow graph.Flow, before, after *table, change connectors.TableChange) error {
	known := all.Find(before.Name, "")
	if known == nil {
		return nil
	}
	// A reload stands in for DDL that the source could not trace.
	renames := before.maskingView().Renames(after.maskingView(), change.Renamed, !change.Refresh)
	exposure := masking.Check(flow, before.Name, renames)
	if exposure == nil {
		known.Follow(flow, after.maskingView())
		return nil
	}
	known.Refused = renames
	return exposure
}

func (t *table) maskingView() masking.View {
	view := masking.ViewOf(t.Schema)
	if t.Fields != nil {
		view.Fields = t.Fields
	}
	return view
}

// NoteStored adds the baselines of the tables that the flow has followed.
func (c *Catalog) NoteStored(all *masking.Baselines, flow graph.Flow) {
	for name, t := range c.tables {
		all.Note(flow, name, "", t.maskingView())
	}
}
