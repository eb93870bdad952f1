package cluster

import (
	"fmt"
	"slices"
	"time"

	"tap/runtime/control"
	"tap/runtime/deliver"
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
	// Patience is how often workers may decline a group before its start has failed.
	Patience int `json:"patience"`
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
	// Figures has no Error, as that is in Fault.
	Figures control.Status `json:"figures"`
	Fault   *fault         `json:"fault,omitempty"`
	Outcome outcome        `json:"outcome,omitempty"`
	// Began means that some holder has been ready since the flow was started,
	// and Lost counts the leases that have run out since then.
	Began bool `json:"began,omitempty"`
	Lost  int  `json:"lost,omitempty"`
	// Holder is set only in a heartbeat, or the result of a lease.
	Holder holding `json:"holder,omitzero"`
}

// holding is the part of a group's progress that ends with a lease.
type holding struct {
	Worker string `json:"worker"`
	// Inbox is the task queue on which a holder that is ready takes questions.
	Inbox string `json:"inbox,omitempty"`
	// CaughtUp is the highest ticket for which the flow has caught up.
	CaughtUp int `json:"caught_up,omitempty"`
	// Deeds are the holder's changes to the record's ledger.
	Deeds deliver.MemoryLedger `json:"deeds,omitempty"`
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

// absorb takes in what a holder has reported.
func (r *record) absorb(latest progress) (err error) {
	if latest.Group < 0 || latest.Group >= len(r.Groups) {
		return fmt.Errorf("the flow has no group %d", latest.Group)
	}
	if latest.Holder.Deeds != nil {
		if r.Ledger, err = r.Ledger.With(latest.Holder.Deeds); err != nil {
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
