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
		return tagged(v)
	case kind != connectors.KindBool && kind != connectors.KindObject && kind != connectors.KindArray:
		return tagged(v)
	}
	return string(connectors.AppendJSON(nil, v))
}

// tagged keeps a value that JSON has no type for apart from its text.
func tagged(v connectors.Value) string {
	return connectors.Record{Names: []string{"$" + v.Kind().String()}, Values: []connectors.Value{v}}.String()
}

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
