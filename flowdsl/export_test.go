package flowdsl

import "tap/runtime/graph"

// Built is the graph of the flow that a global holds, saved or not.
func (s *Session) Built(variable string) graph.Flow { return s.scope.Globals[variable].(*flow).graph() }
