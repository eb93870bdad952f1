package binlog

import (
	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
)

// history is the set of transactions passed. It is known from a starting point
// or the head of a file, until a transaction comes that has no GTID.
type history struct {
	executed *wire.MysqlGTIDSet
	known    bool
	current  *replication.GTIDEvent
}

func (h *history) start(gtids string) error {
	h.executed = new(wire.NewMysqlGTIDSet())
	if gtids == "" {
		return nil
	}
	return h.include(gtids)
}

func (h *history) include(gtids string) error {
	h.known = true
	return corrupt(h.executed.Update(gtids))
}

// begin notes a transaction, and reports whether it was passed before. That
// happens on a promoted replica, whose log may have another order.
func (h *history) begin(event *replication.GTIDEvent) bool {
	h.current = event
	return event.GNO != 0 &&
		(*h.executed)[uuid.UUID(event.SID)][event.Tag].Contain(wire.IntervalSlice{{Start: event.GNO, Stop: event.GNO + 1}})
}

func (h *history) pass() {
	switch event := h.current; {
	case event == nil:
	case event.GNO == 0:
		h.known = false
	default:
		h.executed.AddGTIDWithTag(uuid.UUID(event.SID), event.Tag, event.GNO)
	}
	h.current = nil
}

func (h *history) String() string {
	if !h.known {
		return ""
	}
	return h.executed.String()
}
