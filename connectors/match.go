package connectors

import "context"

// Matcher is a source that can search a table by any of its fields.
type Matcher interface {
	Source
	// Match reads the rows that meet every condition, once each and in any order.
	// It may read others too, and ignores a condition that its server cannot test,
	// but short of the limit it never misses a row. It returns an error from emit
	// as it is. emit must not wait for anything, since a lock may be held.
	Match(ctx context.Context, request MatchRequest, emit func([]Record) error) error
}

// MatchRequest asks for the rows of one search.
type MatchRequest struct {
	// Table is as in a [ScanRequest].
	Table      Table
	Conditions []Condition
	// Limit is the most rows to read, and is above zero.
	Limit int
}

// MaxConditionValues is the most values that a [Condition] may have.
const MaxConditionValues = 500

// Condition asks that a field equal one of some values, by the rule of
// [AppendKey]. None of them is null, and they may be of any kinds.
type Condition struct {
	// Field is a column, or a dotted path into one.
	Field  string
	Values []Value
	// Where, if set, is asked for instead, and is met exactly. It is from the
	// [Comparison.Where] of the same source.
	Where string
}
