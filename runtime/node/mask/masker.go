package mask

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"tap/connectors"
	"tap/runtime/dataflow"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/state"
)

// Masker is some rules, fitted to the rows of a layout. It is safe for concurrent use.
type Masker struct {
	*Rules
	// Out is the layout of the masked rows.
	Out  node.Layout
	in   node.Layout
	keys map[*graph.Mask]Key
}

// Plan fits rules to a layout. A key that could not be read fails the operator, and not the plan.
func Plan(rules *Rules, in node.Layout, keyOf func(*graph.Mask) Key) *Masker {
	m := &Masker{Rules: rules, Out: in, in: in, keys: map[*graph.Mask]Key{}}
	for _, rule := range rules.all {
		m.keys[rule.Mask] = keyOf(rule.Mask)
	}
	m.Out.Columns = m.columns("", in.Columns)
	return m
}

func (m *Masker) columns(prefix string, in []connectors.Column) []connectors.Column {
	out := slices.Clone(in)
	for i, column := range in {
		switch rule := m.For(prefix + column.Name); {
		case rule != nil:
			out[i] = maskedColumn(rule, column)
		case column.Kind == connectors.KindText && m.isParsed(prefix+column.Name): // hashes make it longer
			out[i] = connectors.Column{Name: column.Name, Kind: column.Kind, Nullable: column.Nullable, Origin: column.Origin}
		default:
			out[i].Fields = m.columns(prefix+column.Name+".", column.Fields)
		}
	}
	return out
}

// Stamp says how rows are masked. Rows with different stamps must not share a table.
type Stamp struct {
	Rules []graph.MaskRule `json:"rules"`
	// Key is a [Key.Fingerprint].
	Key string `json:"key,omitempty"`
}

// Stamps has one for each mask on the way.
func (m *Masker) Stamps() (stamps []Stamp) {
	for _, hop := range m.hops {
		if hop.Mask != nil {
			stamps = append(stamps, Stamp{hop.Mask.Rules, m.keys[hop.Mask].Fingerprint()})
		}
	}
	return stamps
}

// Hide masks a row that is to be shown. A value that cannot be masked is withheld.
func (m *Masker) Hide(row connectors.Record) connectors.Record {
	masked, _ := m.newField("").record(row) // see above
	return masked
}

// HideKey is Hide for a key with these names.
func (m *Masker) HideKey(names []string, key connectors.Key) connectors.Key {
	if len(names) != len(key) {
		return Withhold(names, key)
	}
	return m.Hide(connectors.Record{Names: names, Values: key}).Values
}

// Withhold stands in for HideKey where the masked parts of a key are not known.
func Withhold(_ []string, key connectors.Key) connectors.Key {
	return slices.Repeat([]connectors.Value{connectors.Text(connectors.Withheld)}, len(key))
}

// New makes the operator, which also masks the rows as they were before an update.
func (m *Masker) New(dataflow.Env, string) dataflow.Operator { return operator{m.newField("")} }

type operator struct{ row *field }

func (operator) Index(int) state.Space { return "" }

func (o operator) Apply(_ context.Context, _ *state.Txn, inputs []dataflow.Input) (dataflow.Output, error) {
	for _, key := range o.row.keys {
		if key.err != nil {
			return dataflow.Output{}, fmt.Errorf("mask: %w", key.err)
		}
	}
	changes := inputs[0].Changes
	rows := make([]node.Row, 0, len(changes))
	for i := range changes {
		c, start := &changes[i], len(rows)
		var failure, err error
		for _, row := range c.Rows {
			row.Record, err = o.row.record(row.Record)
			rows, failure = append(rows, row), errors.Join(failure, err)
		}
		c.Rows = rows[start:len(rows):len(rows)]
		c.Event.Before, err = o.row.record(c.Event.Before)
		if failure = errors.Join(failure, err); failure != nil {
			c.Err = fmt.Errorf("mask: %w", failure)
		}
	}
	return dataflow.Output{Changes: changes}, nil
}

// maxNames bounds what is remembered of an object whose names are data.
const maxNames = 4096

// field masks the values at one path, for one goroutine.
type field struct {
	*Masker
	// prefix is the path and a dot, or is empty for the row itself.
	prefix string
	// replace is nil if no rule picks the field itself. readsValue means that its result depends on the value.
	replace    func(connectors.Value) connectors.Value
	readsValue bool
	// holdsJSON is [Rules.isParsed].
	holdsJSON bool
	inner     map[string]*field
}

func (m *Masker) newField(prefix string) *field {
	return &field{Masker: m, prefix: prefix, inner: map[string]*field{}}
}

func (f *field) named(name string) *field {
	if known := f.inner[name]; known != nil {
		return known
	}
	if len(f.inner) == maxNames {
		clear(f.inner)
	}
	path := f.prefix + name
	inner := f.newField(path + ".")
	f.inner[name] = inner
	rule := f.For(path)
	if rule == nil {
		inner.holdsJSON = f.isParsed(path)
		return inner
	}
	column, _ := f.in.Require(path, new(connectors.Findings))
	inner.replace, inner.readsValue = method(rule, f.keys[rule.Mask], column), !rule.Method.IsConstant()
	if f.keys[rule.Mask].err != nil {
		inner.replace = func(connectors.Value) connectors.Value { return connectors.Text(connectors.Withheld) }
	}
	return inner
}

// record masks every field even when it fails for one, and copies the row only if that changes it.
func (f *field) record(row connectors.Record) (masked connectors.Record, err error) {
	masked = row
	isCopied := false
	for i, v := range row.Values {
		inner := f.named(row.Names[i])
		switch kind := v.Kind(); {
		case inner.readsValue && v.IsUnreadable():
			v, err = connectors.Text(connectors.Withheld), row.CheckReadable(func(name string) bool { return name == row.Names[i] })
		case inner.replace != nil:
			v = inner.replace(v)
		case kind == connectors.KindObject || kind == connectors.KindArray:
			v, _ = node.MapObjects(v, inner.record) // no nested value is unreadable
		case kind == connectors.KindText && inner.holdsJSON:
			v = inner.jsonText(v.Text())
		default:
			continue
		}
		if !isCopied {
			masked.Values, isCopied = slices.Clone(row.Values), true
		}
		masked.Values[i] = v
	}
	return masked, err
}

// jsonText withholds what is no JSON, which the step that parses it then rejects.
func (f *field) jsonText(text string) connectors.Value {
	parsed, err := connectors.ParseJSON(text)
	if err != nil {
		return connectors.Text(connectors.Withheld)
	}
	parsed, _ = node.MapObjects(parsed, f.record) // no nested value is unreadable
	return connectors.Text(string(connectors.AppendJSON(nil, parsed)))
}

var errWithheld = errors.New("it fails on this row; the cause is withheld, as it may quote a value that is not masked yet")

// Quieten keeps an operator that is given unmasked rows from logging, and from saying why it rejects one.
func Quieten(op node.Op) node.Op {
	newFunc := op.NewFunc
	op.NewFunc = func(env node.Env) (node.Func, error) {
		env.Log = slog.New(slog.DiscardHandler)
		f, err := newFunc(env)
		return func(ctx context.Context, event *node.Event, row connectors.Record, out []connectors.Record) ([]connectors.Record, error) {
			out, err := f(ctx, event, row, out)
			switch {
			case err == nil:
				return out, nil
			case ctx.Err() != nil:
				return out, ctx.Err()
			case errors.Is(err, node.ErrTimeout):
				return out, node.ErrTimeout
			}
			return out, errWithheld
		}, err
	}
	return op
}
