// Package graph is a flow's definition as plain, versioned data.
//
// A [Flow] is its steps in the order that the user wrote them. [Flow.Branches]
// reads that list as a graph: one chain of steps for each read_from. The
// package does no I/O, and knows nothing of the tables that a flow names.
package graph

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"tap/connectors"
)

// Version is the format of a stored [Flow].
const Version = 1

// Sync says whether a flow loads, follows changes, or both.
type Sync string

// The sync types, by TapFlow's names.
const (
	SyncFullAndCDC Sync = "initial_sync+cdc"
	SyncFull       Sync = "initial_sync"
	SyncCDC        Sync = "cdc"
)

// Flow is a task graph.
type Flow struct {
	Version int `json:"version"`
	// ID is lower-case hex, given at the first save and kept for the flow's life.
	ID   string `json:"id"`
	Name string `json:"name"`
	Sync Sync   `json:"sync"`
	// CDCStart is where an only_cdc flow starts in the log. Zero means at its first start.
	CDCStart time.Time `json:"cdc_start,omitzero"`
	// SkipErrors is the most rows that may be set aside before a rejected one stops the flow.
	SkipErrors int `json:"skip_errors,omitempty"`
	// Schedule is a cron expression, at which a full_sync flow is started.
	Schedule string `json:"schedule,omitempty"`
	// Depends has the events of other flows that must have come before this one begins.
	Depends []Dependency `json:"depends,omitempty"`
	// Groups is how many groups a cluster splits the flow's tables into. Zero means one.
	Groups int    `json:"groups,omitempty"`
	Steps  []Step `json:"steps"`
}

// GroupID is the id under which sources keep their logs for one group of a split flow.
func (f Flow) GroupID(group int) string { return fmt.Sprintf("%s%02x", f.ID, group) }

// Consumers lists the ids that the flow may have run under, whole or in groups.
func (f Flow) Consumers() []string {
	consumers := []string{f.ID}
	for group := range f.Groups {
		consumers = append(consumers, f.GroupID(group))
	}
	return consumers
}

// NeedsReset explains why the flow cannot go on from its progress.
func (f Flow) NeedsReset(format string, args ...any) error {
	return connectors.WithRemedy(fmt.Errorf(format, args...), "run: reset %s, and start it to load everything again", f.Name)
}

// New makes an empty flow that loads and then follows changes.
func New(name string) Flow { return Flow{Version: Version, Name: name, Sync: SyncFullAndCDC} }

// Step is one builder call. Exactly one of its pointers is set.
type Step struct {
	// Origin is the call's place in the user's text, as in "orders.star:7:12".
	// Checks put it before their messages; it is not stored.
	Origin string `json:"-"`
	// Index is the step's place in its flow. Only [Flow.Branches] sets it.
	Index int `json:"-"`

	Read        *Read        `json:"read_from,omitempty"`
	Write       *Write       `json:"write_to,omitempty"`
	Union       *Union       `json:"union,omitempty"`
	Lookup      *Lookup      `json:"lookup,omitempty"`
	Filter      *Filter      `json:"filter,omitempty"`
	RowFilter   *Filter      `json:"rowFilter,omitempty"`
	JS          *JS          `json:"js,omitempty"`
	Py          *Py          `json:"py,omitempty"`
	AddFields   *AddFields   `json:"add_fields,omitempty"`
	Rename      *Rename      `json:"rename_fields,omitempty"`
	Include     *Paths       `json:"include,omitempty"`
	Exclude     *Paths       `json:"exclude,omitempty"`
	Mask        *Mask        `json:"mask,omitempty"`
	ExcludeType *ExcludeType `json:"exclude_type,omitempty"`
	AdjustTime  *AdjustTime  `json:"adjust_time,omitempty"`
	AddDate     *AddDate     `json:"add_date_field,omitempty"`
	TypeAdjust  *TypeAdjust  `json:"type_adjust,omitempty"`
	RenameTable *RenameTable `json:"renameTable,omitempty"`
	Unwind      *Unwind      `json:"unwind,omitempty"`
	GroupBy     *Expressions `json:"group_by,omitempty"`
	Aggregate   *Expressions `json:"aggregate,omitempty"`
	Top         *Top         `json:"top,omitempty"`
}

// Method is the name of the builder method that makes this step.
func (s Step) Method() string {
	if s.Unwind != nil {
		if s.Unwind.Flat {
			return "flat_unwind"
		}
		return "embedded_unwind"
	}
	for field, value := range reflect.ValueOf(s).Fields() {
		if value.Kind() == reflect.Pointer && !value.IsNil() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			return name
		}
	}
	return ""
}

// Summarises reports whether each row that the step gives depends on many that it takes.
func (s Step) Summarises() bool { return s.GroupBy != nil || s.Aggregate != nil || s.Top != nil }

// Label starts a message about this step, as in "orders.star:7:12: lookup".
func (s Step) Label() string {
	if s.Origin == "" {
		return s.Method()
	}
	return s.Origin + ": " + s.Method()
}

// TableRef names a table whatever data source leads to it.
type TableRef struct {
	Database connectors.Identity `json:"database"`
	Table    string              `json:"table"`
}

// Branch is the way that rows take from one read_from.
type Branch struct {
	// Source is the read_from.
	Source Step
	// Steps has the branch's own steps, and then those after the unions that it
	// is part of. The unions themselves are left out.
	Steps []Step
}

// Branches reads the steps as a graph. A step applies to the latest read_from
// or, after a union, to every branch so far.
func (f Flow) Branches() []Branch {
	var branches []Branch
	firstActive := 0
	for index, step := range f.Steps {
		step.Index = index
		switch {
		case step.Read != nil:
			firstActive = len(branches)
			branches = append(branches, Branch{Source: step})
		case step.Union != nil:
			firstActive = 0
		default:
			for i := firstActive; i < len(branches); i++ {
				branches[i].Steps = append(branches[i].Steps, step)
			}
		}
	}
	return branches
}

// AllSteps lists the flow's steps, each lookup followed by those of its chain.
func (f Flow) AllSteps() []Step {
	var all []Step
	for _, step := range f.Steps {
		all = append(all, step)
		if step.Lookup != nil && step.Lookup.Chain != nil {
			all = append(all, step.Lookup.Chain.Flow().AllSteps()...)
		}
	}
	return all
}

// Rewrite gives new steps, those of chains too. edit replaces a step, or returns false to leave it out.
func Rewrite(steps []Step, edit func(Step) (Step, bool)) []Step {
	var edited []Step
	for _, step := range steps {
		if step.Lookup != nil && step.Lookup.Chain != nil {
			lookup := *step.Lookup
			lookup.Chain = &Chain{Name: lookup.Chain.Name, Steps: Rewrite(lookup.Chain.Steps, edit)}
			step.Lookup = &lookup
		}
		if step, keep := edit(step); keep {
			edited = append(edited, step)
		}
	}
	return edited
}

// WithoutOrigins leaves out the stored places in the user's text, which differ from one checkout to the next.
func (f Flow) WithoutOrigins() Flow {
	f.Steps = Rewrite(f.Steps, func(step Step) (Step, bool) {
		if step.Py != nil {
			step.Py = &Py{Source: step.Py.Source, Function: step.Py.Function}
		}
		return step, true
	})
	return f
}

// Takes reports whether the read names a table, or would pick it up by its pattern.
func (r Read) Takes(table string) bool {
	if r.Pattern == "" {
		return slices.Contains(r.Tables, table)
	}
	matches, err := r.Matcher()
	return err == nil && matches(table)
}

// TargetTable is the name that w gives to a table of read, before any renameTable.
func (w Write) TargetTable(read Read, table string) string {
	switch i := slices.Index(read.Tables, table); {
	case len(w.Tables) == 1:
		return w.Tables[0]
	case i >= 0 && i < len(w.Tables):
		return w.Tables[i]
	default:
		return table
	}
}

// FollowsChanges reports whether the flow reads its sources' change logs.
func (f Flow) FollowsChanges() bool { return f.Sync != SyncFull }

// Reads names the data sources that the flow reads, for lookups too.
func (f Flow) Reads() []string {
	var names []string
	for _, step := range f.AllSteps() {
		if step.Read != nil {
			names = append(names, step.Read.DataSource)
		} else if step.Lookup != nil {
			names = append(names, step.Lookup.DataSource)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Writes names the data sources that the flow writes.
func (f Flow) Writes() []string {
	var names []string
	for _, step := range f.Steps {
		if step.Write != nil {
			names = append(names, step.Write.DataSource)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Uses reports whether the flow reads or writes a data source.
func (f Flow) Uses(dataSource string) bool {
	return slices.Contains(f.Reads(), dataSource) || slices.Contains(f.Writes(), dataSource)
}

// HasLookup reports whether any step is a lookup.
func (f Flow) HasLookup() bool {
	return slices.ContainsFunc(f.Steps, func(s Step) bool { return s.Lookup != nil })
}

// HasPattern reports whether the flow finds tables by a pattern, so that they may change after it is saved.
func (f Flow) HasPattern() bool {
	return slices.ContainsFunc(f.AllSteps(), func(step Step) bool { return step.Read != nil && step.Read.Pattern != "" })
}

// MaxConnections is the lowest limit that the flow's reads set on a data
// source, or zero if they set none.
func (f Flow) MaxConnections(dataSource string) int {
	lowest := 0
	for _, step := range f.AllSteps() {
		limit := 0
		if step.Read != nil && step.Read.DataSource == dataSource {
			limit = step.Read.Tuning.MaxConnections
		} else if step.Lookup != nil && step.Lookup.DataSource == dataSource {
			limit = step.Lookup.Tuning.MaxConnections
		}
		if limit > 0 && (lowest == 0 || limit < lowest) {
			lowest = limit
		}
	}
	return lowest
}
