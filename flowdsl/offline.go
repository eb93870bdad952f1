package flowdsl

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.starlark.net/starlark"

	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/script"
	"tap/runtime/script/stdlib"
)

// Tests run under a [Check], which skips whatever would act on a flow, and in a home from [home.OpenOffline].

const testPrefix = "test_"

// Test is a function whose name starts with test_.
type Test struct {
	Name     string
	session  *Session
	function *starlark.Function
}

// Tests lists, in the order of their lines, the tests that a script which has run defines, and not those that it loads.
func (s *Session) Tests(path string) (tests []Test) {
	for name, v := range s.scope.Globals {
		if function, ok := v.(*starlark.Function); ok && strings.HasPrefix(name, testPrefix) && function.Position().Filename() == path {
			tests = append(tests, Test{name, s, function})
		}
	}
	slices.SortFunc(tests, func(a, b Test) int {
		return cmp.Or(cmp.Compare(a.function.Position().Line, b.function.Position().Line), cmp.Compare(a.Name, b.Name))
	})
	return tests
}

// Run calls the function. Its error starts with a position.
func (t Test) Run(ctx context.Context) error {
	if _, err := script.Call(stdlib.NewThread(ctx, t.session.options.Stdout), t.function); err != nil {
		return presentable(err)
	}
	return nil
}

func (s *Session) isOffline() bool { return s.control.Home().IsOffline() }

// saveOffline makes the checks that need no database, and keeps the flow for get_flow.
func (s *Session) saveOffline(flow graph.Flow) (err error) {
	if err := flow.Validate(); err != nil {
		return err
	}
	h := s.control.Home()
	if saved, missing := h.Flow(flow.Name); missing == nil {
		flow.ID = saved.ID
		return h.ReplaceFlow(home.SavedFlow{Flow: flow})
	}
	if flow.ID, err = h.FlowID(flow.Name); err == nil {
		_, _, err = h.AddFlow(home.SavedFlow{Flow: flow})
	}
	return err
}

// assumeDataSource takes an undefined name with a capital for a data source in the
// user's home, which a test does not open. It gives nil for any other, and outside tests.
func (s *Session) assumeDataSource(name string) starlark.Value {
	if first, _ := utf8.DecodeRuneInString(name); !s.isOffline() || !unicode.IsUpper(first) {
		return nil
	}
	return &dataSource{object{s}, graph.DataSource{Name: name}}
}

// unselectedSource stands in for a Source with a catalog, so that its script can be evaluated.
func unselectedSource(s *Session, read graph.Read) *source {
	if read.Tables == nil {
		read.Pattern = ".*"
	}
	return &source{object: object{s}, read: read, lacksCatalog: true}
}

func (d *dataSource) isAssumed() bool { return d.spec.Name != "" && d.spec.Driver == "" }
