package engine

import (
	"context"
	"slices"

	"tap/runtime/graph"
	"tap/runtime/state"
)

// matchingProgress is how an input's stored rows were compared. It is kept in
// flowSpace, to outlast a pass. Versions that stored none compared text by its bytes.
type matchingProgress struct {
	// Rule is [plan.Matching.Rule].
	Rule string `json:"rule,omitempty"`
}

// rematch reads a known input again if its rows were compared otherwise than they now are.
func (in *input) rematch(txn *state.Txn, known bool) error {
	was, stored := load[matchingProgress](txn, flowSpace, in.ID)
	upgraded := !stored && (known || in.route.progress.Repeat)
	now := matchingProgress{Rule: in.Matching.Rule}
	save(txn, flowSpace, in.ID, now)
	silent := in.route.Flow.Sync == graph.SyncCDC
	switch {
	case known && was.Rule != now.Rule:
		in.route.Log.Info("the lookup now compares its keys otherwise, so its table is loaded again", "table", in.Name)
		in.rejoin(txn, silent)
	case known && upgraded && in.Matching.Unpads && (!silent || len(in.indexes) > 0):
		in.route.Log.Info("a filter now ignores the padding of char columns, so the table is loaded again", "table", in.Name)
		keepsDeleted := in.seesNoDeletes() && !in.isLoading()
		in.scheduleRefresh(txn, refresh{Again: !keepsDeleted, Poll: keepsDeleted, Silent: silent})
	}
	return nil
}

// rejoin loads a lookup's table as if for the first time, and then builds every document again.
func (in *input) rejoin(txn *state.Txn, silent bool) {
	for _, join := range in.route.joins {
		i := slices.IndexFunc(join.children, func(c joinChild) bool { return c.input == in })
		if i < 0 {
			continue
		}
		join.ClearChild(txn, i)
		in.Loaded = false
		in.scheduleRefresh(txn, refresh{Again: true, Silent: silent})
		if silent {
			in.route.root.scheduleRefresh(txn, refresh{Again: true, Silent: true})
		} else if in.route.live {
			join.RebuildAll(txn)
		}
	}
}

func (s *session) checkPlanHolds(ctx context.Context) error {
	ctx, call := s.dog.begin(ctx, "describe the source tables", true)
	defer call.end()
	change, err := s.plan.Outdated(ctx, s.conns)
	if change == "" {
		return err
	}
	s.Log.Info(change + ", so the flow is planned again")
	return errRestart
}

// noteKeyless tells of the tables that the plan leaves out.
func (s *session) noteKeyless() {
	var names []string
	for _, in := range s.plan.Keyless {
		s.Log.Warn("the table has no primary key, so it is left out until it gets one", "table", in.Name)
		names = append(names, in.Name.String())
	}
	s.keyless.Store(&names)
}
