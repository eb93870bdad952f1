package pipe

import (
	"encoding/json"
	"io"
	"maps"
	"time"

	"tap/internal/singer"
)

// A STATE holds every stream's bookmark, so one is written only after this many
// rows, or this long.
const (
	stateRows     = chunkRows
	stateInterval = time.Second
)

// output is a tap's messages, and the state that fits the rows among them.
type output struct {
	*singer.Writer
	// given has the bookmarks that the run began with, by the ids that it writes them under.
	given map[string]json.RawMessage
	// changed has bookmarks that replace those, and are marshalled only for a STATE.
	changed map[string]any
	// rows were written since statedAt.
	rows     int
	statedAt time.Time
}

// newOutput keeps the bookmarks of streams that are not selected, and moves one
// that is under another tap's id to its stream's own.
func newOutput(w io.Writer, state singer.State, selections []singer.Selection, tables []string) (o *output, warnings []string) {
	o = &output{Writer: singer.NewWriter(w), given: map[string]json.RawMessage{}, changed: map[string]any{}, statedAt: time.Now()}
	others := state
	others.Bookmarks = maps.Clone(state.Bookmarks)
	selected := map[string]bool{}
	for _, selection := range selections {
		delete(others.Bookmarks, selection.ID)
		selected[selection.Table.Name] = true
	}
	for id, bookmark := range others.Bookmarks {
		if table, _ := singer.ResolveStream(id, tables); !selected[table] {
			o.given[id] = bookmark
		}
	}
	byTable, warnings := others.ByTable(tables)
	for _, selection := range selections {
		if bookmark, exact := state.Bookmarks[selection.ID]; exact {
			o.given[selection.ID] = bookmark
		} else if bookmark, found := byTable[selection.Table.Name]; found {
			o.given[selection.ID] = bookmark
		}
	}
	return o, warnings
}

// checkpoint writes a STATE if one is due.
func (o *output) checkpoint() error {
	if o.rows < stateRows && time.Since(o.statedAt) < stateInterval {
		return nil
	}
	return o.writeState()
}

func (o *output) writeState() error {
	bookmarks := maps.Clone(o.given)
	for id, bookmark := range o.changed {
		var err error
		if bookmarks[id], err = json.Marshal(bookmark); err != nil {
			return err
		}
	}
	state, err := json.Marshal(singer.State{Bookmarks: bookmarks})
	if err != nil {
		return err
	}
	o.rows, o.statedAt = 0, time.Now()
	return o.State(state)
}
