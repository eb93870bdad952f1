package graph

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// Event is a point in a flow's life that another flow may wait for.
type Event string

// The events, by TapFlow's names.
const (
	EventLoadStart Event = "initial_sync.start"
	EventLoadEnd   Event = "initial_sync.end"
	EventCDCStart  Event = "cdc.start"
	EventCDCEnd    Event = "cdc.end"
	EventEnd       Event = "end"
)

// Events lists the events that a flow of this sync type has, in the order in which they come.
func (s Sync) Events() []Event {
	switch s {
	case SyncFull:
		return []Event{EventLoadStart, EventLoadEnd, EventEnd}
	case SyncCDC:
		return []Event{EventCDCStart, EventCDCEnd, EventEnd}
	default:
		return []Event{EventLoadStart, EventLoadEnd, EventCDCStart, EventCDCEnd, EventEnd}
	}
}

// Dependency is an event of another flow, which is known by its name.
type Dependency struct {
	Flow  string `json:"flow"`
	Event Event  `json:"event"`
}

func (d Dependency) String() string { return d.Flow + "." + string(d.Event) }

// ParseDependency reads text such as "orders.cdc.start". The flow's name may
// have dots, so the event is the longest one that ends the text.
func ParseDependency(text string) (Dependency, error) {
	var events []string
	for _, event := range SyncFullAndCDC.Events() {
		if name, found := strings.CutSuffix(text, "."+string(event)); found && name != "" {
			return Dependency{name, event}, nil
		}
		events = append(events, string(event))
	}
	return Dependency{}, connectors.WithRemedy(fmt.Errorf("%q names no event of a flow%s", text, eventHint(text, events)),
		"write the flow's name, a dot and one of %s", strings.Join(events, ", "))
}

// eventHint tries the last two parts of the text as an event, and then the last one.
func eventHint(text string, events []string) string {
	parts := strings.Split(text, ".")
	for cut := max(1, len(parts)-2); cut < len(parts); cut++ {
		if nearest := spell.Nearest(strings.Join(parts[cut:], "."), events); nearest != "" {
			return fmt.Sprintf("; did you mean %q?", strings.Join(parts[:cut], ".")+"."+nearest)
		}
	}
	return ""
}

// Hint is for a dependency on none of the named flows. A misspelt event that ends
// in "end" is read as a part of the name, so that is tried too.
func (d Dependency) Hint(flows []string) string {
	if dot := strings.LastIndex(d.Flow, "."); dot > 0 && d.Event == EventEnd {
		if stage := spell.Nearest(d.Flow[dot+1:], []string{"initial_sync", "cdc"}); stage != "" {
			return fmt.Sprintf("; did you mean %q?", d.Flow[:dot+1]+stage+".end")
		}
	}
	return spell.Hint(d.Flow, flows)
}

// CheckSync refuses an event that the other flow, being of this sync type, never has.
func (d Dependency) CheckSync(sync Sync) error {
	if slices.Contains(sync.Events(), d.Event) {
		return nil
	}
	reason, instead := "is full_sync() and follows no changes", Dependency{d.Flow, EventEnd}
	if sync == SyncCDC {
		reason, instead.Event = "is only_cdc() and makes no initial load", EventCDCStart
	}
	return connectors.WithRemedy(fmt.Errorf("depend: %s never comes, as the flow %s %s", d, d.Flow, reason), "depend on %q", instead.String())
}

// CheckDepends refuses the events that the flow would wait for in vain, given the other flows.
func (f Flow) CheckDepends(others map[string]Flow) error {
	var problems []error
	for _, dependency := range f.Depends {
		if other, known := others[dependency.Flow]; known && other.Name != f.Name {
			problems = append(problems, dependency.CheckSync(other.Sync))
		}
	}
	if path := f.pathTo(f.Name, others, map[string]bool{}); path != nil {
		cycle := fmt.Errorf("depend: the flow would wait for itself: %s", strings.Join(path, ", "))
		problems = append(problems, connectors.WithRemedy(cycle, "leave out one of these calls of depend"))
	}
	return errors.Join(problems...)
}

// pathTo spells the waits that lead from f to a flow, or is nil if none do.
func (f Flow) pathTo(name string, others map[string]Flow, visited map[string]bool) []string {
	visited[f.Name] = true
	for _, dependency := range f.Depends {
		wait := []string{f.Name + " waits for " + dependency.String()}
		if dependency.Flow == name {
			return wait
		}
		if next, known := others[dependency.Flow]; known && !visited[next.Name] {
			if rest := next.pathTo(name, others, visited); rest != nil {
				return append(wait, rest...)
			}
		}
	}
	return nil
}
