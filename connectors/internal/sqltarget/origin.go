package sqltarget

import (
	"fmt"
	"strings"

	"tap/connectors"
)

// Origin says what a column was made for, in a table whose rows have no schema.
// It is kept in the column's comment, so that it changes along with the type and
// survives a dump. It is zero for a column that somebody else has made or retyped.
type Origin struct {
	// Kind is that of the values, which the type may not tell: text may hold ObjectIds.
	Kind connectors.Kind
	// Planned means that the column has a type or a size from the flow's plan, and
	// so may not be the widest of its kind.
	Planned bool
}

const (
	plannedNote  = "tap/1: planned "
	inferredNote = "tap/1: inferred "
)

// Note is the comment for a field's new column of the given type.
func Note(field connectors.Column, native string) string {
	start := plannedNote
	field.Nullable = true
	if field.Equal(connectors.Widest(field.Name, field.Kind)) {
		start = inferredNote
	}
	return start + field.Kind.String() + noteEnd(native)
}

// IsNote reports whether a column's comment is one that tap keeps for itself.
func IsNote(comment string) bool { return strings.HasPrefix(comment, "tap/1: ") }

func noteEnd(native string) string { return fmt.Sprintf(" as %.100s", native) }

// ReadNote gives the origin of a column with this comment and this type.
func ReadNote(comment, native string) Origin {
	rest, sameType := strings.CutSuffix(comment, noteEnd(native))
	rest, planned := strings.CutPrefix(rest, plannedNote)
	rest, inferred := strings.CutPrefix(rest, inferredNote)
	origin := Origin{Planned: planned}
	if !sameType || planned == inferred || origin.Kind.UnmarshalText([]byte(rest)) != nil {
		return Origin{}
	}
	return origin
}

// IsOwn reports whether the column may be widened.
func (o Origin) IsOwn() bool { return o.Kind != connectors.KindNull }

// FollowsValues reports whether the column keeps its type when DDL retypes its
// field, since the field's new type may not hold what a script has put there.
func (c *Column) FollowsValues(spec connectors.TargetSpec) bool {
	return spec.Table.Open && (c.MixedKey || c.Origin.IsOwn() && !c.Origin.Planned)
}
