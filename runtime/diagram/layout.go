package diagram

import "slices"

// place is where a node is drawn: the lines to the left of its first row, and of any further ones.
type place struct {
	// node is nil for a row that has only lines.
	node        *Node
	mark, under string
}

// layout draws the first branch, and all that follows a union, as a trunk. Each
// other branch runs beside the trunk and then joins it, so two lanes always do.
func (d Diagram) layout() (places []place) {
	trunk := ""
	for i := range d.Nodes {
		node := &d.Nodes[i]
		onward := "  "
		if d.flowsOn(i) {
			onward = "│ "
		}
		switch step := node.step; {
		case step.Read != nil:
			if trunk != "" {
				places = append(places, place{mark: "├─┘"})
			} else if i > 0 && d.isMergedLater(i) {
				trunk = "│ "
			} else if i > 0 {
				places = append(places, place{})
			}
			places = append(places, place{node, trunk + "● ", trunk + onward})
		case step.Union != nil && trunk != "":
			places, trunk = append(places, place{node, "├─┘ ", onward}), ""
		case step.Union != nil, node.Within != nil: // a union of one branch merges nothing
		case step.Lookup != nil:
			places = append(places, d.nest(node, trunk, d.flowsOn(i))...)
		case step.Write != nil:
			places = append(places, place{node, trunk + fork(d.flowsOn(i)) + "▶ ", trunk + onward + "  "})
		default:
			places = append(places, place{node, trunk + "○ ", trunk + onward})
		}
	}
	return places
}

// nest places a lookup, and below it the flow that it looks up and the lookups that are embedded in it.
func (d Diagram) nest(lookup *Node, margin string, onward bool) []place {
	inner := margin + "    "
	if onward {
		inner = margin + "│   "
	}
	var children []*Node
	for i, node := range d.Nodes {
		if node.Within != nil && *node.Within == lookup.Step {
			children = append(children, &d.Nodes[i])
		}
	}
	places := []place{{lookup, margin + fork(onward) + "◀ ", inner}}
	beside := inner + "  "
	if children != nil {
		beside = inner + "│ "
	}
	for _, at := range (Diagram{Nodes: lookup.Chain}).layout() {
		places = append(places, place{at.node, beside + at.mark, beside + at.under})
	}
	for i, child := range children {
		places = append(places, d.nest(child, inner, i < len(children)-1)...)
	}
	return places
}

func fork(onward bool) string {
	if onward {
		return "├─"
	}
	return "└─"
}

// flowsOn reports whether the line through node i goes on to another.
func (d Diagram) flowsOn(i int) bool {
	for _, next := range d.Nodes[i+1:] {
		if next.Within == nil {
			return next.step.Read == nil || d.isMergedLater(i)
		}
	}
	return false
}

func (d Diagram) isMergedLater(i int) bool {
	return slices.ContainsFunc(d.Nodes[i+1:], func(node Node) bool { return node.step.Union != nil })
}
