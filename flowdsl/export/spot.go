package export

import (
	"iter"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
)

// spot is a place in a data source's settings.
type spot struct {
	source string
	path   []string
	// declared means inside an option that is declared secret. suspect means under
	// a key that has the name of one, as a REST stream's own params do.
	declared, suspect bool
	// named means under a key, or after a flag, whose name suggests a secret.
	named bool
}

func (d detector) spotOf(source graph.DataSource, option connectors.Option) spot {
	return spot{source: source.Name, path: []string{option.Name}, declared: option.Secret, named: option.Secret && d.isSecretName(option.Name)}
}

// inside gives each element of a list or a dict with its place. The caller may replace the elements.
func (d detector) inside(value *graph.Setting, at spot, driver connectors.Driver) iter.Seq2[*graph.Setting, spot] {
	return func(yield func(*graph.Setting, spot) bool) {
		previous := ""
		for i, element := range value.List {
			inner := at.under(strconv.Itoa(i))
			inner.named = at.named || strings.HasPrefix(previous, "-") && d.isSecretFlag(previous)
			if previous = element.Text; !yield(&value.List[i], inner) {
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

func (at spot) String() string { return "the " + strings.Join(at.path, ".") + " of " + at.source }

func (at spot) under(key string) spot {
	at.path = slices.Concat(at.path, []string{key})
	return at
}

func (at spot) isSecretNumber(value graph.Setting) bool {
	return at.named && strings.ContainsAny(value.Literal, "0123456789")
}
