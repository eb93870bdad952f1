package export

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/rowtext"
	"tap/runtime/graph"
)

// Secret is a variable that a script needs, in place of a value that it leaves out.
type Secret struct {
	Variable string `json:"variable"`
	// Holds says what to set it to.
	Holds string `json:"holds"`
}

// secrets replaces secrets by variables. An env() stands for a whole value, so
// an address with a secret inside is replaced as a whole.
type secrets struct {
	detector
	found []Secret
	// taken has the variables that are in use.
	taken map[string]bool
	// replaced has the variable that has taken the place of a text.
	replaced map[string]string
}

func newSecrets(sources []graph.DataSource) *secrets {
	s := &secrets{detector: newDetector(), found: []Secret{}, taken: map[string]bool{}, replaced: map[string]string{}}
	for _, source := range sources {
		for _, value := range source.Settings {
			s.noteVariables(value)
		}
	}
	return s
}

func (s *secrets) noteVariables(value graph.Setting) {
	s.taken[value.Env] = true
	for _, element := range value.List {
		s.noteVariables(element)
	}
	for _, e := range value.Dict {
		s.noteVariables(e.Setting)
	}
}

// remove gives a copy of a data source that holds no secret.
func (s *secrets) remove(source graph.DataSource, driver connectors.Driver) graph.DataSource {
	source.Settings = maps.Clone(source.Settings)
	for _, option := range driver.Options {
		value, given := source.Settings[option.Name]
		if !given {
			continue
		}
		at := s.spotOf(source, option)
		before, taken, replaced := len(s.found), maps.Clone(s.taken), maps.Clone(s.replaced)
		clean, ok := s.clean(value, at, driver)
		if !ok {
			s.found, s.taken, s.replaced = s.found[:before], taken, replaced
			clean = s.variable(at, ", as JSON")
		}
		source.Settings[option.Name] = clean
	}
	return source
}

// clean fails for a secret that is a number, since a variable inside a list or a dict gives text.
func (s *secrets) clean(value graph.Setting, at spot, driver connectors.Driver) (_ graph.Setting, ok bool) {
	switch {
	case value.Literal != "":
		return value, !at.isSecretNumber(value)
	case value.Text != "" && s.isSecret(value.Text, at):
		variable := s.variable(at, outline(value.Text, at))
		s.replaced[value.Text] = variable.Env
		return variable, true
	}
	clean := graph.Setting{Text: value.Text, Env: value.Env, List: slices.Clone(value.List), Dict: slices.Clone(value.Dict)}
	for element, inner := range s.inside(&clean, at, driver) {
		if *element, ok = s.clean(*element, inner, driver); !ok {
			return clean, false
		}
	}
	return clean, true
}

func (s *secrets) variable(at spot, remark string) graph.Setting {
	name := s.unused(at)
	s.list(name, at, remark)
	return graph.Setting{Env: name}
}

// unused makes up a name from the place, such as SHOP_PASSWORD, and takes it.
func (s *secrets) unused(at spot) string {
	words := regexp.MustCompile(`[A-Z0-9]+`).FindAllString(strings.ToUpper(at.source+" "+strings.Join(at.path, " ")), -1)
	if words[0][0] <= '9' {
		words = slices.Insert(words, 0, "DB")
	}
	name := strings.Join(words, "_")
	for n := 2; s.taken[name]; n++ {
		name = fmt.Sprintf("%s_%d", strings.Join(words, "_"), n)
	}
	s.taken[name] = true
	return name
}

func (s *secrets) list(variable string, at spot, remark string) {
	s.found = append(s.found, Secret{Variable: variable, Holds: at.String() + remark})
}

func (s *secrets) comment() string {
	if len(s.found) == 0 {
		return ""
	}
	lines := []string{"# Set these variables before you run this script:"}
	for _, secret := range s.found {
		lines = append(lines, fmt.Sprintf("#   %s: %s", secret.Variable, rowtext.Printable(secret.Holds)))
	}
	return strings.Join(lines, "\n")
}
