package graph

// Revision is the latest change that was made to a flow in place. Its progress
// notes the number that it has run under, and so knows of a change that it has yet to make.
type Revision struct {
	Number int `json:"number"`
	// Afresh is the number of the latest revision for which no progress can be kept.
	Afresh int `json:"afresh,omitempty"`
	// Agreed has what the user has been shown, and has agreed to.
	Agreed []Loss `json:"agreed,omitempty"`
}

// Loss is a column of a target that a change drops or narrows.
type Loss struct {
	// Table is the target, as "DB.table".
	Table  string `json:"table"`
	Column string `json:"column"`
	// What is "dropped", or says how the type changes.
	What string `json:"what"`
}

// AgreedIn names the columns of a target that may be dropped or narrowed.
func (r Revision) AgreedIn(table string) (columns []string) {
	for _, loss := range r.Agreed {
		if loss.Table == table {
			columns = append(columns, loss.Column)
		}
	}
	return columns
}

// Logic is the step without its tuning, and without the tables and streams that it reads or writes.
func (s Step) Logic() Step { return logic(Flow{Steps: []Step{s}})[0] }
