package sqltarget

import (
	"tap/connectors"
)

// MixedKeyComment marks a key column that holds [NestedKeyText].
const MixedKeyComment = "tap/1: keys of mixed types"

// plainKeyComment marks one that holds [MixedKeyText], as earlier versions made it. Its rows are found only by that spelling.
const plainKeyComment = "tap: keys of mixed types"

// KeySpelling gives the way in which a text column with this comment holds keys of mixed types, or nil if it holds none.
func KeySpelling(comment string) func(connectors.Value) string {
	switch comment {
	case MixedKeyComment:
		return NestedKeyText
	case plainKeyComment:
		return MixedKeyText
	default:
		return nil
	}
}

// NestedKeyText is [MixedKeyText], and keeps its promise inside objects and arrays
// too: a nested ObjectId and its hex make two keys, and a nested 1.0 and 1.00 one.
func NestedKeyText(v connectors.Value) string {
	if v.Kind() == connectors.KindObject || v.Kind() == connectors.KindArray {
		v = keyPart(v)
	}
	return MixedKeyText(v)
}

// keyPart gives a value whose JSON is that of equal parts of a key, and of no others.
func keyPart(v connectors.Value) connectors.Value {
	switch kind := v.Kind(); {
	case kind == connectors.KindObject:
		return connectors.Object(connectors.Record{Names: v.Object().Names, Values: keyParts(v.Object().Values)})
	case kind == connectors.KindArray:
		return connectors.Array(keyParts(v.Array()))
	case kind == connectors.KindText || kind == connectors.KindTime:
		return v
	case connectors.AppendJSON(nil, v)[0] == '"':
		return Tagged(kind, v)
	case kind.IsNumber():
		return connectors.Decimal(Shortest(v))
	default:
		return v
	}
}

func keyParts(values []connectors.Value) []connectors.Value {
	parts := make([]connectors.Value, len(values))
	for i, v := range values {
		parts[i] = keyPart(v)
	}
	return parts
}

// MixedKeyText spells a key whose kind varies from row to row, so that distinct
// keys have distinct text and equal ones the same. Text stays as it is, unless
// it would be taken for another key; the rest is JSON.
func MixedKeyText(v connectors.Value) string {
	switch kind := v.Kind(); {
	case kind == connectors.KindText || kind == connectors.KindTime:
		if _, taken := parseMixedKey(v.Text()); !taken {
			return v.Text()
		}
	case kind.IsNumber():
		if text := Shortest(v); text[len(text)-1] <= '9' {
			return text
		}
		return Tagged(kind, v).String()
	case kind != connectors.KindBool && kind != connectors.KindObject && kind != connectors.KindArray:
		return Tagged(kind, v).String()
	}
	return string(connectors.AppendJSON(nil, v))
}

// Tagged keeps a value of a kind that JSON has no type for apart from its text.
func Tagged(kind connectors.Kind, v connectors.Value) connectors.Value {
	return connectors.Object(connectors.Record{Names: []string{"$" + kind.String()}, Values: []connectors.Value{v}})
}

// ScalarKeyPattern is a regular expression for the [MixedKeyText] of a boolean or a finite number.
const ScalarKeyPattern = `true|false|0|-?[1-9][0-9]*|-?(0|[1-9][0-9]*)[.][0-9]*[1-9]`

// MixedKey is the value for which [MixedKeyText] gives text.
func MixedKey(text string) connectors.Value {
	if v, ok := parseMixedKey(text); ok {
		return v
	}
	return connectors.Text(text)
}

func parseMixedKey(text string) (connectors.Value, bool) {
	v, err := connectors.ParseJSON(text)
	if err != nil || v.IsNull() {
		return v, false
	}
	if v.Kind() == connectors.KindFloat && Shortest(v) != text {
		v = connectors.Decimal(text)
	}
	return v, MixedKeyText(v) == text
}
