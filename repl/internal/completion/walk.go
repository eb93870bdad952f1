package completion

import (
	"slices"
	"strconv"

	"tap/runtime/script/dialect"
)

// level is the statement, or a bracket that is open in it.
type level struct {
	bracket string
	// subject is what the bracket calls or indexes, and is nil for a list, a tuple or a dict.
	subject *value
	items   []item
	// item is the one being read. filled says that an operand has just ended,
	// and dotted that a dot has followed it.
	item
	filled, dotted bool
	// begun says that the item has more than its label.
	begun bool
}

// item is an argument or an element. Its label is the name before =, or in a dict the key.
type item struct {
	label    string
	labelled bool
	value    value
}

// walker follows lexemes, and knows the value of each expression as far as it can be known.
type walker struct {
	*Request
	levels []level
	// locals are the variables that earlier lines of the text assign.
	locals map[string]value
}

func (r *Request) walk(lexemes []dialect.Lexeme) *walker {
	w := &walker{Request: r, levels: []level{{}}, locals: map[string]value{}}
	var previous dialect.Lexeme
	for _, l := range lexemes {
		if l.Class != dialect.Comment {
			w.step(previous, l)
			previous = l
		}
	}
	return w
}

func (w *walker) top() *level { return &w.levels[len(w.levels)-1] }

func (w *walker) step(previous, l dialect.Lexeme) {
	switch top := w.top(); {
	case l.Class == dialect.Break || l.Text == ";":
		w.endStatement()
	case l.Class == dialect.Name && top.dotted:
		top.fill(w.attribute(top.value, l.Text))
	case l.Class == dialect.Name:
		top.fill(w.variable(l.Text))
	case l.Class == dialect.String:
		top.fill(textOf(contentOf(l)))
	case l.Class == dialect.Number:
		top.fill(value{})
	case l.Nesting() > 0:
		w.open(l.Text)
	case l.Nesting() < 0 && top.bracket != "":
		w.close()
	case l.Text == ".":
		if top.bracket == "" && !top.begun {
			top.value = value{Shape: w.Session.InspectLast()}
		}
		top.dotted = true
	case l.Text == ",":
		*top = level{bracket: top.bracket, subject: top.subject, items: append(top.items, top.item)}
	case l.Text == "=" && previous.Class == dialect.Name:
		top.name(previous.Text)
	case l.Text == ":" && top.bracket == "{":
		top.name(top.value.Text)
	default:
		top.value, top.filled, top.dotted, top.begun = value{}, false, false, true
	}
}

func contentOf(l dialect.Lexeme) string {
	if text, err := strconv.Unquote(`"` + l.Content() + `"`); err == nil {
		return text
	}
	return l.Content()
}

func (l *level) fill(v value) { l.value, l.filled, l.dotted, l.begun = v, true, false, true }

func (l *level) name(label string) {
	l.item, l.filled, l.begun = item{label: label, labelled: true}, false, false
}

func (w *walker) open(bracket string) {
	opened := level{bracket: bracket}
	if top := w.top(); top.filled && bracket != "{" {
		opened.subject = new(top.value)
	}
	w.levels = append(w.levels, opened)
}

func (w *walker) close() {
	closed := *w.top()
	w.levels = w.levels[:len(w.levels)-1]
	items := closed.items
	if closed.begun {
		items = append(slices.Clip(items), closed.item)
	}
	switch {
	case closed.subject != nil && closed.bracket == "(":
		w.top().fill(w.call(*closed.subject, items))
	case closed.subject != nil:
		w.top().fill(tableOf(*closed.subject, closed.value.Text))
	case closed.bracket == "(" && len(closed.items) == 0:
		w.top().fill(closed.value)
	default:
		w.top().fill(collectionOf(closed.bracket, items))
	}
}

func (w *walker) endStatement() {
	if statement := w.levels[0]; statement.labelled {
		w.locals[statement.label] = statement.value
	}
	w.levels = []level{{}}
}
