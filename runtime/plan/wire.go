package plan

import "tap/runtime/dataflow"

// Wire adds the route to a flow, in which each input is then the source of its ID.
// operator gives the one for a stage: mostly [Stage.New]'s, and for a write its own.
func (r *Route) Wire(flow *dataflow.Flow, operator func(Stage, *dataflow.Relation) dataflow.Operator) {
	r.wire(flow, operator, []int{r.Root.Step})
}

// wire adds a stage's sides after its first input, so that what is put into them may depend on that.
func (r *Route) wire(flow *dataflow.Flow, operator func(Stage, *dataflow.Relation) dataflow.Operator, steps []int) *dataflow.Node {
	last := &flow.AddSource(r.Root.Relation(), steps).Node
	for _, stage := range r.Stages {
		inputs := []*dataflow.Node{last}
		for _, side := range stage.Sides {
			inputs = append(inputs, side.wire(flow, operator, nil))
		}
		last = flow.Add(dataflow.Spec{Operator: operator(stage, last.Relation), Steps: stage.Steps, Relation: stage.Relation}, inputs...)
	}
	return last
}

// Relation describes the input's rows to a dataflow.
func (in Input) Relation() *dataflow.Relation {
	return &dataflow.Relation{ID: in.ID, Name: in.Name.String(), Table: in.Name.Table, Key: in.Table.Key, Retries: in.Retries, Sequential: in.Table.Sequential}
}

// Targets lists those that the route writes.
func (r *Route) Targets() (targets []*Target) {
	for _, stage := range r.Stages {
		if stage.Target != nil {
			targets = append(targets, stage.Target)
		}
	}
	return targets
}
