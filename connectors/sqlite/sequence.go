package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"math/big"

	"tap/connectors"
)

// sequencer is a [connectors.Sequencer] for INTEGER PRIMARY KEY. Such a column
// follows its highest value, and can be set further on only with AUTOINCREMENT.
type sequencer struct{ db *database }

// sequencesQuery finds the keys that have no index of their own, and so are the rowid.
const sequencesQuery = `SELECT json_group_array(json_object('Table', t.name, 'Column', c.name) ORDER BY t.name)
	FROM sqlite_master t, pragma_table_info(t.name) c
	WHERE t.type = 'table' AND t.rootpage > 0 AND c.pk = 1 AND NOT EXISTS (SELECT 1 FROM pragma_index_list(t.name) WHERE origin = 'pk')`

func (q *sequencer) Sequences(ctx context.Context) (sequences []connectors.Sequence, err error) {
	var list []byte
	if err := q.db.read(ctx, func(tx *sql.Tx) error { return tx.QueryRowContext(ctx, sequencesQuery).Scan(&list) }); err != nil {
		return nil, err
	}
	err = json.Unmarshal(list, &sequences)
	return sequences, err
}

func hasAutoincrement(ctx context.Context, tx *sql.Tx, table string) (has bool, err error) {
	err = tx.QueryRowContext(ctx, `SELECT sql LIKE '%AUTOINCREMENT%' AND EXISTS (SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence')
		FROM sqlite_master WHERE type = 'table' AND name = ?`, table).Scan(&has)
	return has, err
}

func (q *sequencer) NextValue(ctx context.Context, sequence connectors.Sequence) (*big.Int, error) {
	var highest, handedOut int64
	err := q.db.read(ctx, func(tx *sql.Tx) error {
		err := tx.QueryRowContext(ctx, "SELECT coalesce(max("+quote(sequence.Column)+"), 0) FROM "+quote(sequence.Table)).Scan(&highest)
		if err != nil {
			return err
		}
		handedOut = highest
		if has, err := hasAutoincrement(ctx, tx, sequence.Table); err != nil || !has {
			return err
		}
		return tx.QueryRowContext(ctx, "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = ?", sequence.Table).Scan(&handedOut)
	})
	last := big.NewInt(max(highest, handedOut))
	return last.Add(last, big.NewInt(1)), err
}

func (q *sequencer) Advance(ctx context.Context, sequence connectors.Sequence, next *big.Int) error {
	now, err := q.NextValue(ctx, sequence)
	if err != nil || now.Cmp(next) >= 0 {
		return err
	}
	return q.db.write(ctx, func(tx *sql.Tx) error {
		if has, err := hasAutoincrement(ctx, tx, sequence.Table); err != nil || !has {
			return err
		}
		if _, err := tx.ExecContext(ctx, "DELETE FROM sqlite_sequence WHERE name = ?", sequence.Table); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "INSERT INTO sqlite_sequence VALUES (?, CAST(? AS INTEGER) - 1)", sequence.Table, next.String())
		return err
	})
}
