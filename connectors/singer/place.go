package singer

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"

	"tap/connectors"
	"tap/connectors/singer/protocol"
)

const placeFormat = 1

// place is what is stored for a stream: the tap's state, and what decides
// whether rows that a pass did not send may be deleted. In doubt they stay.
type place struct {
	Format int             `json:"format"`
	State  json.RawMessage `json:"state,omitempty"`
	// Version is the newest table version that the tap has named.
	Version string `json:"version,omitempty"`
	// Loading means that no pass has ended since Version began, so all its rows
	// still count towards [connectors.StreamBatch.Whole].
	Loading   bool `json:"loading,omitempty"`
	Activated bool `json:"activated,omitempty"`
	// Imported means that the next version may have begun in runs that were not seen here.
	Imported bool `json:"imported,omitempty"`
	// Unclaimed means that rows without a version await an ACTIVATE_VERSION, and
	// Uncounted that some of them came in a pass that has ended.
	Unclaimed bool `json:"unclaimed,omitempty"`
	Uncounted bool `json:"uncounted,omitempty"`
	// Rereading means that State is from the midst of a read of the whole table, by a tap that names no versions.
	Rereading bool `json:"rereading,omitempty"`
}

// planReread makes a FULL_TABLE pass with no versions whole, and reports whether it
// starts afresh. The tap then gets no state, by which it might skip rows. One that
// states no method and keeps a bookmark is incremental, whatever it is asked for.
func (p *place) planReread(fullTable, stated bool) (afresh bool) {
	switch {
	case !fullTable || p.Version != "":
		p.Rereading = false
	case p.Rereading && p.State != nil:
	case stated || isBlank(p.State):
		*p = place{Format: placeFormat, Rereading: true}
		return true
	}
	return false
}

// isBlank is true of a state with no value in it, such as {"bookmarks": {"users": {}}}.
func isBlank(state json.RawMessage) bool {
	var fields map[string]json.RawMessage
	if state != nil && json.Unmarshal(state, &fields) != nil {
		return false
	}
	for name, value := range fields {
		if name != "currently_syncing" && !isBlank(value) {
			return false
		}
	}
	return true
}

func decodePlace(stored json.RawMessage) (place, error) {
	if stored == nil {
		return place{Format: placeFormat}, nil
	}
	var p place
	if json.Unmarshal(stored, &p) != nil || p.Format != placeFormat {
		return p, connectors.WithRemedy(errors.New("the stored state is not in a format that this version knows"), "upgrade tap, or reset the flow")
	}
	return p, nil
}

// encode gives nil while there is nothing to remember.
func (p place) encode() json.RawMessage {
	if p.State == nil && p.Version == "" {
		return nil
	}
	stored, _ := json.Marshal(p) // State is valid JSON
	return stored
}

func (c *conn) ExportState(stored json.RawMessage) (json.RawMessage, error) {
	p, err := decodePlace(stored)
	if p.State == nil {
		p.State = json.RawMessage("{}")
	}
	return p.State, err
}

func (c *conn) ImportState(state json.RawMessage) (json.RawMessage, error) {
	if len(state) > protocol.MaxBytes || !json.Valid(state) {
		return nil, fmt.Errorf("the state must be JSON of at most %d MB", protocol.MaxBytes>>20)
	}
	return place{Format: placeFormat, State: state, Imported: true}.encode(), nil
}

// versions follows the table versions of one pass.
type versions struct {
	place
	// sawActivation and sawUnversioned are about this pass alone.
	sawActivation, sawUnversioned bool
}

func beginVersions(p place) versions {
	if p.State == nil {
		// The tap starts over, and owes nothing to earlier rows.
		p.Unclaimed, p.Uncounted = false, false
	}
	return versions{place: p}
}

// record notes a row, and reports whether the table starts afresh before it.
func (v *versions) record(version string) (afresh bool) {
	if version == "" {
		v.sawUnversioned = true
		v.Unclaimed = v.Unclaimed || !v.sawActivation || !v.Loading
		return false
	}
	if !v.isNew(version) {
		return false
	}
	v.begin(version, true)
	return true
}

// activate notes an ACTIVATE_VERSION, and reports whether the table starts afresh.
func (v *versions) activate(version string) (afresh bool) {
	v.sawActivation = true
	if v.isNew(version) {
		// Rows without a version that came just before may be this version's.
		afresh = !v.sawUnversioned && !v.Unclaimed
		v.begin(version, !v.Uncounted)
	}
	v.Activated = v.Activated || version == v.Version
	return afresh
}

func (v *versions) begin(version string, counted bool) {
	v.place = place{Format: placeFormat, State: v.State, Version: version, Loading: counted && !v.Imported}
}

// isNew is false of a version older than the last. Versions are times, as a rule.
func (v *versions) isNew(version string) bool {
	next, nextErr := strconv.ParseInt(version, 10, 64)
	last, lastErr := strconv.ParseInt(v.Version, 10, 64)
	return version != v.Version && (nextErr != nil || lastErr != nil || next > last)
}

// end notes that the pass has ended well, and reports whether it completes a version.
func (v *versions) end() (whole bool) {
	whole = v.Loading && v.Activated || v.Rereading
	v.Uncounted = (v.Uncounted || v.Unclaimed) && !v.sawActivation && !whole
	v.Loading, v.Activated, v.Unclaimed, v.Rereading = false, false, false, false
	return whole
}
