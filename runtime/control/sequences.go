package control

import (
	"context"
	"fmt"
	"math/big"
	"slices"

	"tap/connectors"
	"tap/runtime/plan"
)

// MovedSequence is a target's sequence after a cutover.
type MovedSequence struct {
	// Name is that of its column, as "DB.table.column", or its own if it stands alone.
	Name string   `json:"name"`
	Next *big.Int `json:"next"`
}

// sequence is one of a data source's.
type sequence struct {
	connectors.Sequence
	dataSource string
	server     connectors.Sequencer
}

func (s sequence) String() string { return s.dataSource + "." + s.Sequence.String() }

func (s sequence) next(ctx context.Context) (*big.Int, error) {
	next, err := s.server.NextValue(ctx, s.Sequence)
	if err != nil {
		return nil, fmt.Errorf("read the sequence of %s: %w", s, err)
	}
	return next, nil
}

// sequenceMove is a target's sequence, and those of the sources that it must get past.
type sequenceMove struct {
	to   sequence
	past []sequence
}

// sequenceMoves is what a cutover does about ids.
type sequenceMoves struct {
	moves []sequenceMove
	// notes tell of the sources' sequences that have no counterpart.
	notes []string
}

func listSequences(ctx context.Context, conns *plan.Connections, dataSources []string) (all []sequence, err error) {
	for _, name := range dataSources {
		conn, err := conns.Conn(ctx, name)
		if err != nil {
			return nil, err
		}
		server, hasSequences := conn.(connectors.Sequencer)
		if !hasSequences {
			continue
		}
		found, err := server.Sequences(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the sequences of %s: %w", name, err)
		}
		for _, one := range found {
			all = append(all, sequence{one, name, server})
		}
	}
	return all, nil
}

func sequencesOf(all []sequence, column connectors.Origin) []sequence {
	return slices.DeleteFunc(slices.Clone(all), func(s sequence) bool {
		return s.Table == "" || column != connectors.Origin{DataSource: s.dataSource, Table: s.Table, Column: s.Column}
	})
}

// pairSequences matches those of columns by where the flow has read the column, and the others by name.
// It refuses a table whose key the source hands out and the target would not.
func pairSequences(ctx context.Context, conns *plan.Connections, planned *plan.Plan) (paired sequenceMoves, err error) {
	sources, err := listSequences(ctx, conns, conns.Flow().Reads())
	if err != nil {
		return paired, err
	}
	targets, err := listSequences(ctx, conns, conns.Flow().Writes())
	if err != nil {
		return paired, err
	}
	var findings connectors.Findings
	for _, target := range planned.Targets {
		conn, _ := conns.Conn(ctx, target.Name.DataSource) // it is open
		if _, hasSequences := conn.(connectors.Sequencer); hasSequences {
			findings.Refuse(paired.addColumns(target, sources, targets))
		}
	}
	for _, from := range sources {
		if from.Table != "" {
			continue
		}
		i := slices.IndexFunc(targets, func(to sequence) bool { return to.Name == from.Name })
		if i >= 0 {
			paired.moves = append(paired.moves, sequenceMove{targets[i], []sequence{from}})
		} else {
			paired.notes = append(paired.notes, fmt.Sprintf("the target has no sequence like %s; create it if the application uses it", from))
		}
	}
	return paired, findings.Err()
}

func (m *sequenceMoves) addColumns(target *plan.Target, sources, targets []sequence) (err error) {
	for _, column := range target.Table.Columns {
		past := sequencesBehind(column, target.DirectRoots, sources)
		own := sequencesOf(targets, connectors.Origin{DataSource: target.Name.DataSource, Table: target.Name.Table, Column: column.Name})
		for _, to := range own {
			m.moves = append(m.moves, sequenceMove{to, past})
		}
		if len(own) > 0 || len(past) == 0 || target.IsJournal() {
			continue
		}
		lack := fmt.Errorf("%s hands out ids, and %s.%s does not, so an insert there must give one", past[0], target.Name, column.Name)
		if slices.Equal(target.Table.Key, []string{column.Name}) {
			err = connectors.WithRemedy(lack, "make it an identity or auto-increment column, or load the table anew with copy_schema()")
		} else {
			m.notes = append(m.notes, lack.Error())
		}
	}
	return err
}

// sequencesBehind passes over a looked-up column. In a union it takes the column
// of that name in each branch, as the plan knows the origin of only one.
func sequencesBehind(column connectors.Column, roots []plan.Input, sources []sequence) (found []sequence) {
	origin := column.Origin
	if !slices.ContainsFunc(roots, func(root plan.Input) bool {
		return root.Name == plan.TableName{DataSource: origin.DataSource, Table: origin.Table}
	}) {
		return nil
	}
	for _, root := range roots {
		origin.DataSource, origin.Table = root.Name.DataSource, root.Name.Table
		found = append(found, sequencesOf(sources, origin)...)
	}
	return found
}

// advance can be repeated, and does no harm to a flow that goes on.
func (m sequenceMoves) advance(ctx context.Context) (moved []MovedSequence, err error) {
	for _, move := range m.moves {
		next, err := move.advance(ctx)
		if err != nil {
			return moved, err
		}
		moved = append(moved, MovedSequence{move.to.String(), next})
	}
	return moved, nil
}

func (m sequenceMove) advance(ctx context.Context) (*big.Int, error) {
	own, err := m.to.next(ctx)
	if err != nil {
		return nil, err
	}
	values := []*big.Int{own} // which takes it past its own column
	for _, from := range m.past {
		next, err := from.next(ctx)
		if err != nil {
			return nil, err
		}
		values = append(values, next)
	}
	for _, next := range values {
		if err := m.to.server.Advance(ctx, m.to.Sequence, next); err != nil {
			return nil, fmt.Errorf("move the sequence of %s: %w", m.to, err)
		}
	}
	return m.to.next(ctx)
}
