package flowdsl

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/spell"
)

// declaration is a function or a method.
type declaration struct {
	name    string
	aliases []string
	params  []param
	summary string
	example string
	// run may leave a failure in the call, and must then change nothing.
	run func(c *call) starlark.Value
}

type param struct {
	name    string
	aliases []string
	// fallback is the default value. Nil makes the parameter required.
	fallback starlark.Value
	// variadic gathers the positional arguments into a list.
	variadic bool
	// keywords gathers every named argument into a dict, after the entries of a dict
	// that is the last positional one. It comes last.
	keywords bool
	help     string
}

func required(name, help string, aliases ...string) param {
	return param{name: name, help: help, aliases: aliases}
}

func optional(name string, fallback starlark.Value, help string, aliases ...string) param {
	return param{name: name, fallback: fallback, help: help, aliases: aliases}
}

func variadic(name, help string) param { return param{name: name, variadic: true, help: help} }

func keywords(name, help string) param { return param{name: name, keywords: true, help: help} }

func (p param) names() []string { return append([]string{p.name}, p.aliases...) }

// names includes the camelCase spelling of each.
func (d declaration) names() []string {
	names := append([]string{d.name}, d.aliases...)
	for _, name := range names {
		words := strings.Split(name, "_")
		for i := 1; i < len(words); i++ {
			words[i] = strings.ToUpper(words[i][:1]) + words[i][1:]
		}
		if camel := strings.Join(words, ""); !slices.Contains(names, camel) {
			names = append(names, camel)
		}
	}
	return names
}

func (d declaration) signature() string {
	parts := make([]string, len(d.params))
	for i, p := range d.params {
		parts[i] = p.name
		switch {
		case p.variadic:
			parts[i] = "*" + p.name
		case p.keywords:
			parts[i] = "**" + p.name
		case p.fallback != nil:
			parts[i] += "=" + p.fallback.String()
		}
	}
	return d.name + "(" + strings.Join(parts, ", ") + ")"
}

// bound makes the declaration callable, under the name that the user wrote.
func (d declaration) bound(s *Session, receiver starlark.Value, name string) *starlark.Builtin {
	return starlark.NewBuiltin(name, func(thread *starlark.Thread, _ *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
		values, err := d.bind(args, kwargs)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, connectors.WithRemedy(err, "usage: %s", d.signature()))
		}
		c := &call{session: s, thread: thread, receiver: receiver, values: values, label: name + ": "}
		result := d.run(c)
		if c.err != nil {
			return nil, fmt.Errorf("%s%w", c.label, c.err)
		}
		if f, isFlow := receiver.(*flow); isFlow && s.OnFlowCall != nil && result != starlark.False {
			s.OnFlowCall(c.ctx(), d.name, f.graph())
		}
		return result, nil
	})
}

// bind gives every parameter its value.
func (d declaration) bind(args starlark.Tuple, kwargs []starlark.Tuple) (starlark.StringDict, error) {
	values := starlark.StringDict{}
	if last := len(d.params) - 1; last >= 0 && d.params[last].keywords {
		gathered, rest, err := gatherKeywords(args, kwargs)
		if err != nil {
			return nil, err
		}
		values[d.params[last].name], args, kwargs = gathered, rest, nil
	}
	for _, p := range d.params {
		switch {
		case len(args) == 0:
		case p.keywords:
			return nil, fmt.Errorf(`each of the %s needs a name, as in total="sum(price)"`, p.name)
		case p.variadic:
			values[p.name], args = args, nil
		default:
			values[p.name], args = args[0], args[1:]
		}
	}
	if len(args) > 0 {
		return nil, errors.New("too many arguments")
	}
	for _, pair := range kwargs {
		p, err := d.param(string(pair[0].(starlark.String)))
		if err != nil {
			return nil, err
		}
		if values.Has(p.name) {
			return nil, fmt.Errorf("the argument %s is given twice", p.name)
		}
		values[p.name] = pair[1]
	}
	for _, p := range d.params {
		if !values.Has(p.name) {
			values[p.name] = p.fallback
			if p.fallback == nil {
				return nil, fmt.Errorf("the argument %s is missing", p.name)
			}
		}
	}
	return values, nil
}

// gatherKeywords gives the value of a keywords parameter, and the arguments that are left.
func gatherKeywords(args starlark.Tuple, kwargs []starlark.Tuple) (*starlark.Dict, starlark.Tuple, error) {
	if last := len(args) - 1; last >= 0 {
		if dict, ok := args[last].(*starlark.Dict); ok {
			args, kwargs = args[:last], append(dict.Items(), kwargs...)
		}
	}
	gathered := starlark.NewDict(len(kwargs))
	for i, pair := range kwargs {
		if err := gathered.SetKey(pair[0], pair[1]); err != nil {
			return nil, nil, err
		}
		if gathered.Len() == i {
			return nil, nil, fmt.Errorf("the name %s is given twice", pair[0])
		}
	}
	return gathered, args, nil
}

func (d declaration) param(name string) (param, error) {
	var names []string
	for _, p := range d.params {
		if slices.Contains(p.names(), name) {
			return p, nil
		}
		names = append(names, p.names()...)
	}
	return param{}, fmt.Errorf("unknown argument %q%s", name, spell.Hint(name, names))
}

// object is the part that the language's own values share.
type object struct{ session *Session }

func (object) Freeze()              {}
func (object) Truth() starlark.Bool { return true }
func (object) Hash() (uint32, error) {
	return 0, errors.New("this value cannot be a key; use its name")
}

// builder is a value with methods.
type builder interface {
	starlark.Value
	methods() []declaration
}

func (o object) method(receiver builder, name string) (starlark.Value, error) {
	methods := receiver.methods()
	for _, d := range methods {
		if slices.Contains(d.names(), name) {
			return d.bound(o.session, receiver, name), nil
		}
	}
	return nil, fmt.Errorf("%s has no method %q%s", receiver.Type(), name, spell.Hint(name, methodNames(methods)))
}

func methodNames(methods []declaration) []string {
	var names []string
	for _, d := range methods {
		names = append(append(names, d.name), d.aliases...)
	}
	return names
}

// Topic is the help for a function or a method.
type Topic struct {
	Name string
	// Receiver is the type that has the method, and empty for a function.
	Receiver                    string
	Signature, Summary, Example string
	Aliases                     []string
	Params                      []Param
}

// Param is the help for a parameter. Default is empty for a required one.
type Param struct {
	Name, Default, Help string
	Aliases             []string
	// Variadic says that it takes every argument that has no name, and Keywords every one that has.
	Variadic, Keywords bool
}

// Topics lists the functions, then the methods of DataSource, Flow, Source, Sink and Run.
func Topics() []Topic {
	topics := topicsOf("", functions())
	for _, receiver := range []builder{&dataSource{}, &flow{}, &source{}, &sink{}, &simulation{}} {
		topics = append(topics, topicsOf(receiver.Type(), receiver.methods())...)
	}
	return topics
}

func topicsOf(receiver string, declarations []declaration) []Topic {
	topics := make([]Topic, len(declarations))
	for i, d := range declarations {
		topics[i] = Topic{Name: d.name, Receiver: receiver, Signature: d.signature(), Summary: d.summary, Example: d.example, Aliases: d.names()[1:]}
		for _, p := range d.params {
			param := Param{Name: p.name, Help: p.help, Aliases: p.aliases, Variadic: p.variadic, Keywords: p.keywords}
			if p.fallback != nil && !p.variadic {
				param.Default = p.fallback.String()
			}
			if p.aliases != nil {
				param.Help += ". Also spelled " + strings.Join(p.aliases, ", ")
			}
			topics[i].Params = append(topics[i].Params, param)
		}
	}
	return topics
}
