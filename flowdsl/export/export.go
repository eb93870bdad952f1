// Package export writes a flow's graph as a script that builds it again.
package export

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// Script is an exported flow.
type Script struct {
	Flow string `json:"flow"`
	Text string `json:"script"`
	// Secrets lists the variables that stand in for what the home holds as text.
	Secrets []Secret `json:"secrets"`
}

// Flow exports a flow with the saved data sources that it uses. The script saves
// them, and the flow too unless that is half-built.
func Flow(flow graph.Flow, h *home.Home) (Script, error) {
	saved, _ := h.DataSources() // one that is needed and unreadable fails next
	sources, err := dataSourcesOf(flow, h, saved)
	if err != nil {
		return Script{}, err
	}
	secrets := newSecrets(saved)
	var parts []string
	for _, source := range sources {
		driver, err := h.Driver(source.Driver)
		if err != nil {
			return Script{}, err
		}
		parts = append(parts, dataSource(secrets.remove(source, driver), driver))
	}
	var credentials []credential
	for _, source := range slices.Concat(sources, saved) { // the flow's own first, as those have variables
		driver, _ := h.Driver(source.Driver) // one that is unknown declares no options
		credentials = append(credentials, secrets.credentialsOf(source, driver)...)
	}
	concealer := newConcealer(secrets, credentials)
	calls := (&writer{code: concealer.code}).flow(flow)
	parts = slices.DeleteFunc(slices.Concat([]string{secrets.comment()}, parts, []string{concealer.prelude(), calls}), func(part string) bool { return part == "" })
	return Script{Flow: flow.Name, Text: strings.Join(parts, "\n\n") + "\n", Secrets: secrets.found}, nil
}

// dataSourcesOf includes those that an enhanced script names, since it may query them.
func dataSourcesOf(flow graph.Flow, h *home.Home, saved []graph.DataSource) (sources []graph.DataSource, err error) {
	names := slices.Concat(flow.Reads(), flow.Writes())
	for _, source := range saved {
		if slices.ContainsFunc(flow.AllSteps(), func(s graph.Step) bool { return s.JS != nil && s.JS.Enhanced && quotes(s.JS.Code, source.Name) }) {
			names = append(names, source.Name)
		}
	}
	for i, name := range names {
		source, err := h.DataSource(name)
		if err != nil {
			return nil, err
		} else if source.Name != name {
			return nil, connectors.WithRemedy(fmt.Errorf("the flow knows %s by its id, which another home will not have", source.Name), "use its name in the flow")
		} else if !slices.Contains(names[:i], name) {
			sources = append(sources, source)
		}
	}
	return sources, nil
}

func quotes(code, name string) bool {
	return slices.ContainsFunc([]string{`"`, "'", "`"}, func(mark string) bool { return strings.Contains(code, mark+name+mark) })
}

// writer spells flows. Each one that a lookup takes is put in a variable, before the flow that needs it.
type writer struct {
	code     spelling
	children []string
}

func (w *writer) flow(flow graph.Flow) string {
	ending := settings(flow)
	if len(flow.Steps) > 0 && flow.Steps[len(flow.Steps)-1].Write != nil {
		ending = append(ending, call("save"))
	}
	last := "flow = " + w.calls(flow.Name, flow.Steps, ending...)
	return strings.Join(append(w.children, last), "\n\n")
}

// child gives the variable that holds a chain.
func (w *writer) child(chain graph.Chain) expr {
	calls := w.calls(chain.Name, chain.Steps)
	variable := fmt.Sprintf("child%d", len(w.children)+1)
	w.children = append(w.children, variable+" = "+calls)
	return token(variable)
}

func (w *writer) calls(name string, steps []graph.Step, ending ...expr) string {
	lines := []string{call("Flow", text(name)).flat()}
	for _, c := range append(each(steps, w.method), ending...) {
		lines = append(lines, indent+c.after(".").layout(indent))
	}
	return strings.Join(lines, "\n")
}

func settings(flow graph.Flow) (calls []expr) {
	add := func(set bool, name string, arguments ...expr) {
		if set {
			calls = append(calls, call(name, arguments...))
		}
	}
	add(flow.Sync == graph.SyncFull, "full_sync")
	add(flow.Sync == graph.SyncCDC, "only_cdc")
	add(!flow.CDCStart.IsZero(), "config_cdc_start_time", text(flow.CDCStart.UTC().Format(time.RFC3339Nano)))
	add(flow.SkipErrors != 0, "skip_error_event_by_limit", number(flow.SkipErrors))
	add(flow.Schedule != "", "schedule", text(flow.Schedule))
	add(flow.Groups != 0, "split", number(flow.Groups))
	for _, dependency := range flow.Depends {
		calls = append(calls, call("depend", text(dependency.String())))
	}
	return calls
}
