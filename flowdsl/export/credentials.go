package export

import (
	"encoding/base64"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"go.starlark.net/syntax"

	"tap/connectors"
	"tap/internal/secretfile"
	"tap/runtime/graph"
)

// credential is a secret of a data source, or a part of one, in one of the spellings that code may give it.
type credential struct {
	text string
	at   location
	// remark says how text differs from the setting, if it does.
	remark string
	// variable is the env() that holds just this text, if one does.
	variable string
}

// credentialsOf includes what the data source takes from variables that are set now, and from files.
func (d detector) credentialsOf(source graph.DataSource, driver connectors.Driver) (found []credential) {
	var walk func(value graph.Setting, at location)
	walk = func(value graph.Setting, at location) {
		if held := textOf(value); held != "" && d.isSecret(held, at) {
			found = append(found, d.credentialsIn(held, value.Env, at)...)
		} else if at.isSecretNumber(value) {
			found = append(found, credential{text: value.Literal, at: at})
		}
		for inner, at := range d.inside(&value, at, driver) {
			walk(*inner, at)
		}
	}
	for _, option := range driver.Options {
		walk(source.Settings[option.Name], d.locate(source, option))
	}
	return found
}

func textOf(value graph.Setting) string {
	if value.File != "" {
		text, _ := secretfile.Read(value.File) // like a variable that is not set
		return text
	}
	return value.Text + os.Getenv(value.Env)
}

func (d detector) credentialsIn(secret, variable string, at location) (found []credential) {
	add := func(text, remark, variable string) {
		found = append(found, credential{text, at, remark, variable})
		for _, escaped := range escapes(text) {
			found = append(found, credential{text: escaped, at: at, remark: remark + ", escaped as in the flow's code"})
		}
	}
	if at.named || len(secret) >= shortestToken {
		add(secret, "", variable)
	}
	for _, part := range d.parts(secret) {
		add(part, ", only the part that the flow's code has", "")
	}
	return found
}

// parts finds what is used alone: the password or token in an address, a
// parameter's value, the token after "Bearer", or a line of a key file.
func (d detector) parts(secret string) (parts []string) {
	add := func(part string, named bool) {
		if named && part != "" || len(part) >= shortestToken {
			decoded, err := url.PathUnescape(part)
			parts = append(parts, part)
			if err == nil && decoded != part {
				parts = append(parts, decoded)
			}
		}
	}
	if user := regexp.MustCompile(`://([^:/@]*)(?::(.*))?@`).FindStringSubmatch(secret); user != nil && user[2] != "" {
		add(user[2], true)
	} else if user != nil {
		add(user[1], false)
	}
	if address, err := url.Parse(secret); err == nil && strings.HasPrefix(address.Scheme, "http") {
		for segment := range strings.SplitSeq(address.Path, "/") {
			if !d.plainSegment.MatchString(segment) {
				add(segment, false)
			}
		}
	}
	for _, pair := range regexp.MustCompile(`([\w-]+)(?:=([^&;\s]+)|"\s*:\s*"(?:Bearer )?([^"]+))`).FindAllStringSubmatch(secret, -1) {
		if !d.plainParameter.MatchString(pair[0]) && !d.plainName.MatchString(pair[1]) {
			add(pair[2]+pair[3], d.isSecretName(pair[1]))
		}
	}
	if encoded, basic := strings.CutPrefix(secret, "Basic "); basic {
		pair, _ := base64.StdEncoding.DecodeString(encoded) // what is not Base64 holds no password
		_, password, _ := strings.Cut(string(pair), ":")
		add(password, true)
	}
	if words := strings.Fields(secret); len(words) > 1 {
		for _, word := range words {
			add(word, false)
		}
	}
	return parts
}

// escapes lists the other spellings of text inside an address, or inside quotes in Starlark, JavaScript or SQL.
func escapes(text string) []string {
	quoted := syntax.Quote(text, false)
	return slices.DeleteFunc([]string{
		url.QueryEscape(text), url.PathEscape(text), quoted[1 : len(quoted)-1],
		strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(text), strings.ReplaceAll(text, "'", "''"),
	}, func(escaped string) bool { return escaped == text })
}

var (
	// commonText is what any code may have for its own reasons, as a name, a word or a small number.
	commonText = regexp.MustCompile(`^([A-Za-z][a-z_]{0,11}|.{1,3})$`)
	// beforeValue ends where an address, a connection string or a header has a value.
	beforeValue = regexp.MustCompile(`(?i)([?&][\w-]+=|(password|pwd|secret|token)=|bearer |://[^/:]*:)$`)
	// beforeField ends where code names a field in quotes.
	beforeField = regexp.MustCompile(`([\w\])]\[|\.(get|pop)\().$`)
)

// mayBeChance reports whether code could hold the text without meaning the secret.
func (c credential) mayBeChance() bool {
	return len(c.text) < shortestToken || commonText.MatchString(c.text)
}

// standsAt takes a short credential only as a whole word, and a common one only
// as a whole value. To blank it out of a name would also give it away.
func (c credential) standsAt(code string, at int) bool {
	const lookBack = 100
	after, found := strings.CutPrefix(code[at:], c.text)
	before := code[max(0, at-lookBack):at]
	switch {
	case !found || !c.mayBeChance():
		return found
	case isWordAt(code, at-1) || isWordAt(after, 0):
		return false
	case !commonText.MatchString(c.text):
		return true
	}
	return beforeValue.MatchString(before) || areQuotes(before, after) && !beforeField.MatchString(before)
}

func isWordAt(code string, i int) bool {
	return i >= 0 && i < len(code) && (code[i] == '_' || code[i] >= '0' && code[i] <= '9' || code[i]|0x20 >= 'a' && code[i]|0x20 <= 'z')
}

// areQuotes reports whether before ends with the quote that after starts with, escaped or not.
func areQuotes(before, after string) bool {
	after = strings.TrimLeft(after, `\`)
	return strings.IndexAny(after, "'\"`") == 0 && strings.HasSuffix(before, after[:1])
}
