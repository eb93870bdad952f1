package project

import (
	"fmt"
	"io"
	"strings"

	"tap/internal/canvas"
	"tap/runtime/control"
)

// Print shows what changes, and ends with a line that sums it up.
func (p *Plan) Print(w io.Writer) {
	out := printer{w, canvas.PaletteOf(w)}
	for _, source := range p.DataSources {
		if source.Action == control.ActionNone {
			continue
		}
		var notes []string
		if source.Rebuilds != nil {
			notes = []string{"! it leads to another database, which rebuilds: " + strings.Join(source.Rebuilds, ", ")}
		}
		out.entry(fmt.Sprintf("data source %s: %s", source.Name, source.Action), source.Diff, notes)
	}
	for _, f := range p.Flows {
		if f.changes() {
			out.entry(fmt.Sprintf("flow %s: %s", f.Flow, f.intent()), f.Diff, f.details())
		}
	}
	for _, name := range p.Undeclared {
		if p.Prunes {
			out.entry(fmt.Sprintf("flow %s: prune", name), nil, []string{"it is stopped and deleted, and its tables stay"})
		} else {
			out.entry(fmt.Sprintf("flow %s: no longer declared", name), nil, []string{"it is left as it is, and --prune would delete it"})
		}
	}
	fmt.Fprintln(w, canvas.Printable(p.summary()))
}

type printer struct {
	w       io.Writer
	palette canvas.Palette
}

func (p printer) entry(title string, diff, details []string) {
	fmt.Fprintln(p.w, p.palette.Paint(canvas.Bold, canvas.Printable(title)))
	for _, line := range diff {
		p.line(line, map[byte]canvas.Colour{'+': canvas.Green, '-': canvas.Red}[line[0]])
	}
	for _, line := range details {
		if strings.HasPrefix(strings.TrimSpace(line), "! ") {
			p.line(line, canvas.Yellow)
		} else {
			p.line(line, "")
		}
	}
	fmt.Fprintln(p.w)
}

func (p printer) line(text string, colour canvas.Colour) {
	for line := range strings.SplitSeq(text, "\n") {
		fmt.Fprintln(p.w, "  "+p.palette.Paint(colour, canvas.Printable(strings.ReplaceAll(line, "\t", "    "))))
	}
}

func (f *Flow) intent() string {
	switch {
	case f.Action != control.ActionNone:
		return string(f.Action)
	case f.Status == control.StatusRunning:
		return "restart"
	}
	return "start"
}

func (f *Flow) outcome() string {
	done := map[string]string{
		"create": "created", "update": "updated", "reload": "changed", "rebuild": "changed", "restart": "restarted", "start": "started",
	}[f.intent()]
	if f.Starts && f.Action != control.ActionNone {
		done += " and started"
	}
	return done
}

func (f *Flow) details() []string {
	lines := f.Lines()
	if f.After != nil {
		lines = append(lines, fmt.Sprintf("it reads what %s will write, so its targets are checked once that has loaded", strings.Join(f.After, ", ")))
	}
	switch {
	case f.Status == "" || !f.Starts:
	case f.Status != control.StatusRunning:
		lines = append(lines, "its status is "+f.Status+", and it is started")
	case f.reconnects && f.moved == nil:
		lines = append(lines, "it connects again, with the new settings of its data sources")
	}
	return lines
}

func (p *Plan) summary() string {
	if !p.Changes {
		return "No changes."
	}
	counts := map[string]int64{}
	for _, f := range p.Flows {
		if f.changes() {
			counts[f.intent()]++
		}
	}
	if p.Prunes {
		counts["prune"] = int64(len(p.Undeclared))
	}
	var sources int64
	for _, source := range p.DataSources {
		if source.Action != control.ActionNone {
			sources++
		}
	}
	var parts []string
	if sources > 0 {
		parts = append(parts, canvas.Count(sources, "data source")+" to save")
	}
	for _, intent := range []string{"create", "update", "reload", "rebuild", "restart", "start", "prune"} {
		if counts[intent] > 0 {
			parts = append(parts, canvas.Count(counts[intent], "flow")+" to "+intent)
		}
	}
	return "Plan: " + strings.Join(parts, ", ") + "."
}
