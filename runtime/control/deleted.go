package control

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"tap/connectors"
	"tap/runtime/deliver"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/plan"
)

const (
	deletedDir = "deleted"
	// deletedFlowFile has the definition of a deleted flow.
	deletedFlowFile = "flow.json"
)

// deletedFlow keeps what a flow knew of its targets, so that a flow which is made
// again takes its own tables back. Its folder has its definition, its ledger and
// what outlasts a reset of its state.
type deletedFlow struct {
	flow  graph.Flow
	dir   string
	owned *deliver.Ownership
}

func ownershipIn(dir string) (*deliver.Ownership, error) {
	return deliver.LoadOwnership(home.File(filepath.Join(dir, home.LedgerFile)))
}

// KeepTargets takes the files of a flow that is being deleted, once its progress has been discarded.
func KeepTargets(h *home.Home, flow graph.Flow) error {
	from, to := h.FlowDir(flow.ID), filepath.Join(h.Dir(), deletedDir, flow.ID)
	if owned, _ := ownershipIn(from); owned == nil || len(owned.Tables) == 0 { // a damaged ledger tells nothing
		return nil
	}
	if err := os.MkdirAll(to, home.DirMode); err != nil {
		return err
	}
	if err := home.WriteFile(filepath.Join(to, deletedFlowFile), flow); err != nil {
		return err
	}
	return moveTargets(from, to)
}

// moveTargets moves what a folder knows of targets. A state that is already there stays.
func moveTargets(from, to string) error {
	err := os.Rename(filepath.Join(from, home.StateDir), filepath.Join(to, home.StateDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Rename(filepath.Join(from, home.LedgerFile), filepath.Join(to, home.LedgerFile))
}

// deletedWriters lists the deleted flows that wrote any of the tables. It passes over what it cannot read.
func deletedWriters(h *home.Home, tables []graph.TableRef) (found []deletedFlow) {
	entries, _ := os.ReadDir(filepath.Join(h.Dir(), deletedDir))
	var olds []deletedFlow
	for _, entry := range entries {
		old := deletedFlow{dir: filepath.Join(h.Dir(), deletedDir, entry.Name())}
		if home.ReadFile(filepath.Join(old.dir, deletedFlowFile), graph.Version, &old.flow) == nil {
			olds = append(olds, old)
		}
	}
	for _, flow := range h.RemovedFlows() {
		olds = append(olds, deletedFlow{flow: flow, dir: h.FlowDir(flow.ID)})
	}
	for _, old := range olds {
		var err error
		if old.owned, err = ownershipIn(old.dir); err != nil {
			continue
		}
		if slices.ContainsFunc(tables, func(table graph.TableRef) bool { return old.owned.Find(table) != nil }) {
			found = append(found, old)
		}
	}
	return found
}

// isMadeAgainAs reports whether a flow has this one's logic, or its name and its source tables.
func (old deletedFlow) isMadeAgainAs(flow graph.Flow) bool {
	roots := func(flow graph.Flow) (all []string) {
		for _, step := range flow.Steps {
			if read := step.Read; read != nil {
				all = append(all, fmt.Sprintf("%q", append([]string{read.DataSource, read.Pattern, read.Query}, read.Tables...)))
			}
		}
		return all
	}
	return graph.Compare(old.flow, flow) == graph.SameLogic || old.flow.Name == flow.Name && slices.Equal(roots(old.flow), roots(flow))
}

// predecessorOf finds the deleted flow whose place a flow that has never run takes, or gives -1.
func predecessorOf(h *home.Home, olds []deletedFlow, flow graph.Flow) int {
	if _, err := os.Stat(filepath.Join(h.FlowDir(flow.ID), home.LedgerFile)); err == nil {
		return -1
	}
	return slices.IndexFunc(olds, func(old deletedFlow) bool { return old.isMadeAgainAs(flow) })
}

// checkDeleted asks what is meant, where a flow would write a table that still has the rows of another, deleted one.
func checkDeleted(ctx context.Context, h *home.Home, flow home.SavedFlow) error {
	olds := deletedWriters(h, flow.Targets)
	if i := predecessorOf(h, olds, flow.Flow); i >= 0 {
		olds = slices.Delete(olds, i, i+1)
	}
	if len(olds) == 0 {
		return nil
	}
	conns := plan.NewConnections(flow.Flow, h.Connector(nil))
	defer func() { _ = conns.Close() }()            // nothing was written
	planned, _ := plan.Build(ctx, flow.Flow, conns) // other checks report its faults, and those below
	var findings connectors.Findings
	for _, target := range planned.Targets {
		ref, _ := conns.Ref(ctx, target.Name)
		i := slices.IndexFunc(olds, func(old deletedFlow) bool { return old.owned.Enter(ref).Owned })
		sink, err := conns.Sink(ctx, target.Name.DataSource)
		if i < 0 || err != nil || target.Write.Shared || target.Write.Existing != graph.KeepData {
			continue
		}
		if found, err := connectors.Inspect(ctx, sink, target.Name.Table); err == nil && !found.Empty {
			findings.Add(target.Label, connectors.Problem(connectors.WithRemedy(
				fmt.Errorf("%s has the rows of the deleted flow %q, which read other tables or had another name", target.Name, olds[i].flow.Name),
				"say which is meant: Sink(%q).clean_data() replaces them, and write_to(..., shared=True) keeps them", target.Name)))
		}
	}
	return findings.Err()
}

// InheritTargets is for a flow that is about to run. It gets its tables back if it has
// been made again, and every other deleted flow loses its claim on them.
func InheritTargets(h *home.Home, id string) error {
	saved, _ := h.SavedFlows() // the flow itself could be read
	self := slices.IndexFunc(saved, func(flow home.SavedFlow) bool { return flow.ID == id })
	if self < 0 {
		return nil
	}
	flow := saved[self]
	olds := deletedWriters(h, flow.Targets)
	predecessor := predecessorOf(h, olds, flow.Flow)
	for i, old := range olds {
		var err error
		old.owned.Tables = slices.DeleteFunc(old.owned.Tables, func(e *deliver.Entry) bool { return i == predecessor || slices.Contains(flow.Targets, e.Table) })
		if i == predecessor {
			err = moveTargets(old.dir, h.FlowDir(id))
		}
		if err == nil && len(old.owned.Tables) == 0 {
			err = home.RemoveDir(old.dir)
		} else if err == nil {
			err = old.owned.Save()
		}
		if err != nil {
			return fmt.Errorf("take over the tables of the deleted flow %q: %w", old.flow.Name, err)
		}
	}
	return nil
}
