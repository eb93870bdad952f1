package export

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
)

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
