package engine

import (
	"context"
	"fmt"
	"slices"

	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/ingest"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// Each session stamps the parts of its plan in the state. When the flow has been changed in
// place, the next one finds the stamps that differ, clears those parts and schedules the reads
// that fill them again. All that commits together, so the state is always that of one definition.

var stampsSpace = state.Named("stamps v1")

// stamp says what made a [plan.Part]. A change that is no revision leaves the number, and so is taken as it comes.
type stamp struct {
	Revision  int      `json:"r,omitempty"`
	Signature string   `json:"s,omitempty"`
	Spaces    [][]byte `json:"c,omitempty"`
}

// reviser brings one session's state in line with the flow's definition.
type reviser struct {
	graph.Revision
	// isPending means that the progress is from before the revision.
	isPending bool
	stamps    map[string]stamp
	// altered has the source tables that the flow saw otherwise than they now are.
	altered map[plan.TableName]bool
	plan.Reloads
}

func newReviser(txn *state.Txn, revision graph.Revision, past flowProgress) *reviser {
	r := &reviser{Revision: revision, isPending: past.precedes(revision.Number), stamps: map[string]stamp{}, altered: map[plan.TableName]bool{}}
	for name := range txn.Scan(stampsSpace, "", "") {
		r.stamps[name], _ = state.Load[stamp](txn, stampsSpace, name)
	}
	return r
}

func (r *reviser) hasChanged(part plan.Part) bool {
	stored, isStamped := r.stamps[part.Name]
	if !isStamped {
		return r.isPending
	}
	return stored.Revision != r.Number && stored.Signature != part.Signature
}

// refreshTables takes up the DDL that the flow has not carried, since the new definition was checked against the tables as they are.
func (r *reviser) refreshTables(ctx context.Context, txn *state.Txn, flow graph.Flow, conns *plan.Connections, catalog *ingest.Catalog) error {
	if !r.isPending {
		return nil
	}
	live, findings := plan.Build(ctx, flow, conns)
	if findings.Err() != nil {
		return findings.Err()
	}
	needsEveryChange := flow.Sync == graph.SyncCDC || live.HasJournal()
	for _, in := range live.Inputs() {
		if catalog.Refresh(txn, in, needsEveryChange) {
			r.altered[in.Name] = true
		}
	}
	return nil
}

// revise clears the parts that cannot be kept, and stamps the plan's.
func (r *reviser) revise(txn *state.Txn, built *plan.Plan) {
	r.Reloads = built.Revise(r.hasChanged, r.altered)
	for _, part := range r.Void {
		r.clear(txn, part.Name)
		for _, space := range part.Spaces {
			txn.ClearIfUsed(space)
		}
	}
	for _, part := range built.Parts() {
		stored := r.stamps[part.Name]
		delete(r.stamps, part.Name)
		next := stamp{Revision: r.Number, Signature: part.Signature, Spaces: stored.Spaces}
		// A table that has left a table_re may have left its entries.
		for _, space := range part.Spaces {
			if !slices.ContainsFunc(next.Spaces, func(listed []byte) bool { return string(listed) == string(space) }) {
				next.Spaces = append(next.Spaces, []byte(space))
			}
		}
		if next.Revision != stored.Revision || next.Signature != stored.Signature || len(next.Spaces) != len(stored.Spaces) {
			state.Save(txn, stampsSpace, part.Name, next)
		}
	}
	// The other stamps stay, with no signature, so that a part which comes back is void.
	for name, stored := range r.stamps {
		if r.isPending && stored.Signature != "" {
			r.clear(txn, name)
			state.Save(txn, stampsSpace, name, stamp{Revision: stored.Revision})
		}
	}
}

func (r *reviser) clear(txn *state.Txn, part string) {
	for _, space := range r.stamps[part].Spaces {
		txn.ClearIfUsed(state.Space(space))
	}
	delete(r.stamps, part)
}

// describe adds to a feed what the revision does to its target.
func (r *reviser) describe(feed *deliver.Feed, t *plan.Target) {
	feed.Revised, feed.Rebuilt = r.Targets[t] != plan.Untouched, r.Targets[t] == plan.Rebuilt
	if r.isPending {
		feed.Agreed = r.AgreedIn(t.Name.String())
	}
}

// scheduleReloads comes before the inputs resume.
func (s *session) scheduleReloads(txn *state.Txn) {
	for _, in := range s.reviser.Inputs {
		s.scheduler.Input(in).Forget(txn)
		s.deadLetters.Forget(txn, in.ID)
	}
	for _, part := range s.reviser.Void {
		s.deadLetters.Forget(txn, part.Name) // a summary's relation has the name of its part
	}
	for _, relation := range s.reviser.Summaries {
		s.pipeline.flow.Refresh(txn, relation)
	}
	for _, t := range s.targets.All {
		if s.reviser.Targets[t.Target] == plan.AllRows && s.Flow.Sync != graph.SyncCDC {
			t.BeginReload(txn, false)
		}
	}
	if s.reviser.isPending {
		s.Log.Info("the flow has been changed", "tables_to_load", len(s.reviser.Inputs), "targets_to_rewrite", len(s.reviser.Targets))
	}
}

// beginAfresh discards the progress that a revision cannot keep. The next session takes the targets over as they are.
func (r *resources) beginAfresh(ctx context.Context) error {
	var progress flowProgress
	var held []string
	err := r.Store.Update(func(txn *state.Txn) error {
		progress, _ = state.Load[flowProgress](txn, flowSpace, "")
		held = ingest.FollowedSources(txn)
		return nil
	})
	if err != nil || !progress.precedes(r.Revision.Afresh) {
		return err
	}
	// The state goes first, so that no crash leaves a position whose changes the source has stopped keeping.
	if err := r.Store.Wipe(flowSpace); err != nil {
		return fmt.Errorf("write state: %w", err)
	}
	ingest.ReleaseSources(ctx, r.Flow, held, r.Connect, r.Log)
	return editProgress(r.Store, func(p *flowProgress) {
		*p = flowProgress{Repeat: true, Checkpoints: p.Checkpoints, Revision: p.Revision}
	})
}
