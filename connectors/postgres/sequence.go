package postgres

import (
	"context"
	"fmt"
	"math/big"

	"tap/connectors"
)

// sequencer is a [connectors.Sequencer]. A sequence of another schema counts only if a column here uses it.
type sequencer struct{ db *pool }

// sequencesQuery finds the sequences of identity columns and of defaults in the schema $1, and the others there.
// A name is as SQL spells it, with its schema only if that is another.
const sequencesQuery = `WITH uses AS (
		SELECT objid AS sequence, refobjid AS relation, refobjsubid AS position FROM pg_depend
		WHERE classid = 'pg_class'::regclass AND refclassid = 'pg_class'::regclass AND deptype = 'i'
		UNION SELECT d.refobjid, f.adrelid, f.adnum FROM pg_attrdef f
		JOIN pg_depend d ON (d.classid, d.objid, d.refclassid) = ('pg_attrdef'::regclass, f.oid, 'pg_class'::regclass))
	SELECT coalesce(json_agg(json_build_object('Table', t.relname, 'Column', a.attname,
		'Name', CASE WHEN n.nspname = $1::text THEN '' ELSE quote_ident(n.nspname) || '.' END || quote_ident(s.relname)) ORDER BY t.relname, a.attnum, s.relname), '[]')
	FROM pg_class s JOIN pg_namespace n ON n.oid = s.relnamespace
	LEFT JOIN (uses JOIN pg_class t ON t.oid = relation AND NOT t.relispartition
		JOIN pg_namespace tn ON tn.oid = t.relnamespace AND tn.nspname = $1::text
		JOIN pg_attribute a ON (a.attrelid, a.attnum) = (relation, position)) ON sequence = s.oid
	WHERE s.relkind = 'S' AND (t.oid IS NOT NULL OR n.nspname = $1::text)`

func (q *sequencer) Sequences(ctx context.Context) (sequences []connectors.Sequence, err error) {
	err = q.db.queryRow(ctx, sequencesQuery, []any{q.db.schema}, &sequences)
	return sequences, err
}

// sequencePosition is where a sequence stands.
type sequencePosition struct {
	// name is qualified and quoted.
	name       string
	next, step *big.Int
}

func (q *sequencer) read(ctx context.Context, sequence connectors.Sequence) (at sequencePosition, err error) {
	const qualify = "SELECT CASE WHEN cardinality(parse_ident($2::text)) = 1 THEN quote_ident($1::text) || '.' ELSE '' END || $2::text"
	if err := q.db.queryRow(ctx, qualify, []any{q.db.schema, sequence.Name}, &at.name); err != nil {
		return at, err
	}
	var next string
	var step int64
	err = q.db.queryRow(ctx, "SELECT (last_value::numeric + is_called::int * seqincrement)::text, seqincrement FROM "+at.name+
		", pg_sequence WHERE seqrelid = $1::text::regclass", []any{at.name}, &next, &step)
	if err != nil {
		return at, q.explain("SELECT", at.name, err)
	}
	at.step = big.NewInt(step)
	at.next, err = connectors.ParseID(next)
	return at, err
}

func (q *sequencer) NextValue(ctx context.Context, sequence connectors.Sequence) (*big.Int, error) {
	at, err := q.read(ctx, sequence)
	return at.next, err
}

func (q *sequencer) Advance(ctx context.Context, sequence connectors.Sequence, next *big.Int) error {
	at, err := q.read(ctx, sequence)
	if err != nil {
		return err
	}
	isAhead := func(a, b *big.Int) bool { return a.Cmp(b) == at.step.Sign() }
	used, err := q.furthestValue(ctx, sequence, at.step)
	if err != nil {
		return err
	}
	if used != nil && !isAhead(next, used) {
		next = used.Add(used, at.step)
	}
	if !isAhead(next, at.next) {
		return nil
	}
	_, err = q.db.exec(ctx, asRoleAllows, fmt.Sprintf("SELECT setval(%s, %s, false)", quoteText(at.name), next))
	return q.explain("UPDATE", at.name, err)
}

// furthestValue is nil unless the sequence has a column of numbers, with some in it.
func (q *sequencer) furthestValue(ctx context.Context, sequence connectors.Sequence, step *big.Int) (*big.Int, error) {
	if sequence.Table == "" {
		return nil, nil
	}
	table := q.db.qualified(sequence.Table)
	var isNumber bool
	err := q.db.queryRow(ctx, "SELECT typcategory = 'N' FROM pg_attribute JOIN pg_type t ON t.oid = atttypid WHERE attrelid = $1::text::regclass AND attname = $2::text",
		[]any{table, sequence.Column}, &isNumber)
	if err != nil || !isNumber {
		return nil, err
	}
	furthest := "max"
	if step.Sign() < 0 {
		furthest = "min"
	}
	var value *string
	err = q.db.queryRow(ctx, fmt.Sprintf("SELECT trunc(%s(%s)::numeric)::text FROM %s", furthest, quoteName(sequence.Column), table), nil, &value)
	if err != nil || value == nil {
		return nil, q.db.explainRead(sequence.Table, err)
	}
	return connectors.ParseID(*value)
}

func (q *sequencer) explain(privilege, name string, err error) error {
	if errorCode(err) == codeNoPrivilege {
		return connectors.WithRemedy(err, "run %s", q.db.grant(privilege, "SEQUENCE "+name))
	}
	return err
}
