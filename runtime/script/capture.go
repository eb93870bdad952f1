package script

import (
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"strings"
	"unicode/utf8"

	"go.starlark.net/resolve"
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"

	"tap/connectors"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// Captured is a text that defines a function and all that it refers to.
type Captured struct {
	Source   string
	Function string
	// Origins gives, for each line of Source, its place in the user's text, such
	// as "orders.star:7". It is empty for a line that holds a value.
	Origins []string
}

// Capture writes out fn with the functions and plain values that it refers to,
// as they are now. The text does not depend on where in a file they stand.
func Capture(fn *starlark.Function) (Captured, error) {
	c := &capture{functions: map[*starlark.Function]string{}, taken: map[string]bool{}, variables: map[variable]string{}}
	name, err := c.function(fn, "")
	for i := 0; err == nil && i < len(c.pending); i++ {
		err = c.define(c.pending[i])
	}
	if err == nil && c.size > maxCapturedSize {
		err = errTooLarge
	}
	return Captured{Source: strings.Join(c.lines, "\n") + "\n", Function: name, Origins: c.origins}, err
}

// capture puts everything at the top level of one text, renaming what would clash.
type capture struct {
	lines, origins []string
	size           int
	taken          map[string]bool
	functions      map[*starlark.Function]string
	variables      map[variable]string
	// pending is defined after the function that refers to it, so functions may refer to each other.
	pending []reference
}

// variable identifies a global of a scope, or an outer variable of a closure.
type variable struct {
	scope   *Scope
	closure *starlark.Function
	name    string
}

// reference is a function's use of a variable from outside it.
type reference struct {
	variable
	pos     syntax.Position
	value   starlark.Value
	newName string
}

func (c *capture) freshName(wanted string) string {
	name := wanted
	for n := 2; c.taken[name] || stdlib.Builtins().Has(name) || name == "__name__"; n++ {
		name = fmt.Sprintf("%s__%d", wanted, n)
	}
	c.taken[name] = true
	return name
}

func (c *capture) write(line, origin string) {
	c.lines, c.origins = append(c.lines, line), append(c.origins, origin)
}

// function writes fn, if that is still to do, and gives its name. name may be empty.
func (c *capture) function(fn *starlark.Function, name string) (string, error) {
	if known, ok := c.functions[fn]; ok {
		return known, nil
	}
	if name == "" {
		name = c.freshName(strings.Replace(fn.Name(), "lambda", "function", 1))
	}
	c.functions[fn] = name
	u := fn.Module().Predeclared()[globalsName].(*unit)
	changes := dialect.Changes{Name: name, Names: map[syntax.Position]string{}, Defaults: map[syntax.Position]string{}}
	if u.file.Function(fn.Position(), changes) == nil {
		return "", &Error{fn.Position(), errors.New("a lambda inside an f-string cannot be saved; give it a name first")}
	}
	for i := range fn.NumParams() {
		if value := fn.ParamDefault(i); value != nil {
			parameter, pos := fn.Param(i)
			var err error
			if changes.Defaults[pos], err = c.expression(value, 0); err != nil {
				return "", refusal(pos, parameter, err)
			}
		}
	}
	for _, ref := range references(u, fn) {
		newName, err := c.bind(ref)
		if err != nil {
			return "", err
		}
		if newName != ref.name {
			changes.Names[ref.pos] = newName
		}
	}
	for _, line := range u.file.Function(fn.Position(), changes) {
		c.write(line.Text, fmt.Sprintf("%s:%d", fn.Position().Filename(), line.Number))
	}
	return name, nil
}

// bind gives the name under which a reference is found in the captured text.
func (c *capture) bind(ref reference) (string, error) {
	if name, ok := c.variables[ref.variable]; ok {
		return name, nil
	}
	var err error
	switch {
	case ref.name == dialect.CommandFunc:
		err = errors.New("a shell command cannot run for each row")
	case ref.scope != nil:
		ref.value, err = ref.scope.Lookup(ref.name)
	case ref.value == nil:
		err = fmt.Errorf("%s has no value yet", ref.name)
	}
	if err != nil {
		return "", &Error{ref.pos, err}
	}
	if ref.value == stdlib.Builtins()[ref.name] {
		return ref.name, nil
	}
	fn, _ := ref.value.(*starlark.Function)
	ref.newName = c.functions[fn]
	if ref.newName == "" {
		ref.newName = c.freshName(ref.name)
		c.pending = append(c.pending, ref)
	}
	c.variables[ref.variable] = ref.newName
	return ref.newName, nil
}

func (c *capture) define(ref reference) error {
	if fn, ok := ref.value.(*starlark.Function); ok && c.functions[fn] == "" {
		_, err := c.function(fn, ref.newName)
		return err
	}
	value, err := c.expression(ref.value, 0)
	if err != nil {
		return refusal(ref.pos, ref.name, err)
	}
	c.write(ref.newName+" = "+value, "")
	return nil
}

func refusal(pos syntax.Position, name string, err error) error {
	if errors.As(err, new(*Error)) {
		return err
	}
	return &Error{pos, fmt.Errorf("%s cannot be saved with the flow: %w", name, err)}
}

// references lists the uses in fn's body of names from outside it.
func references(u *unit, fn *starlark.Function) []reference {
	var refs []reference
	declared := declaration(u.file.Syntax, fn.Position())
	for _, statement := range declared.Body {
		syntax.Walk(statement, func(n syntax.Node) bool {
			switch n := n.(type) {
			case *syntax.DotExpr:
				if x, ok := n.X.(*syntax.Ident); ok && x.Name == globalsName {
					refs = append(refs, reference{variable: variable{scope: u.scope, name: n.Name.Name}, pos: n.Name.NamePos})
				}
			case *syntax.Ident:
				binding, _ := n.Binding.(*resolve.Binding)
				if i := slices.IndexFunc(declared.FreeVars, func(free *resolve.Binding) bool { return binding != nil && free.First == binding.First }); i >= 0 {
					_, value := fn.FreeVar(i)
					refs = append(refs, reference{variable: variable{closure: fn, name: n.Name}, pos: n.NamePos, value: value})
				}
			}
			return true
		})
	}
	return refs
}

func declaration(file *syntax.File, pos syntax.Position) (found *resolve.Function) {
	syntax.Walk(file, func(n syntax.Node) bool {
		switch n := n.(type) {
		case *syntax.DefStmt:
			if n.Def == pos {
				found = n.Function.(*resolve.Function)
			}
		case *syntax.LambdaExpr:
			if n.Lambda == pos {
				found = n.Function.(*resolve.Function)
			}
		}
		return found == nil
	})
	return found
}

const (
	maxCapturedSize  = 4 << 20
	maxCapturedDepth = 50
)

var errTooLarge = connectors.WithRemedy(fmt.Errorf("the values pass %d MB", maxCapturedSize>>20), "keep them in a table, and join it with lookup")

// expression spells a value, after writing the functions that it holds.
func (c *capture) expression(v starlark.Value, depth int) (text string, err error) {
	switch {
	case depth > maxCapturedDepth:
		return "", fmt.Errorf("it holds itself, or is nested more than %d levels deep", maxCapturedDepth)
	case c.size > maxCapturedSize:
		return "", errTooLarge
	}
	c.size += len(", ")
	switch v := v.(type) {
	case *starlark.Function:
		return c.function(v, "")
	case *starlark.List:
		return c.sequence("[", v.Elements(), "]", depth)
	case *starlark.Set:
		return c.sequence("set([", v.Elements(), "])", depth)
	case starlark.Tuple:
		if len(v) == 1 {
			return c.sequence("(", v.Elements(), ",)", depth)
		}
		return c.sequence("(", v.Elements(), ")", depth)
	case *starlark.Dict:
		return c.dict(v, depth)
	default:
		text, err = scalar(v)
		c.size += len(text)
		return text, err
	}
}

func (c *capture) sequence(open string, elements iter.Seq[starlark.Value], closing string, depth int) (string, error) {
	var texts []string
	for element := range elements {
		text, err := c.expression(element, depth+1)
		if err != nil {
			return "", err
		}
		texts = append(texts, text)
	}
	return open + strings.Join(texts, ", ") + closing, nil
}

func (c *capture) dict(dict *starlark.Dict, depth int) (string, error) {
	var texts []string
	for key, value := range dict.Entries() {
		keyText, err := c.expression(key, depth+1)
		if err != nil {
			return "", err
		}
		valueText, err := c.expression(value, depth+1)
		if err != nil {
			return "", err
		}
		texts = append(texts, keyText+": "+valueText)
	}
	return "{" + strings.Join(texts, ", ") + "}", nil
}

func scalar(v starlark.Value) (string, error) {
	switch v := v.(type) {
	case starlark.NoneType, starlark.Bool, starlark.Int, starlark.Bytes:
		return v.String(), nil
	case starlark.String:
		if !utf8.ValidString(string(v)) {
			return "", errors.New("it holds text that is cut inside a character")
		}
		return v.String(), nil
	case starlark.Float:
		if math.IsNaN(float64(v)) || math.IsInf(float64(v), 0) {
			return fmt.Sprintf("float(%q)", v), nil
		}
		return v.String(), nil
	}
	if v.Type() == "range" {
		return v.String(), nil
	}
	if text, ok := stdlib.Path(v); ok {
		return text, nil
	}
	if text, ok := stdlib.Spell(v); ok {
		return text, nil
	}
	return "", connectors.WithRemedy(fmt.Errorf("%s is not a plain value", v),
		"the function runs in the flow's own process, so it can use only numbers, text, dates, lists, dicts, modules and other functions")
}
