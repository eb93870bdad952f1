package fields

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// valueType is a kind, split as finely as exclude_type tells values apart.
type valueType struct {
	kind   connectors.Kind
	narrow bool
	bson   byte
}

func typeOfValue(v connectors.Value) valueType {
	switch v.Kind() {
	case connectors.KindInt, connectors.KindUint:
		return valueType{kind: connectors.KindInt, narrow: v.IsInt32()}
	case connectors.KindBSON:
		return valueType{kind: connectors.KindBSON, bson: v.BSONType()}
	default:
		return valueType{kind: v.Kind()}
	}
}

func typeOfColumn(c connectors.Column) valueType {
	fits32 := c.Bits > 0 && c.Bits < 32 || c.Bits == 32 && !c.Unsigned
	return valueType{kind: c.Kind, narrow: c.Kind == connectors.KindInt && fits32}
}

// typesByName has TapFlow's own names, and those that it shows for MongoDB.
func typesByName() map[string][]valueType {
	of := func(kind connectors.Kind) []valueType { return []valueType{{kind: kind}} }
	bson := func(code byte) []valueType { return []valueType{{kind: connectors.KindBSON, bson: code}} }
	narrow := []valueType{{kind: connectors.KindInt, narrow: true}}
	wide, float, decimal := of(connectors.KindInt), of(connectors.KindFloat), of(connectors.KindDecimal)
	return map[string][]valueType{
		"STRING": of(connectors.KindText), "BOOLEAN": of(connectors.KindBool), "NULL": of(connectors.KindNull),
		"INTEGER": narrow, "INT32": narrow, "LONG": wide, "INT64": wide, "DOUBLE": float, "FLOAT": float,
		"BIG_DECIMAL": decimal, "DECIMAL": decimal, "DECIMAL128": decimal,
		"NUMBER": slices.Concat(narrow, wide, float, decimal),
		"DATE":   of(connectors.KindDate), "TIME": of(connectors.KindTime),
		"DATE_TIME": slices.Concat(of(connectors.KindDateTime), of(connectors.KindInstant)),
		"BINARY":    slices.Concat(of(connectors.KindBytes), bson(0x05)), "OBJECT_ID": of(connectors.KindObjectID),
		"MAP": of(connectors.KindObject), "DOCUMENT": of(connectors.KindObject), "ARRAY": of(connectors.KindArray),
		"REGULAR_EXPRESSION": bson(0x0B), "JAVASCRIPT": bson(0x0D), "SYMBOL": bson(0x0E),
		"BSON_TIMESTAMP": bson(0x11), "MIN_KEY": bson(0xFF), "MAX_KEY": bson(0x7F),
	}
}

// ExcludableTypes lists the names that [ExcludeType] knows.
func ExcludableTypes() []string { return slices.Sorted(maps.Keys(typesByName())) }

// lookupTypes ignores letter case and underscores.
func lookupTypes(name string) ([]valueType, error) {
	for known, types := range typesByName() {
		if strings.EqualFold(strings.ReplaceAll(known, "_", ""), strings.ReplaceAll(name, "_", "")) {
			return types, nil
		}
	}
	unknown := fmt.Errorf("unknown type %q%s", name, spell.Hint(name, ExcludableTypes()))
	return nil, connectors.WithRemedy(unknown, "the types are %s", strings.Join(ExcludableTypes(), ", "))
}
