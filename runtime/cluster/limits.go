package cluster

// What a Temporal service takes by default. It terminates a workflow that passes either.
const (
	// temporalLimit is for one payload or memo.
	temporalLimit = 2 << 20
	// taskLimit is for all that one workflow task sends, with room for what surrounds the payloads.
	taskLimit = 7 << 19
)

// The limits that keep a flow's record under temporalLimit. Each is for all groups together.
const (
	maxSetAside        = 1_000
	maxDefinitionBytes = 256 << 10
	maxLedgerBytes     = 384 << 10
	maxCheckpointBytes = 640 << 10
)

// roomyGroups is how many leases of the largest size leave room in a [runningHistory].
const roomyGroups = 8

// perLease lowers the limit of something that every lease carries, where a flow has many groups.
func perLease(limit, groups int) int { return limit * roomyGroups / max(groups, roomyGroups) }

func remedyForSize(groups int) string {
	if groups > roomyGroups {
		return "split it into fewer groups, or divide its tables among several flows"
	}
	return "divide its tables among several flows"
}
