package dialect

import (
	"slices"
	"strconv"
	"strings"

	"tap/internal/spell"
)

// Modules names what a script can import, besides TapFlow's own packages.
func Modules() []string { return []string{"datetime", "decimal", "json", "math", "os", "time"} }

// imported is "name" or "name as alias".
type imported struct {
	first       token
	name, alias string
}

// imports turns an import statement into assignments.
func (r rewriter) imports(tokens []token) ([]token, error) {
	keyword := slices.IndexFunc(tokens, func(t token) bool { return t.is("import") })
	items, ok := importedNames(tokens[keyword+1:])
	if !ok || keyword < 0 || tokens[0].is("from") && keyword < 2 {
		return nil, r.text.errorAt(tokens[0].at, "want import MODULE, or from MODULE import NAME")
	}
	out := tokens[0].makes("pass")
	for _, item := range items {
		var value []token
		var err error
		if keyword == 0 {
			value, err = r.module(item.first, item.name)
		} else {
			value, err = r.member(tokens[1:keyword], item)
		}
		if err != nil {
			return nil, err
		}
		if value != nil {
			out = append(append(out, item.first.makes(";", item.alias, "=")...), value...)
		}
	}
	return out, nil
}

func importedNames(tokens []token) (items []imported, ok bool) {
	if n := len(tokens); n > 2 && tokens[0].is("(") && tokens[n-1].is(")") {
		tokens = tokens[1 : n-1]
	}
	for _, part := range splitOutside(tokens, ",") {
		n := len(part)
		if n == 0 {
			return nil, false
		}
		item := imported{part[0], joined(part), joined(part)}
		if n > 2 && part[n-2].is("as") {
			item.name, item.alias = joined(part[:n-2]), part[n-1].text
		}
		if item.name != "*" && strings.ContainsFunc(item.name+item.alias, func(r rune) bool { return !isWordRune(r) && r != '.' }) {
			return nil, false
		}
		items = append(items, item)
	}
	return items, len(items) > 0
}

func joined(tokens []token) string {
	var text strings.Builder
	for _, t := range tokens {
		text.WriteString(t.text)
	}
	return text.String()
}

func isTapFlow(module string) bool {
	return module == "tapflow" || strings.HasPrefix(module, "tapflow.")
}

// module is the expression for a module.
func (r rewriter) module(first token, name string) ([]token, error) {
	switch {
	case isTapFlow(name):
		return nil, r.text.errorAt(first.at, "%s is built in\n  write from tapflow.lib import *, or leave the import out", name)
	case !slices.Contains(Modules(), name):
		return nil, r.text.errorAt(first.at, "there is no module %q%s\n  the modules are %s; read a script of your own with load(\"file.star\", \"name\")",
			name, spell.Hint(name, Modules()), strings.Join(Modules(), ", "))
	default:
		return first.makes(ImportFunc, "(", strconv.Quote(name), ")"), nil
	}
}

// member is the expression for a name from a module, or nil if there is nothing to bind.
func (r rewriter) member(module []token, item imported) ([]token, error) {
	name := joined(module)
	switch {
	case isTapFlow(name) && item.name == "*":
		return nil, nil
	case isTapFlow(name):
		return item.first.makes(item.name), nil
	}
	value, err := r.module(module[0], name)
	if err == nil && item.name == "*" {
		err = r.text.errorAt(item.first.at, "import * works only for tapflow\n  list the names, or write import %s", name)
	}
	return append(value, item.first.makes(".", item.name)...), err
}
