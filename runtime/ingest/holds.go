package ingest

import (
	"context"
	"fmt"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// hold is what a server keeps its log with for the flow. It is stored, since the
// data source may lead elsewhere by the time that the flow would release it.
type hold struct {
	connectors.Hold
	DataSource string `json:"data_source"`
	Server     string `json:"server"`
}

func (h hold) String() string {
	return fmt.Sprintf("%s does not reach the server that the flow read at %s, where %s holds back the log until it is removed\n  %s",
		h.DataSource, h.Address, h.Name, h.Removal)
}

// noteHold is for a source that has been found to have the flow's log.
func (s *source) noteHold() {
	if retainer, retains := s.conn.(connectors.Retainer); retains {
		s.Hold = nil
		if own := retainer.OwnHold(s.config.Flow.ID); own.Name != "" {
			s.Hold = &hold{own, s.name, s.Identity.Server}
		}
	}
}

// explain adds the hold, if any, to a refusal to go on at another server.
func (h *hold) explain(refusal error, now connectors.Identity) error {
	if h == nil || h.Server == now.Server {
		return refusal
	}
	return connectors.WithRemedy(refusal, "%s", h)
}

// isReached goes by the address too, since a promoted standby has the identity
// of its primary but none of the flow's holds.
func (h hold) isReached(ctx context.Context, conns *plan.Connections, consumer string) bool {
	conn, _ := conns.Conn(ctx, h.DataSource) // none is no retainer
	retainer, retains := conn.(connectors.Retainer)
	if !retains {
		return false
	}
	if identity, err := conns.Identity(ctx, h.DataSource); err != nil || identity.Server != h.Server {
		return false
	}
	_, holds, _ := retainer.Retained(ctx, consumer) // a failure leaves it to the address
	return holds || retainer.OwnHold(consumer).Address == h.Address
}

// LeftBehind tells of what a flow holds on servers that [Release] would not reach.
func LeftBehind(ctx context.Context, store *state.Store, flow graph.Flow, connect plan.Connect) (warnings []string, err error) {
	sources, err := state.List[sourceProgress](store, sourcesSpace)
	conns := plan.NewConnections(flow, connect)
	defer func() { _ = conns.Close() }() // nothing was written
	for _, source := range sources {
		if source.Hold != nil && !source.Hold.isReached(ctx, conns, flow.ID) {
			warnings = append(warnings, source.Hold.String())
		}
	}
	return warnings, err
}
