package flowdsl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"reflect"
	"slices"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/script"
	"tap/runtime/script/dialect"
	"tap/runtime/script/stdlib"
)

// Declared is what the files of a project save, in the order in which they do.
type Declared struct {
	DataSources []DeclaredDataSource
	Flows       []DeclaredFlow
}

// DeclaredDataSource is a data source as it would be stored.
type DeclaredDataSource struct {
	graph.DataSource
	// Origin is the place of the call that saves it.
	Origin string
}

// DeclaredFlow is a flow that has yet to be checked, with the arguments of its save.
type DeclaredFlow struct {
	graph.Flow
	Origin              string
	Reset, KeepProgress bool
}

// NewDeclaration is [NewCheck] for the files of a project. A flow is only noted
// when it is saved, as its checks may depend on what a later file declares.
func NewDeclaration(ctx context.Context) (context.Context, *Check, *Declared) {
	ctx, k := NewCheck(ctx, io.Discard)
	k.declared = new(Declared)
	return ctx, k, k.declared
}

func (d *Declared) flow(name string) (*DeclaredFlow, error) {
	if i := slices.IndexFunc(d.Flows, func(flow DeclaredFlow) bool { return flow.Name == name }); i >= 0 {
		return &d.Flows[i], nil
	}
	return nil, connectors.WithRemedy(fmt.Errorf("the project has not declared the flow %q so far", name), "load() the file that saves it")
}

func (d *Declared) graphOf(name string) (graph.Flow, error) {
	flow, err := d.flow(name)
	if err != nil {
		return graph.Flow{}, err
	}
	return flow.Flow, nil
}

// savedFlow gives a project only its own flows, so that what it declares does not depend on what is stored.
func (c *call) savedFlow(name string) (graph.Flow, error) {
	if k := CheckOf(c.ctx()); k != nil && k.declared != nil {
		return k.declared.graphOf(name)
	}
	return c.session.control.Flow(c.ctx(), name)
}

func (d *Declared) addFlow(origin string, flow graph.Flow, options control.SaveOptions) error {
	first, err := d.flow(flow.Name)
	switch {
	case err != nil:
		d.Flows = append(d.Flows, DeclaredFlow{flow, origin, options.Reset, options.KeepProgress})
	case !control.Identical(first.WithoutOrigins(), flow.WithoutOrigins()):
		return errDeclaredTwice("flow", flow.Name, first.Origin)
	default:
		first.Reset, first.KeepProgress = first.Reset || options.Reset, first.KeepProgress || options.KeepProgress
	}
	return nil
}

func (d *Declared) addDataSource(origin string, source graph.DataSource) error {
	i := slices.IndexFunc(d.DataSources, func(first DeclaredDataSource) bool { return first.Name == source.Name })
	if i < 0 {
		d.DataSources = append(d.DataSources, DeclaredDataSource{source, origin})
	} else if !reflect.DeepEqual(d.DataSources[i].DataSource, source) {
		return errDeclaredTwice("data source", source.Name, d.DataSources[i].Origin)
	}
	return nil
}

func errDeclaredTwice(kind, name, first string) error {
	return connectors.WithRemedy(fmt.Errorf("the %s %q is declared here, and in another way at %s", kind, name, first), "keep one of them, or rename one")
}

// ErrExit may be returned by a shell command, to end the file that runs it.
var ErrExit = errors.New("exit")

// ExecProject runs scripts, each with globals of its own. A file runs once, at its
// turn or at the first load() of it, and either way its __name__ is "__main__".
func (s *Session) ExecProject(ctx context.Context, paths []string) error {
	outer := s.scope
	defer func() { s.scope = outer }()
	files := newLoader(s)
	for _, path := range paths {
		files.mains[fileKey(path)] = true
	}
	for _, path := range paths {
		key := fileKey(path)
		if files.loaded[key] != nil {
			continue
		}
		text, err := readScript(path)
		if err != nil {
			return err
		}
		s.scope, s.last, s.using = script.NewScope("__main__", outer.Host), nil, ""
		thread := stdlib.NewThread(ctx, s.options.Stdout)
		thread.Load, files.loaded[key] = files.load, nil
		err = s.scope.Exec(thread, s.withCommands(dialect.Source{Name: path, Text: text}), s.observe)
		if err != nil && !errors.Is(err, ErrExit) {
			return presentable(err)
		}
		files.loaded[key] = s.scope.Globals
	}
	return nil
}

// fileKey is the same for every path of one file. Reading the file reports any fault.
func fileKey(path string) string {
	if absolute, err := filepath.Abs(path); err == nil {
		path = absolute
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}
