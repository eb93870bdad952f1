package flowdsl

import (
	"errors"

	"go.starlark.net/starlark"

	"tap/runtime/home"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// host supplies a session's own globals: its functions and the saved data sources.
type host struct {
	session *Session
	fixed   starlark.StringDict
}

func newHost(s *Session) host {
	fixed := starlark.StringDict{
		"FilterType":    enum("FilterType", keepRows, deleteRows),
		"RowFilterType": enum("RowFilterType", retainRows, discardRows),
		dialect.LastFunc: starlark.NewBuiltin("dot", func(*starlark.Thread, *starlark.Builtin, starlark.Tuple, []starlark.Tuple) (starlark.Value, error) {
			return s.lastValue()
		}),
		dialect.CommandFunc: starlark.NewBuiltin("command", s.runCommand),
	}
	for _, d := range functions() {
		for _, name := range d.names() {
			fixed[name] = d.bound(s, nil, name)
		}
	}
	return host{s, fixed}
}

func enum(name string, choices ...string) starlark.Value {
	members := starlark.StringDict{}
	for _, choice := range choices {
		members[choice] = starlark.String(choice)
	}
	return stdlib.NewModule(name, members)
}

// Lookup reads the home each time, since another shell may have changed it.
func (h host) Lookup(name string) (starlark.Value, error) {
	if v, ok := h.fixed[name]; ok {
		return v, nil
	}
	saved, err := h.session.control.Home().DataSource(name)
	switch {
	case errors.Is(err, home.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return &dataSource{object{h.session}, saved}, nil
	}
}

func (h host) Names() []string {
	names := h.fixed.Keys()
	saved, _ := h.session.control.Home().DataSources() // for a hint, those that can be read will do
	for _, source := range saved {
		names = append(names, source.Name)
	}
	return names
}

func (s *Session) runCommand(thread *starlark.Thread, b *starlark.Builtin, args starlark.Tuple, kwargs []starlark.Tuple) (starlark.Value, error) {
	var line string
	if err := starlark.UnpackArgs(b.Name(), args, kwargs, "line", &line); err != nil || s.options.Command == nil {
		return starlark.None, err
	}
	run := s.options.Command(line)
	if run == nil { // its word has become a variable since the line was read
		return starlark.None, nil
	}
	err := run(stdlib.Context(thread))
	if err != nil && s.options.Interactive {
		err = placedError{err}
	}
	return starlark.None, err
}
