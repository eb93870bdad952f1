package connectors

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
)

// Fitter is a sink that can make a table fit a flow's new definition in place. Readers never
// find the table empty or missing, and it keeps its indexes, its grants and the views on it.
//
// A flow calls BeginFit, writes its rows again, and calls EndFit. Both go by the table as they
// find it, so either may be repeated after a crash. No write is under way during a call.
type Fitter interface {
	Sink
	// PlanFit says what the other two would do, or why they cannot. It changes nothing.
	PlanFit(ctx context.Context, fit Fit) (FitPlan, error)
	// BeginFit makes the changes that lose nothing, after which the old definition can still write the table.
	BeginFit(ctx context.Context, fit Fit) error
	// EndFit makes the others. If there is a stand-in, its rows replace the table's at one moment, and it stays.
	EndFit(ctx context.Context, fit Fit) error
}

// Fit is what a table is to become.
type Fit struct {
	// Spec has the Memo and the Written fields of the table as it is.
	Spec TargetSpec
	// FormerKey is the key that the flow has written the table by, if that is known.
	FormerKey []string
	// Agreed names the columns that may be dropped, narrowed or given another type.
	Agreed []string
	// Revised means that the flow's definition has changed, so that rows with no key are all replaced.
	Revised bool
	// StandIn, unless empty, is a [StandInName] under which the flow loads the rows that replace the table's.
	StandIn string
}

// FitPlan is the work of a [Fit].
type FitPlan struct {
	// Creates means that the table is missing, and that Statements make it.
	Creates bool
	// Rekeys means that the table gets another key. NeedsStandIn means that the new
	// rows cannot be written among the old ones, for that or another reason.
	Rekeys, NeedsStandIn bool
	// Statements are in the order in which they are run.
	Statements []string
	Losses     []Loss
	Notes      []string
}

// Loss is what a change takes from a column, if the user agrees.
type Loss struct {
	Column string `json:"column"`
	// What is such as "dropped", or "narrowed from varchar(40) to varchar(10)".
	What string `json:"what"`
	// Required means that the change cannot be made without it. Otherwise the column can stay as it is.
	Required bool `json:"required,omitempty"`
}

// RetypeError refuses a [Fit] that needs a column to get another type, and lacks it in Agreed.
type RetypeError struct {
	Table, Column string
	// Types is such as "from integer to text".
	Types string
}

func (e RetypeError) Error() string {
	return fmt.Sprintf("column %q of table %q would have to go %s, and that has not been agreed to", e.Column, e.Table, e.Types)
}

const standInPrefix = "_tap_next_"

// StandInName is that of the table in which a flow loads the rows that are to replace another's.
func StandInName(table string) string {
	sum := sha256.Sum256([]byte(table))
	return fmt.Sprintf("%s%x", standInPrefix, sum[:8])
}

// IsStandIn reports whether a name is a [StandInName]. [Conn.Tables] leaves those out.
func IsStandIn(table string) bool { return strings.HasPrefix(table, standInPrefix) }
