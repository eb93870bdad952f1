package plan

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/mask"
)

// MaskMethod is the Method of a stage that masks.
const MaskMethod = "mask"

// masks is what a plan has learnt of its flow's masks.
type masks struct {
	steps []graph.Step
	usage mask.Usage
	// keys has each mask's key, read once so that the whole plan has the same.
	keys map[*graph.Mask]mask.Key
}

func newMasks(flow graph.Flow) masks {
	m := masks{keys: map[*graph.Mask]mask.Key{}}
	for _, step := range flow.AllSteps() {
		if step.Mask != nil {
			m.steps, m.keys[step.Mask] = append(m.steps, step), mask.ReadKey(*step.Mask)
		}
	}
	return m
}

// CheckMaskKeys refuses a key that cannot be read. A plan without it can be looked at, but not run.
func (p *Plan) CheckMaskKeys() (findings connectors.Findings) {
	for _, step := range p.masks.steps {
		findings.Add(step.Label(), p.masks.keys[step.Mask].Check())
	}
	return findings
}

// CheckMasks is CheckMaskKeys for a new definition, and also refuses each name that matches nothing.
// A flow that runs goes on without a masked table or column that has been dropped.
func (p *Plan) CheckMasks() connectors.Findings {
	findings := p.CheckMaskKeys()
	for _, step := range p.masks.steps {
		findings.Add(step.Label(), p.masks.usage.Check(step.Mask))
	}
	return findings
}

// planMasker checks some rules against the rows that they are for.
func (b *builder) planMasker(rules *mask.Rules, in node.Layout) *mask.Masker {
	for _, problem := range rules.Check(in).Problems {
		if !slices.ContainsFunc(b.findings.Problems, func(known error) bool { return known.Error() == problem.Error() }) {
			b.findings.Refuse(problem)
		}
	}
	return b.masker(rules, in)
}

func (b *builder) masker(rules *mask.Rules, in node.Layout) *mask.Masker {
	b.plan.masks.usage.Note(rules, in)
	return mask.Plan(rules, in, func(of *graph.Mask) mask.Key { return b.plan.masks.keys[of] })
}

// planInputMask gives an input the masks of its way, if it has any.
func (b *builder) planInputMask(in *Input, way []mask.Hop) {
	rules := mask.On(in.Name.Table, way)
	if rules == nil {
		return
	}
	in.Mask = b.planMasker(rules, layoutOf(*in))
	if key := in.Stream.ReplicationKey; in.Mode.IsIncremental() && key != "" && rules.For(key) != nil {
		b.refuse(in.Label, connectors.WithRemedy(fmt.Errorf("%q is masked, and is the replication key of %s, whose last value a flow keeps and shows", key, in.Name),
			"read the table by another key or whole, or do not mask this one"))
	}
}

// addMask ends a route's unmasked stages, whose rows can then be shown only through the masker.
func (r *Route) addMask(m *mask.Masker, unmaskedFrom int) {
	for i := unmaskedFrom; i < len(r.Stages); i++ {
		r.Stages[i].Hide = m.Hide
	}
	r.Stages = append(r.Stages, Stage{Method: MaskMethod, New: m.New})
	r.signature = sign(r.signature, m.Stamps())
}

// maskRoot masks the table's rows, as the steps so far have left them, if that is still to be done.
func (r *routeBuilder) maskRoot() {
	if !r.isUnmasked {
		return
	}
	r.isUnmasked = false
	m := r.masker(r.Root.Mask.Rules, r.layout)
	r.addMask(m, 0)
	r.layout, r.hasMaskedKey = m.Out, m.CoverKey(layoutOf(r.Root))
}

// maskMade masks the fields that the route's last stage has computed, by the steps from first to last.
func (r *routeBuilder) maskMade(first, last int) {
	if r.Root.Mask == nil || r.isUnmasked {
		return
	}
	if rules := r.Root.Mask.ForMadeBy(first, last); rules != nil {
		m := r.planMasker(rules, r.layout)
		if made := &r.Stages[len(r.Stages)-1]; made.Relation != nil && made.Relation.Hide == nil {
			made.Relation.Hide, r.hasMaskedKey = m.HideKey, m.CoverKey(r.layout)
		}
		r.addMask(m, len(r.Stages)-1)
		r.layout = m.Out
	}
}

// maskSide masks the table of a lookup.
func (r *routeBuilder) maskSide(side *Route, in node.Layout) node.Layout {
	m := r.masker(side.Root.Mask.Rules, in)
	side.addMask(m, 0)
	out := m.Out
	if m.CoverKey(in) {
		out.Key = nil // the join must not find a child by the key that it was read by
	}
	return out
}

// checkMaskedJoin refuses a lookup at the route's step i that masks would keep from matching.
func (r *routeBuilder) checkMaskedJoin(i int, child node.Layout) {
	step := r.way[i].Step
	for _, pair := range step.Lookup.Relation {
		left, isLeftKnown := r.layout.Require(pair[0], new(connectors.Findings))
		right, isRightKnown := child.Require(pair[1], new(connectors.Findings))
		if isLeftKnown && isRightKnown {
			r.findings.Add(step.Label(), mask.CheckJoin(left, right, mask.IsAhead(r.way[i:])))
		}
	}
}

// noteMask stands for a mask at its place, to which the rows come masked.
func (r *routeBuilder) noteMask(step graph.Step) {
	if last := len(r.Stages) - 1; last >= 0 && r.Stages[last].Method == MaskMethod && r.Stages[last].Steps == nil {
		r.Stages[last].Steps = []int{step.Index}
		return
	}
	pass := func(_ context.Context, _ *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
		return append(out, row), nil
	}
	op := &node.Op{Out: r.layout, NewFunc: node.Stateless(pass), ChangedFields: func(changed []string) []string { return changed }}
	r.Stages = append(r.Stages, rowWise(MaskMethod, op, step.Index))
}

// describeMasks tells a target how the route's rows are masked, and refuses a key that the masks leave nothing of.
func (r *routeBuilder) describeMasks(target *Target, table connectors.Table) (err error) {
	for _, in := range r.allInputs() {
		if in.Mask == nil {
			continue
		}
		for _, stamp := range in.Mask.Stamps() {
			if !slices.ContainsFunc(target.Masks, func(known mask.Stamp) bool { return reflect.DeepEqual(known, stamp) }) {
				target.Masks = append(target.Masks, stamp)
			}
		}
	}
	target.HasMaskedKey = target.HasMaskedKey || r.hasMaskedKey
	for _, column := range table.Columns {
		method := graph.MaskMethod(column.Origin.Mask)
		if method == "" || !slices.Contains(table.Key, column.Name) {
			continue
		}
		target.HasMaskedKey = true
		if method.IsConstant() && !slices.Contains(r.grouped, column.Name) {
			err = errors.Join(err, connectors.WithRemedy(fmt.Errorf("%q is part of the key of %s, and the mask gives every row the same value there", column.Name, target.Name),
				`mask it with "hash", or name another key with pk=[...]`))
		}
	}
	// Claims find a row by its masked key, and tell when two rows have come to share one.
	target.OwnKeys = target.OwnKeys || target.HasMaskedKey
	return err
}
