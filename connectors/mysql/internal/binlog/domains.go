package binlog

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	wire "github.com/go-mysql-org/go-mysql/mysql"
	"github.com/go-mysql-org/go-mysql/replication"
)

// NoTransactions is MariaDB's GTIDs before the first transaction. The server
// spells that as the empty text, which in a [Point] means unknown.
const NoTransactions = "0-0-0"

// domains is MariaDB's history: the last GTID of each replication domain.
//
// It takes no transaction for a repeat. Sequence numbers go backwards where two
// servers write in one domain, so only the server can tell, as it skips to a GTID.
type domains struct {
	// last is nil until the history is known.
	last    map[uint32]wire.MariadbGTID
	current *replication.MariadbGTIDEvent
	// skipping says that the server skips to the starting point, so that the
	// list at the head of a file may be older.
	skipping bool
}

func parseDomains(text string) (gtids []wire.MariadbGTID, err error) {
	for entry := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		var gtid wire.MariadbGTID
		if _, err := fmt.Sscanf(entry+"\n", "%d-%d-%d\n", &gtid.DomainID, &gtid.ServerID, &gtid.SequenceNumber); err != nil {
			return nil, fmt.Errorf("GTID %q: %w", entry, err)
		}
		if gtid.SequenceNumber != 0 {
			gtids = append(gtids, gtid)
		}
	}
	return gtids, nil
}

func (h *domains) start(text string) error {
	gtids, err := parseDomains(text)
	if text != "" {
		h.replace(gtids)
	}
	return corrupt(err)
}

// replace takes a list in which the latest GTID of a domain comes last.
func (h *domains) replace(gtids []wire.MariadbGTID) {
	h.last = map[uint32]wire.MariadbGTID{}
	for _, gtid := range gtids {
		h.last[gtid.DomainID] = gtid
	}
}

func (h *domains) observe(event replication.Event) (repeated bool, err error) {
	switch event := event.(type) {
	case *replication.MariadbGTIDEvent:
		h.current = event
	case *replication.MariadbGTIDListEvent:
		if !h.skipping {
			h.replace(event.GTIDs)
		}
	}
	return false, nil
}

func (h *domains) gtid() string {
	if h.current == nil {
		return ""
	}
	return h.current.GTID.String()
}

func (h *domains) pass() {
	if h.current != nil && h.last != nil {
		h.last[h.current.GTID.DomainID] = h.current.GTID
	}
	h.current = nil
}

func (h *domains) String() string {
	if h.last != nil && len(h.last) == 0 {
		return NoTransactions
	}
	return h.connectState()
}

// connectState is the history as the server spells it.
func (h *domains) connectState() string {
	var entries []string
	for _, domain := range slices.Sorted(maps.Keys(h.last)) {
		entries = append(entries, fmt.Sprintf("%d-%d-%d", domain, h.last[domain].ServerID, h.last[domain].SequenceNumber))
	}
	return strings.Join(entries, ",")
}

// coversDomains reports whether each GTID of marks has one in list that is as
// late in its domain and, with sameServer, came from the same server.
func coversDomains(list, marks string, sameServer bool) bool {
	have, listErr := parseDomains(list)
	wanted, marksErr := parseDomains(marks)
	return listErr == nil && marksErr == nil && !slices.ContainsFunc(wanted, func(mark wire.MariadbGTID) bool {
		return !slices.ContainsFunc(have, func(gtid wire.MariadbGTID) bool {
			return gtid.DomainID == mark.DomainID && gtid.SequenceNumber >= mark.SequenceNumber && (!sameServer || gtid.ServerID == mark.ServerID)
		})
	})
}
