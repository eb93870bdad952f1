package export

import (
	"slices"
	"strconv"
	"strings"

	"go.starlark.net/syntax"

	"tap/connectors/rowtext"
)

const (
	lineWidth = 80
	indent    = "    "
)

// expr is a piece of the language: a single token, or items in brackets. The
// zero expr is an argument that is left out.
type expr struct {
	open  string
	items []expr
	close string
}

func token(text string) expr { return expr{open: text} }

func number(n int) expr { return token(strconv.Itoa(n)) }

func boolean(b bool) expr {
	if b {
		return token("True")
	}
	return token("False")
}

// text spells a string with as few escapes as it can, and one of several lines as it is.
func text(s string) expr {
	plain := !strings.ContainsFunc(s, func(r rune) bool { return !strconv.IsPrint(r) && r != '\n' && r != '\t' })
	marks := []string{`"`, `'`}
	if strings.Contains(s, "\n") {
		marks = []string{`"""`, `'''`}
	}
	for _, mark := range marks {
		switch {
		case !plain, strings.Contains(s, mark), strings.HasSuffix(s, mark[:1]), strings.HasSuffix(s, `\`):
		case strings.Contains(s, `\`):
			return token("r" + mark + s + mark)
		default:
			return token(mark + s + mark)
		}
	}
	return token(syntax.Quote(s, false))
}

func bracket(open string, items []expr, closing string) expr {
	return expr{open, slices.DeleteFunc(slices.Clone(items), func(item expr) bool { return item.open == "" }), closing}
}

func call(name string, arguments ...expr) expr { return bracket(name+"(", arguments, ")") }
func list(items ...expr) expr                  { return bracket("[", items, "]") }
func dict(entries ...expr) expr                { return bracket("{", entries, "}") }
func entry(key string, value expr) expr        { return value.after(text(key).open + ": ") }

func each[T any](values []T, spell func(T) expr) []expr {
	items := make([]expr, len(values))
	for i, v := range values {
		items[i] = spell(v)
	}
	return items
}

func texts(values []string) expr { return list(each(values, text)...) }

func pairs(values [][2]string) expr {
	return list(each(values, func(pair [2]string) expr { return texts(pair[:]) })...)
}

// when leaves e out unless it is set.
func when(set bool, e expr) expr {
	if !set {
		return expr{}
	}
	return e
}

// keyword is an argument that is given only if it is set.
func keyword(set bool, name string, value expr) expr { return when(set, value.after(name+"=")) }

func (e expr) after(prefix string) expr {
	e.open = prefix + e.open
	return e
}

// then calls a method of e, if set.
func (e expr) then(set bool, name string, arguments ...expr) expr {
	if set {
		e.close += "." + call(name, arguments...).flat()
	}
	return e
}

func (e expr) flat() string {
	items := make([]string, len(e.items))
	for i, item := range e.items {
		items[i] = item.flat()
	}
	return e.open + strings.Join(items, ", ") + e.close
}

// layout spells e after a margin: on one line if it fits, and else an item to a
// line. A last item that has lines or brackets of its own stays beside the others.
func (e expr) layout(margin string) string {
	flat := e.flat()
	if firstLine, _, _ := strings.Cut(flat, "\n"); len(e.items) == 0 || rowtext.Width(margin+firstLine) < lineWidth {
		return flat
	}
	last := e.items[len(e.items)-1]
	if isCall := strings.HasSuffix(e.open, "("); isCall && last.items != nil && (len(e.items) == 1 || last.open == "{") {
		start := expr{open: e.open, items: slices.Concat(e.items[:len(e.items)-1], []expr{token(last.open)})}
		return expr{start.flat(), last.items, last.close + e.close}.layout(margin)
	}
	lines := []string{e.open}
	for _, item := range e.items {
		lines = append(lines, margin+indent+item.layout(margin+indent)+",")
	}
	return strings.Join(append(lines, margin+e.close), "\n")
}
