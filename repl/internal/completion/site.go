package completion

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"tap/flowdsl"
	"tap/repl/terminal"
	"tap/runtime/script/dialect"
)

// site is the cursor's place in the arguments of a declared function or method.
type site struct {
	*walker
	// function has the receiver's Shape.
	function value
	args     arguments
	param    flowdsl.Param
	// inner are the lists and dicts that are open inside the argument.
	inner []level
}

func (w *walker) site() (site, bool) {
	for i, l := range slices.Backward(w.levels) {
		if l.subject == nil {
			continue
		}
		if l.subject.callee == nil {
			break
		}
		topic := l.subject.callee
		s := site{walker: w, function: *l.subject, args: bind(topic, l.items), inner: w.levels[i+1:]}
		if l.labelled || !slices.ContainsFunc(l.items, func(earlier item) bool { return earlier.labelled }) {
			argument := l.item
			if len(s.inner) > 0 {
				argument.value = collectionOf(s.inner[0].bracket, nil)
			}
			s.param = paramOf(topic, argument, len(l.items))
		}
		return s, true
	}
	return site{}, false
}

func (s site) hint() string {
	if s.param.Name == "" {
		return s.function.callee.Signature
	}
	return s.param.Name + ": " + s.param.Help
}

// keywords lists the arguments that may still be named here.
func (s site) keywords() (found suggestions) {
	if top := s.top(); len(s.inner) > 0 || top.labelled || top.begun {
		return nil
	}
	for _, p := range s.function.callee.Params {
		if _, given := s.args[p.Name]; !given && !p.Variadic && !p.Keywords {
			found = append(found, terminal.Suggestion{Text: p.Name + "=", Help: p.Help})
		}
	}
	return found
}

// otherSpellings lists the keywords that typed starts only by an alias.
func (s site) otherSpellings(typed string) (found suggestions) {
	for _, keyword := range s.keywords() {
		p := paramOf(s.function.callee, item{label: strings.TrimSuffix(keyword.Text, "="), labelled: true}, 0)
		for _, alias := range p.Aliases {
			if typed != "" && !strings.HasPrefix(p.Name, typed) && strings.HasPrefix(alias, typed) {
				found = append(found, terminal.Suggestion{Text: alias + "=", Help: p.Help})
			}
		}
	}
	return found
}

// operands lists what may start a value. Until a letter is typed, that is only what suits the argument.
func (w *walker) operands(typed string) (found suggestions) {
	if s, inCall := w.site(); inCall {
		if slot := s.slot(); slot.reading == asWhole && slot.names != nil && !w.top().begun {
			found = Spelled(slot.names(), strconv.Quote)
		} else if slot.reading == asCode {
			found = slot.names()
		}
		if typed != "" || found != nil || s.param.Default != "" || s.param.Name == "" {
			found = slices.Concat(found, s.keywords(), s.otherSpellings(typed))
		}
	}
	if top := w.top(); top.bracket == "" && !top.begun && !top.labelled && top.items == nil {
		found = append(found, w.Verbs...)
	}
	if typed == "" {
		return found
	}
	return append(found, w.globals()...)
}

func (w *walker) globals() (found suggestions) {
	for _, name := range w.Session.Globals() {
		found = append(found, terminal.Suggestion{Text: name, Help: w.Session.Inspect(name).Type})
	}
	for _, name := range slices.Sorted(maps.Keys(w.locals)) {
		found = append(found, terminal.Suggestion{Text: name, Help: w.locals[name].Type})
	}
	found = slices.Concat(found, Spelled(w.DataSources(), asName), w.declared(""))
	return append(found, Named(slices.DeleteFunc(w.Session.Builtins(), func(name string) bool { return w.topic("", name) != nil })...)...)
}

// declared lists a type's methods, or with no type the functions.
func (r *Request) declared(receiver string) (found suggestions) {
	for _, topic := range r.topics {
		if topic.Receiver == receiver {
			found = append(found, terminal.Suggestion{Text: topic.Name, Help: topic.Summary})
		}
	}
	return found
}

func (w *walker) members(receiver value) suggestions {
	switch {
	case receiver.callee != nil:
		return nil
	case receiver.Type == "":
		return Named(receiver.Members...)
	case receiver.Type != typeDataSource:
		return append(w.declared(receiver.Type), Named(receiver.Members...)...)
	}
	tables := Spelled(w.tablesOf(receiver.DataSource), asName)
	if len(w.levels) > 1 || w.pending != "" && tables == nil {
		return tables // an argument is a table, and Tab must not take a method for want of them
	}
	return slices.Concat(tables, w.declared(typeDataSource), w.setters(receiver))
}

// inString completes the text of a string that is still open.
func (w *walker) inString(l dialect.Lexeme) terminal.Completion {
	text := l.Content()
	escaped := func(name string) string {
		quoted := strconv.Quote(name)
		quoted = quoted[1 : len(quoted)-1]
		if l.Quote()[0] == '\'' {
			return strings.NewReplacer(`\"`, `"`, `'`, `\'`).Replace(quoted)
		}
		return quoted
	}
	if indexed := w.top().subject; indexed != nil && indexed.callee == nil && indexed.Type == typeDataSource {
		return w.Offer(text, Spelled(w.tablesOf(indexed.DataSource), escaped))
	}
	s, inCall := w.site()
	if !inCall {
		return terminal.Completion{}
	}
	typed, candidates := s.slot().inText(w.Request, text)
	return w.Offer(typed, Spelled(candidates, escaped))
}
