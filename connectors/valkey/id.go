package valkey

import (
	"encoding/hex"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/internal/astext"
)

// An id is the texts of a key's parts, joined by commas. It never has a colon, so the keys of
// the tables "a" and "a:b" stay apart. Whatever starts with % is an escape or one of these.
const (
	markerID = "%tap"
	nullPart = "%null"
	// kindTag starts a part of another kind than its field's, as in %is-text=7.
	kindTag = "%is-"
)

var (
	escapeWhole = strings.NewReplacer("%", "%25", ":", "%3A")
	escapePart  = strings.NewReplacer("%", "%25", ":", "%3A", ",", "%2C")
)

// keyField is a field of a table's key, with the kind that its values have unless they are tagged.
type keyField struct {
	Name string          `json:"name"`
	Kind connectors.Kind `json:"kind"`
}

// spelling turns keys into ids and back. It is stored in markers and memos.
type spelling struct {
	Version int        `json:"version"`
	Fields  []keyField `json:"key"`
}

const spellingVersion = 1

// family is one kind for all numbers, as those are equal by value.
func family(kind connectors.Kind) connectors.Kind {
	switch {
	case kind.IsNumber():
		return connectors.KindDecimal
	case kind == connectors.KindTime:
		return connectors.KindText
	case kind == connectors.KindNull:
		return connectors.KindAny
	default:
		return kind
	}
}

// id also takes what key has made of an id that no row of the table would have.
func (s spelling) id(key connectors.Key) (string, error) {
	if len(key) > len(s.Fields) {
		return key[len(key)-1].Text(), nil
	}
	if len(key) == 1 {
		return spell(key[0], s.Fields[0].Kind, escapeWhole)
	}
	parts := make([]string, len(key))
	for i, v := range key {
		var err error
		if parts[i], err = spell(v, s.Fields[i].Kind, escapePart); err != nil {
			return "", err
		}
	}
	return strings.Join(parts, ","), nil
}

func spell(v connectors.Value, field connectors.Kind, escape *strings.Replacer) (string, error) {
	if v.IsNull() {
		return nullPart, nil
	}
	kind, text := family(v.Kind()), v.String()
	if v.Kind() == connectors.KindInt && field == kind { // the usual key, which needs none of the rest
		return text, nil
	}
	if _, isUUID := v.UUID(); kind == connectors.KindBSON && !isUUID {
		return "", connectors.WithRemedy(fmt.Errorf("%.80s cannot be part of a key's name", text), "name another key with pk=[...]")
	}
	if number, finite := connectors.PlainNumber(v); finite {
		text = number
	} else if kind == connectors.KindObject || kind == connectors.KindArray {
		tagged, err := astext.TagElements(v)
		if err != nil {
			return "", err
		}
		text = tagged.String()
	}
	if kind == field || field == connectors.KindAny && guessKind(text) == kind {
		return escape.Replace(text), nil
	}
	return kindTag + kind.String() + "=" + escape.Replace(text), nil
}

// guessKind reads an untagged part of a field whose values vary in kind.
func guessKind(text string) connectors.Kind {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil && strconv.FormatInt(n, 10) == text {
		return connectors.KindDecimal
	}
	if id, err := hex.DecodeString(text); err == nil && len(id) == 12 && text == strings.ToLower(text) {
		return connectors.KindObjectID
	}
	return connectors.KindText
}

// key is the inverse of id. Any other id, as one from before the table's key
// changed, comes after a null for each field, so that it can be listed and deleted.
func (s spelling) key(id string) connectors.Key {
	key := make(connectors.Key, len(s.Fields))
	for i, part := range strings.SplitN(id, ",", len(key)) {
		key[i] = readPart(part, s.Fields[i].Kind)
	}
	if again, err := s.id(key); err != nil || again != id || len(key) == 0 {
		return append(make(connectors.Key, len(key)), connectors.Text(id))
	}
	return key
}

func readPart(part string, kind connectors.Kind) connectors.Value {
	if tagged, ok := strings.CutPrefix(part, kindTag); ok {
		name, rest, _ := strings.Cut(tagged, "=")
		if kind.UnmarshalText([]byte(name)) == nil {
			part = rest
		}
	}
	text, err := url.PathUnescape(part)
	if err != nil { // as for nullPart
		return connectors.Null()
	}
	if kind == connectors.KindAny {
		kind = guessKind(text)
	}
	return readValue(text, kind)
}

// readValue gives some other value for text that is not of the kind.
func readValue(text string, kind connectors.Kind) connectors.Value {
	switch kind {
	case connectors.KindDecimal, connectors.KindBool:
		if v, err := connectors.ParseExactJSON(text); err == nil {
			return v
		}
	case connectors.KindObject, connectors.KindArray:
		if v, _ := astext.ParseJSON([]byte(text)); v.Kind() == kind {
			return astext.UntagElements(v)
		}
		return connectors.Null()
	default:
	}
	return astext.Parse(kind, text)
}
