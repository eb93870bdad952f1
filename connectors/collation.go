package connectors

import (
	"context"
	"errors"
	"strings"
)

// ErrIncomparable is wrapped by the error for two columns that their database
// refuses to compare, or compares in a way that cannot be followed.
var ErrIncomparable = errors.New("cannot be compared as their database would")

// Collator is a source whose = takes some values for equal that [AppendKey] tells apart.
type Collator interface {
	// Collations names the present collation of each of a table's columns that has
	// one. The names mean something only to Comparison. It may wrap ErrNoTable.
	Collations(ctx context.Context, table string) (map[string]string, error)
	// Comparison says how the database evaluates left = right. The two may be one column.
	Comparison(ctx context.Context, left, right Operand) (Comparison, error)
}

// Operand is a column with its collation. Text with none takes the other side's.
type Operand struct {
	Column
	Collation string
}

// Comparison is a database's = between two columns: it holds exactly when the
// folded values are equal by [AppendKey], and not null. The zero Comparison folds nothing.
type Comparison struct {
	// Name is empty if nothing is folded. Folded values may be stored, and hold for as long as it stays the same.
	Name        string
	Left, Right Folder
	// Where gives a [Condition.Where] for the rows whose right column equals one of
	// some values of the left. It may be nil.
	Where func(left []Value) string
}

// Folder turns the values of one column into the form in which they are
// compared. It is safe for concurrent use, and the zero Folder changes nothing.
type Folder struct {
	// Local folds a value that is not null, with no I/O. It returns false for text that needs Remote.
	Local func(Value) (Value, bool)
	// Remote has the server fold any number of texts, and gives one value for each.
	Remote func(ctx context.Context, texts []string) ([]Value, error)
}

// Try folds a value with no I/O, or returns false for text that needs the server.
func (f Folder) Try(v Value) (Value, bool) {
	switch {
	case v.IsNull():
		return v, true
	case f.Local != nil:
		return f.Local(v)
	default:
		return v, f.Remote == nil || v.Kind() != KindText
	}
}

// Fold gives the folded form of each value, and asks the server for all that need it at once.
func (f Folder) Fold(ctx context.Context, values []Value) ([]Value, error) {
	folded := make([]Value, len(values))
	var texts []string
	var places []int
	for i, v := range values {
		var done bool
		folded[i], done = f.Try(v)
		if !done {
			texts, places = append(texts, v.Text()), append(places, i)
		}
	}
	if texts == nil {
		return folded, nil
	}
	answers, err := f.Remote(ctx, texts)
	if err != nil {
		return nil, err
	}
	for i, place := range places {
		folded[place] = answers[i]
	}
	return folded, nil
}

// FoldingBoth is the comparison that applies one function to both sides.
func FoldingBoth(name string, fold func(Value) Value) Comparison {
	folder := Folder{Local: func(v Value) (Value, bool) { return fold(v), true }}
	return Comparison{Name: name, Left: folder, Right: folder}
}

// IgnoringPadding is the comparison in which trailing spaces do not count.
func IgnoringPadding() Comparison { return FoldingBoth("unpadded", Unpad) }

// Unpad takes the trailing spaces off text, and leaves any other value alone.
func Unpad(v Value) Value {
	if v.Kind() != KindText {
		return v
	}
	return Text(strings.TrimRight(v.Text(), " "))
}

// IsPadded reports whether a column's values are read with trailing spaces that
// are no part of them. Other databases than PostgreSQL strip those, or never add them.
func (c Column) IsPadded() bool {
	name, _, _ := strings.Cut(c.Native, "(")
	return c.Driver == "postgres" && c.Kind == KindText && (name == "character" || name == "bpchar")
}
