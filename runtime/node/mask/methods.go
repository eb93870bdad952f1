package mask

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"hash"
	"os"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/internal/secretfile"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/convert"
)

const (
	// hashLength is the characters of a hash, in hex.
	hashLength = 2 * sha256.Size
	// keptCharacters is how many a partial mask leaves.
	keptCharacters = 4
	// scalarLength holds the text of any integer, date or id.
	scalarLength = 40
	// shortKey is the bytes below which a key may be guessed.
	shortKey = 16
)

// Key is a mask's key as it was read, or else why it could not be.
type Key struct {
	text string
	err  error
}

// ReadKey reads a mask's variable or file. A mask that does not hash has the zero Key.
func ReadKey(of graph.Mask) Key {
	if !of.Hashes() {
		return Key{}
	}
	text, holder, remedy := of.Key.Text, "nowhere", "give the mask a key="
	switch {
	case of.Key.Env != "":
		text = os.Getenv(of.Key.Env)
		holder, remedy = "the environment variable "+of.Key.Env, "export "+of.Key.Env+" before you run tap"
	case of.Key.File != "":
		var err error
		holder, remedy = "the file "+of.Key.File, "put the key in that file, where the user who runs the flow can read it"
		if text, err = secretfile.Read(of.Key.File); err != nil {
			return Key{err: connectors.WithRemedy(fmt.Errorf("the key comes from %s, which cannot be read: %w", holder, err), "%s", remedy)}
		}
	}
	if text == "" {
		return Key{err: connectors.WithRemedy(fmt.Errorf("the key comes from %s, which holds none", holder), "%s", remedy)}
	}
	return Key{text: text}
}

// Check refuses a key that could not be read, and warns of one that could be guessed.
func (k Key) Check() connectors.Findings {
	findings := connectors.Problem(k.err)
	if k.text != "" && len(k.text) < shortKey {
		findings.Warn("the key is shorter than %d bytes, and whoever guesses it can test values against their hashes; openssl rand -hex 32 makes a good one", shortKey)
	}
	return findings
}

// Fingerprint tells keys apart, and gives no more away than any hash does. It is empty for no key.
func (k Key) Fingerprint() string {
	if k.text == "" {
		return ""
	}
	return hashOf(k.newMAC(), "\x00the fingerprint of a key")[:16]
}

func (k Key) newMAC() hash.Hash { return hmac.New(sha256.New, []byte(k.text)) }

func hashOf(mac hash.Hash, text string) string {
	var sum [sha256.Size]byte
	mac.Reset()
	mac.Write([]byte(text))
	return hex.EncodeToString(mac.Sum(sum[:0]))
}

// canonical is the text that is hashed. It is the same for equal values, whatever type holds them: 7, 7.00 and "7".
func canonical(v connectors.Value) string {
	switch v.Kind() {
	case connectors.KindBool:
		if v.Bool() {
			return "1"
		}
		return "0"
	case connectors.KindFloat, connectors.KindDecimal:
		if exact, err := convert.Exact(v); err == nil {
			exact.Reduce(exact)
			exact.Negative = exact.Negative && !exact.IsZero()
			return exact.Text('f')
		}
	case connectors.KindBytes:
		return v.Text()
	case connectors.KindObject:
		return v.WithSortedFields().String()
	default:
	}
	return v.String()
}

// partial stars out all but the end of a longer text, and all of a shorter one.
func partial(v connectors.Value) string {
	if v.Kind() == connectors.KindObject || v.Kind() == connectors.KindBytes {
		return strings.Repeat("*", keptCharacters)
	}
	text := v.String()
	length := utf8.RuneCountInString(text)
	if length <= keptCharacters {
		return strings.Repeat("*", length)
	}
	return strings.Repeat("*", length-keptCharacters) + string([]rune(text)[length-keptCharacters:])
}

// method gives what a rule does to the values of a column, for one goroutine. The column is zero if it is not known.
func method(rule *Rule, key Key, column connectors.Column) func(connectors.Value) connectors.Value {
	if rule.Method.IsConstant() {
		value := constant(rule, column)
		return func(connectors.Value) connectors.Value { return value }
	}
	hide, isPadded := partial, column.IsPadded()
	if rule.Method == graph.MaskHash {
		mac := key.newMAC()
		hide = func(v connectors.Value) string { return hashOf(mac, canonical(v)) }
	}
	var each func(connectors.Value) (connectors.Value, error)
	each = func(v connectors.Value) (connectors.Value, error) {
		switch {
		case v.IsNull():
			return v, nil
		case v.Kind() == connectors.KindArray:
			elements, err := node.MapValues(v.Array(), each)
			return connectors.Array(elements), err
		case isPadded:
			v = connectors.Unpad(v)
		}
		return connectors.Text(hide(v)), nil
	}
	return func(v connectors.Value) connectors.Value {
		masked, _ := each(v) // it never fails
		return masked
	}
}

// constant is the stand-in of a rule that has one, in the column's own type where it converts to that.
func constant(rule *Rule, column connectors.Column) connectors.Value {
	if rule.Method == graph.MaskNull {
		return connectors.Null()
	}
	value := connectors.Text(rule.Value.Text)
	if rule.Value.Literal != "" {
		value, _ = connectors.ParseExactJSON(rule.Value.Literal) // null, if it is no number
	}
	types := map[connectors.Kind]string{
		connectors.KindText: "String", connectors.KindInt: "Long", connectors.KindFloat: "Double", connectors.KindDecimal: "BigDecimal",
		connectors.KindBool: "Boolean", connectors.KindDate: "Date", connectors.KindDateTime: "DateTime", connectors.KindInstant: "DateTime",
	}
	if own, err := convert.Lookup(types[column.Kind]); err == nil {
		if converted, err := own.Convert(value); err == nil {
			value = converted
		}
	}
	if column.Kind == connectors.KindDateTime && value.Kind() == connectors.KindInstant {
		return connectors.DateTime(value.Time(), value.Time().Location())
	}
	return value
}

// maskedColumn describes the values that a rule leaves in a column.
func maskedColumn(rule *Rule, column connectors.Column) connectors.Column {
	masked := connectors.Column{Kind: connectors.KindText}
	switch kind := column.Kind; {
	case rule.Method == graph.MaskNull:
		masked, column.Nullable = column, true
	case rule.Method == graph.MaskValue:
		masked = columnFor(constant(rule, column), column)
	case kind == connectors.KindArray || kind == connectors.KindAny:
		masked.Kind = kind
	case rule.Method == graph.MaskHash:
		masked.Length = hashLength
	case kind == connectors.KindText:
		masked.Length = column.Length
	case kind != connectors.KindDecimal && kind != connectors.KindBSON:
		masked.Length = scalarLength
	}
	masked.Name, masked.Nullable, masked.Origin = column.Name, column.Nullable, column.Origin
	masked.Origin.Mask = string(rule.Method)
	return masked
}

// columnFor keeps a column's size if that surely holds the value.
func columnFor(v connectors.Value, column connectors.Column) connectors.Column {
	switch {
	case column.Kind == connectors.KindAny:
		return column
	case v.Kind() == connectors.KindText && column.Kind == connectors.KindText && column.Length > 0:
		return connectors.Column{Kind: connectors.KindText, Length: max(column.Length, int64(utf8.RuneCountInString(v.Text())))}
	case v.Kind() == column.Kind && fits(v, column):
		return column
	}
	return connectors.Widest("", v.Kind())
}

func fits(v connectors.Value, column connectors.Column) bool {
	switch column.Kind {
	case connectors.KindBool, connectors.KindDate:
		return true
	case connectors.KindInt:
		return v.Int() >= 0 && column.Bits >= 8 && !strings.EqualFold(column.Native, "year") && v.Uint()>>(column.Bits-1) == 0
	case connectors.KindDecimal:
		whole, fraction, _ := strings.Cut(strings.TrimPrefix(canonical(v), "0"), ".")
		return len(fraction) <= column.Scale && len(whole) <= column.Precision-column.Scale && !strings.HasPrefix(whole, "-")
	default:
		return false
	}
}
