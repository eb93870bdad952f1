package protocol

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/internal/spell"
)

// State is a Singer state. Each bookmark is a JSON object.
type State struct {
	Bookmarks map[string]json.RawMessage `json:"bookmarks"`
	// strays are the fields of a state that has no "bookmarks", and so may be of another form.
	strays []string
}

// ReadState is [ParseState] of a file.
func ReadState(path string) (State, error) {
	data, err := readDocument(path)
	if err != nil {
		return State{}, fmt.Errorf("read the state: %w", err)
	}
	return ParseState(path, data)
}

// ParseState reads a state, also one still inside a STATE message or Meltano's
// "singer_state". Empty text has no bookmarks. Errors start with name and the line.
func ParseState(name string, data []byte) (State, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		data = []byte("{}")
	}
	d, err := newDocument(name, data)
	if err != nil {
		return State{}, err
	}
	state, err := parseState(d.data)
	if err != nil {
		return State{}, d.locate(err)
	}
	return state, nil
}

func parseState(data []byte) (State, error) {
	var outer map[string]json.RawMessage
	if err := unmarshal("a state", data, &outer); err != nil {
		return State{}, err
	}
	if inner := outer["singer_state"]; inner != nil {
		data = inner
	} else if string(outer["type"]) == `"STATE"` && outer["value"] != nil {
		data = outer["value"]
	}
	var given State
	if err := unmarshal("a state", data, &given); err != nil {
		return State{}, err
	}
	state := State{Bookmarks: map[string]json.RawMessage{}}
	if given.Bookmarks == nil {
		state.strays = strayFields(data)
	}
	for _, stream := range slices.Sorted(maps.Keys(given.Bookmarks)) {
		var bookmark *struct {
			Key string `json:"replication_key"`
		}
		if err := unmarshal("a bookmark", given.Bookmarks[stream], &bookmark); err != nil {
			return State{}, fmt.Errorf("stream %q: %w", stream, within(data, stream, err))
		} else if bookmark != nil {
			state.Bookmarks[stream] = given.Bookmarks[stream]
		}
	}
	return state, nil
}

func strayFields(state []byte) []string {
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(state, &fields) // it has been read as an object already
	delete(fields, "bookmarks")
	delete(fields, "currently_syncing")
	return slices.Sorted(maps.Keys(fields))
}

// within places an error at a field's name, since a short value may stand in many places.
func within(data []byte, field string, err error) error {
	bookmarks := max(bytes.Index(data, []byte(`"bookmarks"`)), 0)
	return partError{data, bookmarks + max(bytes.Index(data[bookmarks:], fmt.Appendf(nil, "%q", field)), 0), err}
}

// ByTable gives the bookmarks by the names of tables, which should be all that
// the source has. It warns of each bookmark that it leaves out.
func (s State) ByTable(tables []string) (bookmarks map[string]json.RawMessage, warnings []string) {
	if len(s.strays) > 0 {
		warnings = append(warnings, fmt.Sprintf(`the state has %.200s but no "bookmarks", so every table starts over`, fmt.Sprintf("%q", s.strays)))
	}
	claims := map[string][]string{}
	for _, id := range slices.Sorted(maps.Keys(s.Bookmarks)) {
		if table, ok := ResolveStream(id, tables); ok {
			claims[table] = append(claims[table], id)
		} else {
			warnings = append(warnings, fmt.Sprintf("the bookmark %q matches no stream%s", id, spell.Hint(id, tables)))
		}
	}
	bookmarks = map[string]json.RawMessage{}
	for _, table := range slices.Sorted(maps.Keys(claims)) {
		ids := claims[table]
		switch {
		case len(ids) == 1:
			bookmarks[table] = s.Bookmarks[ids[0]]
		case slices.Contains(ids, table):
			bookmarks[table] = s.Bookmarks[table]
			warnings = append(warnings, fmt.Sprintf("the bookmarks %q all match %q, so only the one of that name is used", ids, table))
		default:
			warnings = append(warnings, fmt.Sprintf("the bookmarks %q all match %q, so none is used", ids, table))
		}
	}
	return bookmarks, warnings
}

// ResolveStream finds the table that a stream's id means: its name, or another
// tap's "database-table" or "database-schema-table".
func ResolveStream(id string, tables []string) (table string, ok bool) {
	for more := true; more; _, id, more = strings.Cut(id, "-") {
		if slices.Contains(tables, id) {
			return id, true
		}
	}
	return "", false
}
