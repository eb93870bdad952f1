package export

import (
	"iter"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
)

// shortestToken is the length from which a value that may be a credential is taken for one.
const shortestToken = 8

// detector tells secrets from plain settings. In doubt, a value is a secret.
type detector struct {
	secretName, plainName, plainSegment, plainParameter, plainAddress, credentialInText *regexp.Regexp
}

func newDetector() detector {
	const (
		secretWord = `pass|pwd|secret|token|credential|auth|cookie|signature|(^|[-_])pin$|key$`
		// A segment of a path could be a token if it is long and not a word.
		segment   = `([\w.~-]{0,11}|[a-z_-]+)`
		parameter = `(replicaSet|directConnection|authSource|tls|ssl|w|retryWrites|retryReads|readPreference|appName|\w+TimeoutMS)=[\w.-]*`
	)
	return detector{
		secretName:       regexp.MustCompile(`(?i)` + secretWord),
		plainName:        regexp.MustCompile(`(?i)^(accept|accept-language|content-type|user[-_]agent|start_date|end_date|(replication|primary)[-_]key)$`),
		plainSegment:     regexp.MustCompile(`^` + segment + `$`),
		plainParameter:   regexp.MustCompile(`^` + parameter + `$`),
		plainAddress:     regexp.MustCompile(`^(https?://[\w.:\[\]-]+(/` + segment + `)*|mongodb(\+srv)?://[\w.:,\[\]-]+(/[\w-]*)?(\?` + parameter + `(&` + parameter + `)*)?)$`),
		credentialInText: regexp.MustCompile(`(?i)://[^/]*@|://.*:.*@|\?.*=|(pass|pwd|secret|token|credential|auth|key)[\w-]*(=|: )|bearer `),
	}
}

func (d detector) isSecretName(name string) bool {
	return d.secretName.MatchString(name) && !d.plainName.MatchString(name)
}

// isSecretFlag reports whether the argument after a program's flag is a secret.
func (d detector) isSecretFlag(flag string) bool {
	return !strings.Contains(flag, "=") && (flag == "-p" || d.isSecretName(strings.TrimLeft(flag, "-")))
}

func (d detector) isSecret(text string, at location) bool {
	switch {
	case at.named:
		return true
	case at.declared && len(at.path) == 1:
		return !d.plainAddress.MatchString(text)
	case d.credentialInText.MatchString(text):
		return true
	case d.plainName.MatchString(at.path[len(at.path)-1]):
		return false
	}
	return at.declared || at.suspect && len(text) >= shortestToken
}

// outline hints at an address by its scheme and hosts, where those are beyond doubt.
func outline(text string, at location) string {
	parts := regexp.MustCompile(`^([a-z+]+://)(?:[^@/?#]*@)?([\w.:,\[\]-]+)(?:[/?][^@]*)?$`).FindStringSubmatch(text)
	if parts == nil || at.named {
		return ""
	}
	return ", at " + parts[1] + parts[2]
}

// location is a place in a data source's settings.
type location struct {
	source string
	path   []string
	// declared means inside an option that is declared secret. suspect means under
	// a key that has the name of one, as a REST stream's own params do.
	declared, suspect bool
	// named means under a key, or after a flag, whose name suggests a secret.
	named bool
}

func (d detector) locate(source graph.DataSource, option connectors.Option) location {
	return location{source: source.Name, path: []string{option.Name}, declared: option.Secret, named: option.Secret && d.isSecretName(option.Name)}
}

// inside gives each element of a list or a dict with its place. The caller may replace the elements.
func (d detector) inside(value *graph.Setting, at location, driver connectors.Driver) iter.Seq2[*graph.Setting, location] {
	return func(yield func(*graph.Setting, location) bool) {
		previous := ""
		for i, element := range value.List {
			inner := at.under(strconv.Itoa(i))
			inner.named = at.named || strings.HasPrefix(previous, "-") && d.isSecretFlag(previous)
			previous = element.Text
			if !yield(&value.List[i], inner) {
				return
			}
		}
		for i, e := range value.Dict {
			inner := at.under(e.Key)
			option, _ := driver.Option(e.Key) // most keys name none
			inner.suspect = at.suspect || option.Secret && option.Type == connectors.OptionJSON && e.Dict != nil && len(at.path) > 1
			inner.named = at.named || (at.declared || at.suspect) && d.isSecretName(e.Key)
			if !yield(&value.Dict[i].Setting, inner) {
				return
			}
		}
	}
}

func (at location) String() string { return "the " + strings.Join(at.path, ".") + " of " + at.source }

func (at location) under(key string) location {
	at.path = slices.Concat(at.path, []string{key})
	return at
}

func (at location) isSecretNumber(value graph.Setting) bool {
	return at.named && strings.ContainsAny(value.Literal, "0123456789")
}
