package completion

import (
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/flowdsl"
	"tap/repl/terminal"
	"tap/runtime/graph"
)

// The types that have declared methods, and those that name tables.
const (
	typeFlow       = "Flow"
	typeSource     = "Source"
	typeSink       = "Sink"
	typeRun        = "Run"
	typeDataSource = "DataSource"
	typeTable      = "table"
	typeText       = "string"
	typeDict       = "dict"
)

// value is what is known of an expression.
type value struct {
	flowdsl.Shape
	// items are those of a list, a tuple or a dict that is written out.
	items []item
	// callee makes it a declared function, or a method of a receiver that has this Shape.
	callee *flowdsl.Topic
}

func textOf(text string) value {
	return value{Shape: flowdsl.Shape{Type: typeText, Text: text, Members: starlark.String("").AttrNames()}}
}

func flowOf(steps []graph.Step) value {
	return value{Shape: flowdsl.Shape{Type: typeFlow, Steps: steps}}
}

func collectionOf(bracket string, items []item) value {
	v := value{items: items}
	switch bracket {
	case "[":
		v.Members = new(starlark.List).AttrNames()
	case "{":
		v.Type, v.Members = typeDict, new(starlark.Dict).AttrNames()
	}
	return v
}

func tableOf(owner value, name string) value {
	if owner.Type != typeDataSource {
		return value{}
	}
	return value{Shape: flowdsl.Shape{Type: typeTable, DataSource: owner.DataSource, Tables: []string{name}}}
}

// texts lists the text in a value, at any depth.
func (v value) texts() (texts []string) {
	switch v.Type {
	case typeText:
		return []string{v.Text}
	case typeTable:
		return v.Tables
	}
	for _, item := range v.items {
		texts = append(texts, item.value.texts()...)
	}
	return texts
}

func (r *Request) topic(receiver, name string) *flowdsl.Topic {
	for i, topic := range r.topics {
		if topic.Receiver == receiver && (topic.Name == name || slices.Contains(topic.Aliases, name)) {
			return &r.topics[i]
		}
	}
	return nil
}

func (w *walker) variable(name string) value {
	if local, assigned := w.locals[name]; assigned {
		return local
	}
	if function := w.topic("", name); function != nil && !slices.Contains(w.Session.Globals(), name) {
		return value{callee: function}
	}
	return value{Shape: w.Session.Inspect(name)}
}

func (w *walker) attribute(receiver value, name string) value {
	if receiver.callee != nil {
		return value{}
	}
	if method := w.topic(receiver.Type, name); method != nil && receiver.Type != "" {
		return value{Shape: receiver.Shape, callee: method}
	}
	if slices.ContainsFunc(w.setters(receiver), func(s terminal.Suggestion) bool { return s.Text == name }) {
		setter := &flowdsl.Topic{Name: name, Receiver: typeDataSource, Signature: name + "(value)"}
		if _, err := w.Home.DataSource(receiver.DataSource); err != nil || len(w.levels) == 1 { // in an argument it is a table
			return value{Shape: receiver.Shape, callee: setter}
		}
	}
	return tableOf(receiver, name)
}

// setters lists the methods that set the options of a data source that is being described.
func (w *walker) setters(receiver value) (found suggestions) {
	if receiver.Driver == "" {
		return nil
	}
	driver, _ := w.Home.Driver(receiver.Driver) // an unknown one has no options
	for _, option := range driver.Options {
		found = append(found, terminal.Suggestion{Text: option.Name, Help: option.Help})
	}
	return found
}

// arguments are those of a call, by their parameters' names.
type arguments map[string]value

func bind(topic *flowdsl.Topic, items []item) arguments {
	args := arguments{}
	for position, item := range items {
		switch p := paramOf(topic, item, position); {
		case p.Keywords && !item.labelled:
			args[p.Name] = value{items: slices.Clip(item.value.items)}
		case p.Variadic || p.Keywords:
			args[p.Name] = value{items: append(args[p.Name].items, item)}
		default:
			args[p.Name] = item.value
		}
	}
	return args
}

// paramOf is the parameter that an argument is for, or the zero one.
func paramOf(topic *flowdsl.Topic, argument item, position int) flowdsl.Param {
	if last := len(topic.Params) - 1; argument.value.Type == typeDict && last >= 0 && topic.Params[last].Keywords {
		return topic.Params[last]
	}
	for i, p := range topic.Params {
		named := p.Keywords || p.Name == argument.label || slices.Contains(p.Aliases, argument.label)
		if argument.labelled && named || !argument.labelled && (i == position || p.Variadic && i < position) {
			return p
		}
	}
	return flowdsl.Param{}
}

// call is the result of calling a declared function or method.
func (w *walker) call(function value, items []item) value {
	if function.callee == nil {
		return value{}
	}
	args, name := bind(function.callee, items), function.callee.Name
	switch {
	case name == "simulate":
		return value{Shape: flowdsl.Shape{Type: typeRun}}
	case name == "rows" || name == "status" || name == "stats" || name == "verify" || name == "delay" || strings.HasPrefix(name, "wait_"):
		return value{} // these give an answer, and the other methods their receiver
	case function.Type == typeFlow && name == "copy":
		return flowOf(function.Steps)
	case function.Type == typeFlow && name == "undo":
		return flowOf(function.Steps[:max(len(function.Steps)-1, 0)])
	case function.Type == typeFlow:
		return flowOf(append(slices.Clip(function.Steps), w.stepOf(name, args)))
	case function.callee.Receiver != "":
		return value{Shape: function.Shape}
	case name == typeFlow:
		return flowOf(nil)
	case name == "get_flow":
		return flowOf(w.flowNamed(args["name"].Text).Steps)
	case name == typeDataSource:
		return value{Shape: flowdsl.Shape{Type: name, DataSource: args["name"].Text, Driver: args["kind"].Text}}
	case name == typeSource || name == typeSink:
		dataSource, tables := w.endpoint(args)
		return value{Shape: flowdsl.Shape{Type: name, DataSource: dataSource, Tables: tables}}
	}
	return value{}
}

// endpoint is the tables that the arguments of a Source or a Sink name.
func (r *Request) endpoint(args arguments) (dataSource string, tables []string) {
	dataSource, tables = r.place(args["connection"])
	return dataSource, slices.Concat(tables, args["table"].texts())
}

// place reads a value that names a data source, and perhaps tables of it.
func (r *Request) place(v value) (dataSource string, tables []string) {
	if v.Type != typeText {
		return v.DataSource, v.Tables
	}
	if dataSource, table, dotted := strings.Cut(v.Text, "."); dotted {
		return dataSource, []string{table}
	}
	if _, err := r.Home.DataSource(v.Text); err == nil {
		return v.Text, nil
	}
	return r.Session.Using(), []string{v.Text}
}
