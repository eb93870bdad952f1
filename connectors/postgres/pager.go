package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"

	"tap/connectors"
	"tap/connectors/postgres/internal/column"
)

const cursorVersion = 1

// cursor is the last key of a chunk.
type cursor struct {
	Version int `json:"v"`
	// Order names the types and collations that the key was sorted by.
	Order string  `json:"order"`
	Key   keyText `json:"key"`
	// Final means that a scan by a replication key ends with the value that it is in.
	Final bool `json:"final,omitempty"`
}

// keyText is a key as the server printed it, with nil for null.
type keyText []*string

// storedKeyPart is a part of a keyText that JSON's strings cannot hold, as it is not UTF-8.
type storedKeyPart struct {
	Bytes []byte `json:"bytes"`
}

func (k keyText) MarshalJSON() ([]byte, error) {
	parts := make([]any, len(k))
	for i, text := range k {
		parts[i] = text
		if text != nil && !utf8.ValidString(*text) {
			parts[i] = storedKeyPart{[]byte(*text)}
		}
	}
	return json.Marshal(parts)
}

func (k *keyText) UnmarshalJSON(data []byte) error {
	var parts []json.RawMessage
	if err := json.Unmarshal(data, &parts); err != nil {
		return err
	}
	*k = make(keyText, len(parts))
	for i, part := range parts {
		if json.Unmarshal(part, &(*k)[i]) == nil {
			continue
		}
		var stored storedKeyPart
		if err := json.Unmarshal(part, &stored); err != nil {
			return err
		}
		(*k)[i] = new(string(stored.Bytes))
	}
	return nil
}

// pager reads a table in the order of some columns, with nulls first. Only the
// server compares their values.
type pager struct {
	parts []keyPart
	order string
}

// keyPart is a column that rows are compared by.
type keyPart struct {
	index    int
	nullable bool
	// operand is the column in SQL, and cast is what follows a literal for it.
	operand, cast string
}

func newPager(found *definition, names []string) pager {
	var p pager
	for _, name := range names {
		part := newKeyPart(found, name)
		p.parts = append(p.parts, part)
		p.order += fmt.Sprintf("%d/%d ", found.attribute(name).TypeOID, found.attribute(name).Collation)
	}
	return p
}

// newKeyPart casts where the server cannot infer a type: it finds no operator
// for a domain over an enum, and takes a composite literal for any record.
func newKeyPart(found *definition, name string) keyPart {
	part := keyPart{index: connectors.ColumnIndex(found.Columns, name), nullable: !found.attribute(name).NotNull, operand: quoteName(name)}
	if part.index >= 0 && !column.IsBuiltIn(found.Columns[part.index].Native) {
		part.cast = "::" + found.Columns[part.index].Native
		part.operand += part.cast
	}
	return part
}

func (p keyPart) literal(text string) string { return quoteText(text) + p.cast }

func (p keyPart) equal(text *string) string {
	if text == nil {
		return p.operand + " IS NULL"
	}
	return p.operand + " = " + p.literal(*text)
}

func (p keyPart) beyond(text *string) string {
	if text == nil {
		return p.operand + " IS NOT NULL"
	}
	return p.operand + " > " + p.literal(*text)
}

// orderBy says NULLS FIRST only where it must, as that rules out the usual index.
func (p pager) orderBy() string {
	if len(p.parts) == 0 {
		return ""
	}
	terms := make([]string, len(p.parts))
	for i, part := range p.parts {
		terms[i] = part.operand
		if part.nullable {
			terms[i] += " NULLS FIRST"
		}
	}
	return " ORDER BY " + strings.Join(terms, ", ")
}

// after is the condition that a row follows a key. It is empty for no key.
func (p pager) after(key keyText) string {
	if len(key) == 0 {
		return ""
	}
	// A row with a null where the key has a value comes first, and compares as null.
	if !slices.Contains(key, nil) {
		return p.compare(">", key)
	}
	var alternatives, equal []string
	for i, part := range p.parts {
		alternatives = append(alternatives, strings.Join(append(equal, part.beyond(key[i])), " AND "))
		equal = append(equal, part.equal(key[i]))
	}
	return strings.Join(alternatives, " OR ")
}

// upTo is the opposite of after, for columns that have no nulls.
func (p pager) upTo(key keyText) string {
	if len(key) == 0 {
		return ""
	}
	return p.compare("<=", key)
}

func (p pager) compare(operator string, key keyText) string {
	literals := make([]string, len(p.parts))
	for i, part := range p.parts {
		literals[i] = part.literal(*key[i])
	}
	return "(" + p.operands() + ") " + operator + " (" + strings.Join(literals, ", ") + ")"
}

func (p pager) operands() string {
	operands := make([]string, len(p.parts))
	for i, part := range p.parts {
		operands[i] = part.operand
	}
	return strings.Join(operands, ", ")
}

// where joins the conditions that are not empty.
func where(conditions ...string) string {
	conditions = slices.DeleteFunc(conditions, func(c string) bool { return c == "" })
	if len(conditions) == 0 {
		return ""
	}
	return " WHERE (" + strings.Join(conditions, ") AND (") + ")"
}

// read gives rows at most limit rows of a query, and returns the last key if it had that many.
func (p pager) read(ctx context.Context, s *pgx.Conn, query string, limit int, rows *batcher) (last keyText, count int, err error) {
	formats := rows.decoder.UseBinary(func(index int) bool {
		return slices.ContainsFunc(p.parts, func(part keyPart) bool { return part.index == index })
	})
	defer rows.decoder.UseBinary(func(int) bool { return true })
	err = streamResult(ctx, s, s.PgConn().ExecParams(ctx, fmt.Sprintf("%s LIMIT %d", query, limit), nil, nil, nil, formats), func(cells [][]byte) error {
		count++
		if count == limit {
			for _, part := range p.parts {
				last = append(last, copyCell(cells[part.index]))
			}
		}
		return rows.add(cells)
	})
	return last, count, err
}

func copyCell(cell []byte) *string {
	if cell == nil {
		return nil
	}
	return new(string(cell))
}

// encode gives nil for a cursor with no key.
func (p pager) encode(at cursor) connectors.Cursor {
	if at.Key == nil {
		return nil
	}
	at.Version, at.Order = cursorVersion, p.order
	encoded, _ := json.Marshal(at) // plain data always encodes
	return encoded
}

// decode gives no key for a cursor from before a change of order, so that the
// scan covers the whole table again.
func (p pager) decode(encoded connectors.Cursor) (at cursor, err error) {
	if encoded == nil {
		return at, nil
	}
	if json.Unmarshal(encoded, &at) != nil || at.Version != cursorVersion {
		return at, connectors.WithRemedy(errors.New("the saved place in the table is damaged, or from a newer version"), resetRemedy)
	}
	if at.Order != p.order || len(at.Key) != len(p.parts) {
		return cursor{}, nil
	}
	return at, nil
}
