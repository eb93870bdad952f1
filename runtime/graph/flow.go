// Package graph is a flow's definition as plain, versioned data.
//
// A [Flow] is its steps in the order that the user wrote them. [Flow.Branches]
// reads that list as a graph: one chain of steps for each read_from. The
// package does no I/O, and knows nothing of the tables that a flow names.
package graph

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"tap/connectors"
)

// Version is the format of a stored [Flow] or [DataSource].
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
	ExcludeType *ExcludeType `json:"exclude_type,omitempty"`
	AdjustTime  *AdjustTime  `json:"adjust_time,omitempty"`
	AddDate     *AddDate     `json:"add_date_field,omitempty"`
	TypeAdjust  *TypeAdjust  `json:"type_adjust,omitempty"`
	RenameTable *RenameTable `json:"renameTable,omitempty"`
	Unwind      *Unwind      `json:"unwind,omitempty"`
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

// Label starts a message about this step, as in "orders.star:7:12: lookup".
func (s Step) Label() string {
	if s.Origin == "" {
		return s.Method()
	}
	return s.Origin + ": " + s.Method()
}
