package sqltarget

import (
	"tap/connectors"
)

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
