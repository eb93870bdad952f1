package export

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/canvas"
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
		at := s.locate(source, option)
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
func (s *secrets) clean(value graph.Setting, at location, driver connectors.Driver) (_ graph.Setting, ok bool) {
	switch {
	case value.Literal != "":
		return value, !at.isSecretNumber(value)
	case value.Text != "" && s.isSecret(value.Text, at):
		variable := s.variable(at, outline(value.Text, at))
		s.replaced[value.Text] = variable.Env
		return variable, true
	}
	clean := graph.Setting{Text: value.Text, Env: value.Env, File: value.File, List: slices.Clone(value.List), Dict: slices.Clone(value.Dict)}
	for element, inner := range s.inside(&clean, at, driver) {
		if *element, ok = s.clean(*element, inner, driver); !ok {
			return clean, false
		}
	}
	return clean, true
}

func (s *secrets) variable(at location, remark string) graph.Setting {
	name := s.unused(at)
	s.list(name, at, remark)
	return graph.Setting{Env: name}
}

// unused makes up a name from the place, such as SHOP_PASSWORD, and takes it.
func (s *secrets) unused(at location) string {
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

func (s *secrets) list(variable string, at location, remark string) {
	s.found = append(s.found, Secret{Variable: variable, Holds: at.String() + remark})
}

func (s *secrets) comment() string {
	if len(s.found) == 0 {
		return ""
	}
	lines := []string{"# Set these variables before you run this script:"}
	for _, secret := range s.found {
		lines = append(lines, fmt.Sprintf("#   %s: %s", secret.Variable, canvas.Printable(secret.Holds)))
	}
	return strings.Join(lines, "\n")
}

// concealer keeps the credentials of data sources out of a flow's own code. The
// script reads each from a variable and joins the code together again, so it
// still builds the same graph.
type concealer struct {
	*secrets
	// credentials has the longest first, since one may hold another.
	credentials []credential
	// variables has the name for each credential's text that has been met, and read lists those names in order.
	variables map[string]string
	read      []string
}

func newConcealer(s *secrets, credentials []credential) *concealer {
	slices.SortStableFunc(credentials, func(a, b credential) int { return cmp.Compare(len(b.text), len(a.text)) })
	return &concealer{secrets: s, credentials: credentials, variables: map[string]string{}}
}

// code spells a script, a query or a condition.
func (c *concealer) code(code string) expr {
	present := slices.DeleteFunc(slices.Clone(c.credentials), func(secret credential) bool { return !strings.Contains(code, secret.text) })
	var pieces []string
	start := 0
	for at := 0; at < len(code); at++ {
		i := slices.IndexFunc(present, func(secret credential) bool { return secret.standsAt(code, at) })
		if i < 0 {
			continue
		}
		if start < at {
			pieces = append(pieces, text(code[start:at]).open)
		}
		pieces, start = append(pieces, c.variableFor(present[i])), at+len(present[i].text)
		at = start - 1
	}
	if start < len(code) || pieces == nil {
		pieces = append(pieces, text(code[start:]).open)
	}
	return token(strings.Join(pieces, " + "))
}

// variableFor shares the variable of a data source's option, if that holds just the same text. What
// may be there by chance gets its own, so that another password cannot change what the flow does.
func (c *concealer) variableFor(secret credential) string {
	if name, met := c.variables[secret.text]; met {
		return name
	}
	name := cmp.Or(secret.variable, c.replaced[secret.text])
	if secret.mayBeChance() {
		name = c.unused(secret.at.under("in code"))
		c.found = append(c.found, Secret{Variable: name, Holds: "text in the flow's code that matched " + secret.at.String()})
	} else if !regexp.MustCompile(`^[A-Z][A-Z0-9_]*$`).MatchString(name) {
		name = c.variable(secret.at, secret.remark).Env
	} else if !slices.ContainsFunc(c.found, func(s Secret) bool { return s.Variable == name }) {
		c.list(name, secret.at, "")
	}
	c.variables[secret.text], c.read = name, append(c.read, name)
	return name
}

// prelude gives the statements that read the variables.
func (c *concealer) prelude() string {
	var lines []string
	for _, name := range c.read {
		lines = append(lines, name+" = "+call("os.getenv", text(name)).flat()+" or "+call("fail", text("set "+name)).flat())
	}
	return strings.Join(lines, "\n")
}
