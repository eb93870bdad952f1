package connectors

import (
	"context"
	"math/big"
)

// Sequencer is a database that hands out ids.
type Sequencer interface {
	// Sequences lists one for each column that takes its default from a sequence or is auto-increment,
	// and one for each sequence that no column uses.
	Sequences(ctx context.Context) ([]Sequence, error)
	// NextValue gives the id that comes next, and does not take it.
	NextValue(ctx context.Context, sequence Sequence) (*big.Int, error)
	// Advance moves a sequence on to next, or further if its column has such a value. It never moves
	// one back, and leaves one alone that cannot be set.
	Advance(ctx context.Context, sequence Sequence, next *big.Int) error
}

// Sequence is a source of ids. Table and Column are empty if it stands alone, and Name if it is a part of its table.
type Sequence struct{ Name, Table, Column string }

func (s Sequence) String() string {
	if s.Table == "" {
		return s.Name
	}
	return s.Table + "." + s.Column
}

// ParseID reads a whole number that a server has given for a sequence.
func ParseID(text string) (*big.Int, error) {
	id := new(big.Int)
	return id, id.UnmarshalText([]byte(text))
}
