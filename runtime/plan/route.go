package plan

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/deadletter"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/js"
	"tap/runtime/node/mask"
	"tap/runtime/node/py"
	"tap/runtime/node/sqlexpr"
	"tap/runtime/node/unwind"
)

// routeBuilder is a route so far, and what its steps have done to the rows.
type routeBuilder struct {
	*builder
	*scope
	Route
	layout         node.Layout
	prefix, suffix string
	// key is that of the last stage's relation.
	key []string
	// grouped has the present names of the fields that rows were grouped by, in which null is a value like any other.
	grouped []string
	// statePrefix starts the names of the state of the stages to come, and the IDs of their inputs.
	statePrefix string
	lookups     int
	// stateful counts the stages of each kind that keep state.
	stateful map[string]int
	// summary is the ID of the last summarising stage's relation. roots has the source tables of
	// the rows, and merges means that a stage has taken, or may take, those of several.
	summary string
	roots   []Input
	merges  bool
	// way has the route's steps, and any beyond its chain. isUnmasked means that the rows have yet to come
	// to their mask, and hasMaskedKey that it may have changed what key names.
	way                      []mask.Hop
	isUnmasked, hasMaskedKey bool

	selective, multiplied, scripted bool
	// rewritten is [Target.rewritten].
	rewritten []connectors.Origin
}

func (b *builder) route(ctx context.Context, within *scope, root Input, steps []graph.Step) *routeBuilder {
	b.refuseIgnoredDeletes(root, steps)
	r := &routeBuilder{builder: b, scope: within, Route: Route{Root: root}, layout: layoutOf(root), key: root.Table.Key, statePrefix: root.ID, stateful: map[string]int{}}
	r.way = slices.Concat(mask.Hops(steps), within.beyond)
	b.planInputMask(&r.Root, r.way)
	if op := selection(&r.Root); op != nil {
		r.layout, r.Stages = op.Out, []Stage{rowWise("catalog", op)}
	}
	r.roots, r.signature = []Input{r.Root}, readSignature(root)
	b.noteTexts(root)
	r.addSteps(ctx, steps)
	r.Live = r.Live || b.flow.FollowsChanges() || slices.ContainsFunc(r.allInputs(), func(in Input) bool { return in.Mode.IsIncremental() })
	r.allowRetries()
	return r
}

// addSteps stops at a step at which another route takes the rows over.
func (r *routeBuilder) addSteps(ctx context.Context, steps []graph.Step) {
	// A chain's rows go into a join.
	isJoined := r.isChain || slices.ContainsFunc(steps, func(step graph.Step) bool { return step.Lookup != nil })
	firstUse := slices.IndexFunc(steps, func(step graph.Step) bool { return !onlyChoosesFields(step) })
	unmasked := 0
	if r.Root.Mask != nil {
		unmasked, r.isUnmasked = r.Root.Mask.Unmasked(layoutOf(r.Root)), true
	}
	for i := 0; i < len(steps); i++ {
		step := steps[i]
		if i == unmasked {
			r.maskRoot()
		}
		if i == firstUse {
			r.Stages = append(r.Stages, rowWise(ReadCheck, readCheck(r.layout, nil, isJoined)))
		}
		// With pk= on every write to come, the key needs no protection.
		if !writesByOwnKey(steps[i:]) {
			r.layout.Key = nil
		}
		switch {
		case step.RenameTable != nil:
			r.prefix, r.suffix = step.RenameTable.Prefix+r.prefix, r.suffix+step.RenameTable.Suffix
		case step.Lookup != nil:
			r.addLookup(ctx, i)
		case step.Mask != nil:
			r.noteMask(step)
		case step.Write != nil:
			r.addWrite(step)
		case step.Summarises():
			if step.Top != nil {
				r.prepareTop(step, steps[i+1:])
			}
			merged, goesOn := r.meet(step)
			if !goesOn {
				return
			}
			first := i
			if isPair(steps[i:]) {
				i++
			}
			r.addSummary(steps[first:i+1], merged)
			r.maskMade(first, i)
		default:
			r.addOp(step)
			r.maskMade(i, i)
		}
	}
	r.maskRoot() // a chain may end before its rows are masked
}

// addStage names the state of a stage by its kind, and its number among those of the route.
func (r *routeBuilder) addStage(kind string, stage Stage) *Stage {
	stage.State, stage.signature = fmt.Sprintf("%s/%s %d", r.statePrefix, kind, r.stateful[kind]), r.signature
	r.stateful[kind]++
	if stage.Relation != nil {
		stage.Relation.ID, r.key = stage.State, stage.Relation.Key
	}
	r.Stages = append(r.Stages, stage)
	return &r.Stages[len(r.Stages)-1]
}

func rowWise(method string, op *node.Op, steps ...int) Stage {
	return Stage{Method: method, Steps: steps, New: func(env dataflow.Env, _ string) dataflow.Operator { return dataflow.RowWise(env, method, op) }}
}

// allowRetries gives a row that depends on others a second chance, as it may have been read ahead
// of them. A sequential table has to be read whole, which is worth it only if another may be at fault.
func (r *routeBuilder) allowRetries() {
	retries := 1
	if r.lookups > 0 {
		retries = deadletter.MaxRetries
	}
	allow := func(in *Input, rereads bool) {
		if len(in.Table.Key) > 0 && (!in.Table.Sequential || rereads) {
			in.Retries = retries
		}
	}
	allow(&r.Root, r.lookups > 0 && r.Live)
	for _, stage := range r.Stages {
		for _, side := range stage.Sides {
			allow(&side.Root, false)
		}
	}
}

func layoutOf(input Input) node.Layout {
	return node.Layout{Source: input.Name.String(), Columns: withOrigins(input), Key: input.Table.Key, Open: input.Table.Open}
}

func (r *routeBuilder) addOp(step graph.Step) {
	op, findings := planOp(step, r.layout)
	r.findings.Add(step.Label(), findings)
	if r.isUnmasked {
		op = mask.Quieten(op)
	}
	if op.ChangedFields == nil {
		r.needWholeRows(step)
	}
	r.noteRewrites(step, r.layout)
	r.layout, r.signature = op.Out.Losing(r.layout, fateIn(step)), sign(r.signature, step.Logic())
	if step.Rename != nil {
		r.grouped = renamed(r.grouped, step.Rename.Pairs)
	}
	r.Root.Matching.Unpads = r.Root.Matching.Unpads || op.Unpads
	r.selective = r.selective || op.Drops
	r.multiplied = r.multiplied || op.Multiplies
	r.scripted = r.scripted || step.JS != nil || step.Py != nil
	r.Stages = append(r.Stages, rowWise(step.Method(), &op, step.Index))
}

// fateIn says what a step has done with a field that its results lack.
func fateIn(step graph.Step) func(path string) string {
	return func(path string) string {
		if step.Rename != nil {
			return fmt.Sprintf("it has been renamed to %q", step.Rename.PathAfter(path))
		}
		return step.Method() + " has removed it"
	}
}

func renamed(names []string, pairs [][2]string) []string {
	next := slices.Clone(names)
	for _, pair := range pairs {
		if i := slices.Index(names, pair[0]); i >= 0 {
			next[i], _ = graph.TopLevelName(pair)
		}
	}
	return next
}

func planOp(step graph.Step, in node.Layout) (node.Op, connectors.Findings) {
	switch {
	case step.Filter != nil:
		return sqlexpr.Filter(*step.Filter, in)
	case step.RowFilter != nil:
		return js.RowFilter(*step.RowFilter, in)
	case step.JS != nil:
		return js.Script(*step.JS, in)
	case step.AddFields != nil:
		return js.AddFields(*step.AddFields, in)
	case step.Py != nil:
		return py.Script(*step.Py, in)
	case step.Rename != nil:
		return fields.Rename(*step.Rename, in)
	case step.Include != nil:
		return fields.Include(*step.Include, in)
	case step.Exclude != nil:
		return fields.Exclude(*step.Exclude, in)
	case step.ExcludeType != nil:
		return fields.ExcludeType(*step.ExcludeType, in)
	case step.AdjustTime != nil:
		return fields.AdjustTime(*step.AdjustTime, in)
	case step.AddDate != nil:
		return fields.AddDate(*step.AddDate, in)
	case step.TypeAdjust != nil:
		return fields.TypeAdjust(*step.TypeAdjust, in)
	case step.Unwind != nil:
		return unwind.Plan(*step.Unwind, in)
	default:
		return node.Op{Out: in}, connectors.Problem(errors.New("the step is of no known kind"))
	}
}

func (r *routeBuilder) needWholeRows(step graph.Step) {
	if r.Root.Read.ChangedOnly {
		r.refuse(step.Label(), connectors.WithRemedy(errors.New("this node needs whole rows"), "leave out disable_filling_modified_data()"))
	}
}

// ReadCheck is the Method of the stage that rejects a row with a value that its
// source could not read. It comes after the steps that only choose fields, so
// that a flow need not mend a column which it leaves out.
const ReadCheck = "read_from"

// onlyChoosesFields reports whether a step looks at no value, or sees for itself to one that cannot be read.
func onlyChoosesFields(step graph.Step) bool {
	return step.Mask != nil || step.Include != nil || step.Exclude != nil || step.Rename != nil && !step.Rename.Lifts() || step.RenameTable != nil
}

// readCheck is the operator that rejects a row with an unreadable value in a
// field that needs picks. A nil needs picks them all.
//
// An ambiguous part of a key takes its reading instead. The row then has a key of
// its own, so its target is tracked, and two rows that read alike clash there. A
// join finds rows by their source keys, so for one only a null will do.
func readCheck(layout node.Layout, needs func(field string) bool, isJoined bool) *node.Op {
	check := func(_ context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		if row.CheckReadable(nil) != nil {
			for i, v := range row.Values {
				if reading, ok := v.Reading(); ok && (reading.IsNull() || !isJoined) {
					row = row.With(row.Names[i], reading)
				}
			}
			if err := row.CheckReadable(needs); err != nil {
				return out, err
			}
		}
		return append(out, row), event.Before.CheckReadable(needs)
	}
	return &node.Op{Out: layout, NewFunc: node.Stateless(check), ChangedFields: func(changed []string) []string { return changed }}
}
