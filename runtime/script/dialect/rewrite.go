package dialect

import (
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/syntax"

	"tap/internal/spell"
)

// rewriter replaces the tokens that Starlark lacks.
type rewriter struct{ text *text }

func (r rewriter) statement(s statement) ([]token, error) {
	switch {
	case len(s.tokens) > 0 && s.tokens[0].kind == command:
		return s.tokens[0].makes(CommandFunc, "(", syntax.Quote(s.tokens[0].text, false), ")"), nil
	case s.startsWith("."):
		tokens, err := r.tokens(s.tokens)
		return append(s.tokens[0].makes(LastFunc, "(", ")"), tokens...), err
	case s.startsWith("assert") && len(s.tokens) > 1 && !s.tokens[1].is("=", "."):
		return nil, r.unsupported(s.tokens[0].at, "assert", `write if not condition: fail("why")`)
	default:
		return r.tokens(s.tokens)
	}
}

func (r rewriter) tokens(tokens []token) ([]token, error) {
	out := make([]token, 0, len(tokens))
	for i := 0; i < len(tokens); {
		var previous token
		if i > 0 {
			previous = tokens[i-1]
		}
		made, used, err := r.next(previous, tokens[i:])
		if err != nil {
			return nil, err
		}
		out, i = append(out, made...), i+used
	}
	return out, nil
}

// next rewrites the start of rest, and says how many of its tokens that took.
func (r rewriter) next(previous token, rest []token) (made []token, used int, err error) {
	switch t := rest[0]; {
	case t.kind == quoted:
		for used < len(rest) && rest[used].kind == quoted {
			used++
		}
		made, err = r.strings(rest[:used])
		return made, used, err
	case t.kind == number:
		return t.makes(strings.ReplaceAll(t.text, "_", "")), 1, nil
	case previous.is("."):
		return rest[:1], 1, nil
	case t.is("is"):
		return r.identity(rest)
	case t.is("("):
		return r.parentheses(rest)
	case t.is("del", "import", "from"):
		used = indexOutside(rest, func(t token) bool { return t.is(";") })
		if t.is("del") {
			made, err = r.deletion(rest[:used])
		} else {
			made, err = r.imports(rest[:used])
		}
		return made, used, err
	default:
		return rest[:1], 1, r.refuse(previous, t)
	}
}

// identity allows "is" where it means the same as "==".
func (r rewriter) identity(rest []token) (made []token, used int, err error) {
	operator, used := "==", 1
	if len(rest) > 1 && rest[1].is("not") {
		operator, used = "!=", 2
	}
	if len(rest) == used || !rest[used].is("None", "True", "False") {
		return nil, 0, r.text.errorAt(rest[0].at, `"is" works only with None, True and False; write %s`, operator)
	}
	return rest[0].makes(operator), used, nil
}

// parentheses turns a generator expression into a list.
func (r rewriter) parentheses(rest []token) (made []token, used int, err error) {
	inside := rest[1:]
	if i := indexOutside(inside, func(t token) bool { return t.is("for") }); i == len(inside) || !inside[i].is("for") {
		return rest[:1], 1, nil
	}
	inside = inside[:indexOutside(inside, func(token) bool { return false })]
	made, err = r.tokens(inside)
	return slices.Concat(rest[0].makes("(", "["), made, rest[len(inside)].makes("]")), 1 + len(inside), err
}

func (r rewriter) deletion(tokens []token) ([]token, error) {
	del := tokens[0]
	wrong := r.text.errorAt(del.at, `del works only on an item, as in del record["name"]`)
	var out []token
	for _, target := range splitOutside(tokens[1:], ",") {
		open := subscript(target)
		if open <= 0 || slices.ContainsFunc(target, func(t token) bool { return t.is("del") }) {
			return nil, wrong
		}
		arguments, err := r.tokens(slices.Concat(target[:open], target[open].makes(",", "("), target[open+1:len(target)-1]))
		if err != nil {
			return nil, err
		}
		out = append(out, slices.Concat(del.makes(DeleteFunc, "("), arguments, del.makes(")", ")", ";"))...)
	}
	if len(out) == 0 {
		return nil, wrong
	}
	return out[:len(out)-1], nil
}

// subscript is the index of the "[" whose "]" ends tokens, or -1.
func subscript(tokens []token) int {
	if len(tokens) == 0 || !tokens[len(tokens)-1].is("]") {
		return -1
	}
	depth := 0
	for i, t := range slices.Backward(tokens) {
		depth += t.nesting()
		if depth == 0 {
			return i
		}
	}
	return -1
}

// refuse explains a piece of Python that has no counterpart.
func (r rewriter) refuse(previous, t token) error {
	var advice string
	switch t.text {
	case "class":
		advice = "keep the data in a dict, and write functions that take it"
	case "try", "except", "finally":
		advice = `an error stops the script, so test first with if, as in if "name" in record:`
	case "raise":
		advice = `write fail("why")`
	case "with":
		advice = "scripts open no files; read another script with load(), or a setting with os.getenv()"
	case "global", "nonlocal":
		advice = `keep the value in a dict and change that, as in state["count"] += 1`
	case "yield":
		advice = "build a list and return it"
	case "async", "await":
		advice = "write a plain function; a started flow runs by itself"
	case "@":
		advice = "call the decorator on the function, as in f = decorate(f)"
	case "->":
		advice = "leave out type annotations"
	case "**", "**=":
		if previous.is("(", ",", "lambda") {
			return nil
		}
		advice = "write pow(x, y) for a power, and a | b to merge two dicts"
	default:
		return nil
	}
	return r.unsupported(t.at, t.text, advice)
}

func (r rewriter) unsupported(at int, what, advice string) error {
	return r.text.errorAt(at, "Python's %q is not part of this language\n  %s", what, advice)
}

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
