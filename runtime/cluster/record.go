package cluster

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// record is all that the cluster knows of a flow.
type record struct {
	Version int `json:"version"`
	// Revision counts the changes, so that a client cannot undo one that it has not seen.
	Revision   int                  `json:"revision"`
	Definition storedDefinition     `json:"definition"`
	Ledger     deliver.MemoryLedger `json:"ledger,omitempty"`
	Split      split                `json:"split"`
	Groups     []progress           `json:"groups,omitempty"`
	Lease      time.Duration        `json:"lease"`
	// MaxDeclines is how often workers may decline a group before its start has failed.
	MaxDeclines int `json:"patience"`
	// Schedule is the flow's, from a start until the next stop.
	Schedule string `json:"schedule,omitempty"`
	Status   string `json:"status"`
	Stopping bool   `json:"stopping,omitempty"`
	// Fault is what has ended the latest run, or is ending it.
	Fault *fault `json:"fault,omitempty"`
}

// outcome is how a lease has ended.
type outcome string

const (
	// interrupted is a stop, or a worker that is leaving or gone.
	interrupted outcome = ""
	// declined means that the flow did not begin, but that another try may do.
	declined  outcome = "declined"
	failed    outcome = "failed"
	completed outcome = "completed"
)

// progress is one group's part of a record, and the content of its heartbeats.
type progress struct {
	Group int `json:"group"`
	// Checkpoint is a sealed [engine.Checkpoint].
	Checkpoint  []byte `json:"checkpoint,omitempty"`
	HasProgress bool   `json:"has_progress,omitempty"`
	control.Milestones
	Store storeRef `json:"store,omitzero"`
	Log   logTail  `json:"log,omitzero"`
	// Figures has no Error, as that is in Fault.
	Figures control.Status `json:"figures"`
	Fault   *fault         `json:"fault,omitempty"`
	Outcome outcome        `json:"outcome,omitempty"`
	// Began means that some holder has been ready, or has waited for another flow, since the flow was started,
	// and Lost counts the leases that have run out since then.
	Began bool `json:"began,omitempty"`
	Lost  int  `json:"lost,omitempty"`
	// Holder is set only in a heartbeat, or the result of a lease.
	Holder leaseState `json:"holder,omitzero"`
}

// leaseState is the part of a group's progress that ends with a lease.
type leaseState struct {
	Worker string `json:"worker"`
	// Inbox is the task queue on which a holder that is ready takes questions.
	Inbox string `json:"inbox,omitempty"`
	// CaughtUp is the highest ticket for which the flow has caught up.
	CaughtUp int `json:"caught_up,omitempty"`
	// LedgerChanges are the holder's changes to the record's ledger.
	LedgerChanges deliver.MemoryLedger `json:"deeds,omitempty"`
}

// begin starts a run.
func (r *record) begin() {
	r.Status, r.Fault = control.StatusRunning, nil
	for i := range r.Groups {
		group := &r.Groups[i]
		group.Fault, group.Outcome, group.Began, group.Lost = nil, interrupted, false, 0
		group.Figures.Loaded, group.Figures.Retries = false, 0
	}
}

// discard forgets the progress. The next start divides the tables anew.
func (r *record) discard() {
	r.Status, r.Fault, r.Schedule, r.Groups, r.Split = control.StatusEdit, nil, "", nil, split{}
}

// divide gives a flow its groups, unless it has them. No run may begin without.
func (r *record) divide(flow home.SavedFlow) {
	if r.Groups != nil {
		return
	}
	r.Split = newSplit(flow)
	for group := range r.Split.Groups {
		r.Groups = append(r.Groups, progress{Group: group})
	}
}

// merge takes in what a holder has reported.
func (r *record) merge(latest progress) (err error) {
	if latest.Group < 0 || latest.Group >= len(r.Groups) {
		return fmt.Errorf("the flow has no group %d", latest.Group)
	}
	if latest.Holder.LedgerChanges != nil {
		if r.Ledger, err = r.Ledger.With(latest.Holder.LedgerChanges); err != nil {
			return err
		}
	}
	r.Groups[latest.Group] = latest
	return nil
}

func (r *record) all(holds func(progress) bool) bool {
	return !slices.ContainsFunc(r.Groups, func(group progress) bool { return !holds(group) })
}

func (p progress) isComplete() bool { return p.Outcome == completed }

// recordVersion covers all that passes through Temporal, and the order of the workflow's steps.
// Heartbeats and the result of a lease have the version of its assignment.
const recordVersion = 1

var (
	errNewer       = connectors.WithRemedy(errors.New("a newer tap has stored this flow"), "upgrade tap on this machine")
	errOlderWorker = connectors.WithRemedy(errors.New("a worker has an older tap than this machine"), "upgrade the workers first")
)

// decodeUpTo looks at the version first, since a newer one may have any shape.
func decodeUpTo[T any](newest int, stored []byte) (decoded T, err error) {
	var header struct{ Version int }
	if err := json.Unmarshal(stored, &header); err != nil {
		return decoded, err
	} else if header.Version > newest {
		return decoded, errNewer
	}
	err = json.Unmarshal(stored, &decoded)
	return decoded, err
}

// storedDefinition is JSON that the workflow passes on unread, so that an older
// worker cannot drop a part of it.
type storedDefinition = json.RawMessage

// decodeDefinition refuses a field that it does not know, since ignoring one could change what a flow writes.
func decodeDefinition(stored storedDefinition) (definition control.Definition, err error) {
	decoder := json.NewDecoder(bytes.NewReader(stored))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&definition); err != nil {
		return definition, fmt.Errorf("%w: %w", err, errNewer)
	}
	return definition, nil
}

// split divides a flow's tables into groups, by the names of their targets. It
// stays the same for as long as the flow has progress.
type split struct {
	Groups int `json:"groups"`
	// Tables has the group of each table that was known at first.
	Tables map[string]int `json:"tables,omitempty"`
}

// newSplit gives each group a run of about as many tables.
func newSplit(flow home.SavedFlow) split {
	s := split{Groups: max(1, flow.Groups)}
	if !flow.HasPattern() {
		s.Groups = max(1, min(s.Groups, len(flow.Targets)))
	}
	if s.Groups > 1 {
		s.Tables = map[string]int{}
		for i, target := range flow.Targets {
			s.Tables[target.Table] = i * s.Groups / len(flow.Targets)
		}
	}
	return s
}

func (s split) groupOf(table string) int {
	if group, known := s.Tables[table]; known {
		return group
	}
	return int(crc32.ChecksumIEEE([]byte(table)) % uint32(s.Groups))
}

// flowOf is the flow as one group runs it. Each has an id of its own, under
// which its sources keep their logs for it.
func (s split) flowOf(flow graph.Flow, group int) graph.Flow {
	if s.Groups > 1 {
		flow.ID = flow.GroupID(group)
	}
	return flow
}
