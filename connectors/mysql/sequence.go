package mysql

import (
	"context"
	"fmt"
	"math/big"

	"tap/connectors"
)

// sequencer is a [connectors.Sequencer], for AUTO_INCREMENT and for MariaDB's sequences, which all stand alone.
type sequencer struct{ db *pool }

func (q *sequencer) Sequences(ctx context.Context) (sequences []connectors.Sequence, err error) {
	rows, err := q.db.rows(ctx, `SELECT '', TABLE_NAME, COLUMN_NAME FROM information_schema.COLUMNS WHERE TABLE_SCHEMA = DATABASE() AND EXTRA LIKE '%auto_increment%'
		UNION ALL SELECT TABLE_NAME, '', '' FROM information_schema.TABLES WHERE TABLE_SCHEMA = DATABASE() AND TABLE_TYPE = 'SEQUENCE' ORDER BY 1, 2`)
	for _, row := range rows {
		sequences = append(sequences, connectors.Sequence{Name: row[0], Table: row[1], Column: row[2]})
	}
	return sequences, err
}

func (q *sequencer) NextValue(ctx context.Context, sequence connectors.Sequence) (*big.Int, error) {
	var rows [][]string
	err := q.db.withSession(ctx, func(s *session) (err error) {
		if sequence.Table == "" {
			rows, err = s.rows("SELECT next_not_cached_value FROM " + quoteName(sequence.Name))
			return q.db.explainRead(sequence.Name, err)
		}
		if !s.mariaDB { // MySQL would answer from a cache of up to a day ago
			if err := s.exec("SET SESSION information_schema_stats_expiry = 0"); err != nil {
				return err
			}
		}
		rows, err = s.tableFacts(sequence.Table, "IFNULL(AUTO_INCREMENT, 1)")
		return err
	})
	if err != nil {
		return nil, err
	} else if len(rows) == 0 {
		return nil, fmt.Errorf("%s: %w", sequence, connectors.ErrNoTable)
	}
	return connectors.ParseID(rows[0][0])
}

// Advance leaves it to the server to keep AUTO_INCREMENT past the column's values, and a sequence from going back.
func (q *sequencer) Advance(ctx context.Context, sequence connectors.Sequence, next *big.Int) error {
	run := func(table, privilege, statement string) error {
		return q.db.explainWrite(table, privilege, q.db.withSession(ctx, func(s *session) error { return s.exec(statement) }))
	}
	if sequence.Table == "" {
		return run(sequence.Name, "INSERT", fmt.Sprintf("DO SETVAL(%s, %s, 0)", quoteName(sequence.Name), next))
	}
	now, err := q.NextValue(ctx, sequence)
	if err != nil || now.Cmp(next) >= 0 {
		return err
	}
	return run(sequence.Table, "ALTER", fmt.Sprintf("ALTER TABLE %s AUTO_INCREMENT = %s", quoteName(sequence.Table), next))
}
