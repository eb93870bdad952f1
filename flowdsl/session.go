// Package flowdsl is the language of flow scripts: the functions and methods
// that build a flow's graph, and that save, start and watch it.
//
// Each of them is declared once, with its parameters, help and example. The
// declaration binds a call's arguments, words its errors, and gives [Topics],
// from which docs/reference/dsl.md is generated.
package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/internal/decode"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/script"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// Options connect a session to its user.
type Options struct {
	// Stdout takes results, and Stderr warnings. Nil discards them.
	Stdout, Stderr io.Writer
	// Interactive means that a person is at a terminal prompt.
	Interactive bool
	// Confirm, if set, is asked before an interactive session deletes a flow.
	Confirm func(question string) bool
	// Command recognises a shell command. It is given each line that starts a
	// statement, and if run is not nil, run is called in that statement's place.
	Command func(line string) (run func(ctx context.Context) error)
}

// Session is the state that statements share. It is not safe for concurrent use.
type Session struct {
	// OnFlowCall, if set, hears of each call of a flow's method that neither failed nor gave False.
	OnFlowCall func(ctx context.Context, method string, flow graph.Flow)

	options Options
	control *control.Controller
	scope   *script.Scope
	// last is the value that a leading dot continues.
	last    starlark.Value
	echoing bool
	typos   typos
	using   string
	saved   []string
}

// NewSession starts with no variables.
func NewSession(c *control.Controller, o Options) *Session {
	for _, w := range []*io.Writer{&o.Stdout, &o.Stderr} {
		if *w == nil {
			*w = io.Discard
		}
	}
	s := &Session{options: o, control: c}
	s.typos.session = s
	s.scope = script.NewScope("__main__", newHost(s))
	return s
}

// Eval runs statements as the prompt does: it shows the value of each expression,
// and what each builder method did. Errors count lines from firstLine.
func (s *Session) Eval(ctx context.Context, name string, firstLine int, text string) error {
	return s.run(ctx, dialect.Source{Name: name, FirstLine: firstLine, Text: text}, true)
}

// ExecFile runs a script, which shows only what it prints.
func (s *Session) ExecFile(ctx context.Context, path string) error {
	text, err := readScript(path)
	if err != nil {
		return err
	}
	return s.run(ctx, dialect.Source{Name: path, Text: text}, false)
}

func (s *Session) run(ctx context.Context, source dialect.Source, echo bool) error {
	s.echoing = echo
	thread := stdlib.NewThread(ctx, s.options.Stdout)
	thread.Load = newLoader(s).load
	err := s.scope.Exec(thread, s.withCommands(source), s.observe)
	s.typos.endStatement(ctx, err != nil)
	if err == nil {
		return nil
	}
	// The rest of a chain whose start failed must not go to an older value.
	if !dialect.Continues("value", strings.TrimSpace(source.Text)) {
		s.last = nil
	}
	return presentable(err)
}

func (s *Session) withCommands(source dialect.Source) dialect.Source {
	if s.options.Command != nil {
		source.IsCommand = func(line string) bool { return s.options.Command(line) != nil }
	}
	return source
}

func (s *Session) observe(result script.Result) {
	if result.Value == starlark.None {
		return
	}
	s.last = result.Value
	// A builder has already said what it did.
	if _, isBuilder := result.Value.(builder); !result.Assigned && (!isBuilder || !result.Called) {
		s.echo("%s", result.Value)
	}
}

func (s *Session) lastValue() (starlark.Value, error) {
	if s.last == nil {
		return nil, errors.New("a line that starts with a dot continues the last value, and there is none")
	}
	return s.last, nil
}

func (s *Session) say(format string, args ...any) {
	fmt.Fprintf(s.options.Stdout, format+"\n", args...)
}

func (s *Session) echo(format string, args ...any) {
	if s.echoing {
		s.say(format, args...)
	}
}

func (s *Session) warn(warnings []string) { rowtext.Warn(s.options.Stderr, warnings) }

// FlowName is the name of the flow that a global variable holds.
func (s *Session) FlowName(variable string) (string, bool) {
	if f, ok := s.scope.Globals[variable].(*flow); ok {
		return f.name, true
	}
	return "", false
}

// Use makes bare table names mean the tables of a data source.
func (s *Session) Use(dataSource string) { s.using = dataSource }

// Using is the data source that Use chose, or empty.
func (s *Session) Using() string { return s.using }

// SavedFlows names the flows that this session has saved and not deleted, in order.
func (s *Session) SavedFlows() []string { return slices.Clone(s.saved) }

// Globals names the user's variables and functions, in order of name.
func (s *Session) Globals() []string {
	return slices.DeleteFunc(s.scope.Globals.Keys(), func(name string) bool { return strings.HasPrefix(name, "__") })
}

// placedError needs no position before it: it has its own, or its line was just typed.
type placedError struct{ error }

func (e placedError) Unwrap() error { return e.error }

// maskedError hides a password that reached a message inside a URL.
type maskedError struct{ error }

var urlPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^\s:/@"]*:)[^\s"]*@`) })

func (e maskedError) Unwrap() error { return e.error }
func (e maskedError) Error() string { return maskURLs(e.error.Error()) }

func maskURLs(text string) string { return urlPassword().ReplaceAllString(text, "${1}***@") }

// presentable gives a script's error one position: the innermost, where the fault is.
func presentable(err error) error {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		switch inner := inner.(type) { //nolint:errorlint // the loop does the unwrapping
		case placedError:
			return maskedError{inner}
		case *script.Error:
			err = inner
		}
	}
	return maskedError{err}
}

// loader runs each file once for one statement or script, so the next one sees an edit.
type loader struct {
	session *Session
	// loaded holds nil for a file that is still running.
	loaded map[string]starlark.StringDict
	// mains has the files of a project, which are scripts even when they are loaded.
	mains map[string]bool
}

func newLoader(s *Session) loader {
	return loader{s, map[string]starlark.StringDict{}, map[string]bool{}}
}

// load finds a relative path beside the file that asks for it.
func (l loader) load(thread *starlark.Thread, path string) (starlark.StringDict, error) {
	from := thread.CallFrame(0).Pos
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(from.Filename()), path)
	}
	key := fileKey(path)
	if globals, seen := l.loaded[key]; globals != nil {
		return globals, nil
	} else if seen {
		return nil, connectors.WithRemedy(fmt.Errorf("%s is still loading, so the files load each other", path), "move what they share into another file")
	}
	text, err := readScript(path)
	if err != nil {
		return nil, err
	}
	l.loaded[key] = nil
	name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
	if l.mains[key] {
		name = "__main__"
	}
	scope := script.NewScope(name, l.session.scope.Host)
	if err := scope.Exec(thread, l.session.withCommands(dialect.Source{Name: path, Text: text}), nil); err != nil {
		return nil, err
	}
	l.loaded[key] = scope.Globals
	return scope.Globals, nil
}

// readScript reads just enough of an oversized file for the parser to refuse it.
func readScript(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(decode.UTF8(file), dialect.MaxSize+1))
	return string(text), err
}
