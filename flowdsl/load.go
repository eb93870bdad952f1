package flowdsl

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/internal/decode"
	"tap/runtime/script"
	"tap/runtime/script/dialect"
)

// loader runs each file once for one statement or script, so the next one sees an edit.
type loader struct {
	session *Session
	// loaded holds nil for a file that is still running.
	loaded map[string]starlark.StringDict
}

func newLoader(s *Session) loader { return loader{s, map[string]starlark.StringDict{}} }

// load finds a relative path beside the file that asks for it.
func (l loader) load(thread *starlark.Thread, path string) (starlark.StringDict, error) {
	from := thread.CallFrame(0).Pos
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(from.Filename()), path)
	}
	key, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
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
	scope := script.NewScope(strings.TrimSuffix(filepath.Base(path), filepath.Ext(path)), l.session.scope.Host)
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
