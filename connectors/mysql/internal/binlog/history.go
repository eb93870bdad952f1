package binlog

import (
	"fmt"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
	"github.com/google/uuid"
)

// history follows the GTIDs of the transactions passed.
type history interface {
	// start takes a point's GTIDs, which are empty if unknown.
	start(gtids string) error
	// observe is shown each event, and reports whether it begins a transaction
	// that was passed before.
	observe(event replication.Event) (repeated bool, err error)
	// gtid is that of the transaction under way, or empty if it has none.
	gtid() string
	// pass adds the transaction under way.
	pass()
	// String is empty if the history is unknown.
	String() string
}

// executedSet is MySQL's history. It is known from a starting point or the head
// of a file, until a transaction comes that has no GTID.
type executedSet struct {
	executed *wire.MysqlGTIDSet
	known    bool
	current  *replication.GTIDEvent
}

func (h *executedSet) start(gtids string) error {
	h.executed = new(wire.NewMysqlGTIDSet())
	if gtids == "" {
		return nil
	}
	return h.include(gtids)
}

func (h *executedSet) include(gtids string) error {
	h.known = true
	return corrupt(h.executed.Update(gtids))
}

func (h *executedSet) observe(event replication.Event) (repeated bool, err error) {
	switch event := event.(type) {
	case *replication.GTIDEvent:
		return h.begin(event), nil
	case *replication.GtidTaggedLogEvent:
		return h.begin(&event.GTIDEvent), nil
	case *replication.PreviousGTIDsEvent:
		return false, h.include(event.GTIDSets)
	default:
		return false, nil
	}
}

// begin notes a transaction, and reports whether it was passed before. That
// happens on a promoted replica, whose log may have another order.
func (h *executedSet) begin(event *replication.GTIDEvent) bool {
	h.current = event
	return event.GNO != 0 &&
		(*h.executed)[uuid.UUID(event.SID)][event.Tag].Contain(wire.IntervalSlice{{Start: event.GNO, Stop: event.GNO + 1}})
}

func (h *executedSet) gtid() string {
	event := h.current
	if event == nil || event.GNO == 0 {
		return ""
	}
	if tag := event.Tag.String(); tag != "" {
		return fmt.Sprintf("%s:%s:%d", uuid.UUID(event.SID), tag, event.GNO)
	}
	return fmt.Sprintf("%s:%d", uuid.UUID(event.SID), event.GNO)
}

func (h *executedSet) pass() {
	switch event := h.current; {
	case event == nil:
	case event.GNO == 0:
		h.known = false
	default:
		h.executed.AddGTIDWithTag(uuid.UUID(event.SID), event.Tag, event.GNO)
	}
	h.current = nil
}

func (h *executedSet) String() string {
	if !h.known {
		return ""
	}
	return h.executed.String()
}
