package preview

import (
	"fmt"
	"strings"

	"tap/connectors"
	"tap/connectors/rowtext"
	"tap/internal/canvas"
)

const margin = "   "

// Text lays the result out for a window of some width, where 0 means none. It
// leaves out the warnings and the error.
func (r Result) Text(width int) string {
	var parts []string
	for _, trace := range r.Traces {
		parts = append(parts, trace.text(width))
	}
	for i := 0; i < len(r.Tables) && r.Traces == nil; i++ {
		if table := r.Tables[i]; len(table.Rows) > 0 || r.Error == "" {
			parts = append(parts, table.text(width))
		}
	}
	return strings.Join(parts, "\n")
}

func (t *Table) text(width int) string {
	rows := make([]connectors.Record, len(t.Rows))
	for i, row := range t.Rows {
		rows[i] = row.Object()
	}
	heading := canvas.Count(int64(len(rows)), "row")
	if !t.All && !t.FromSample && len(rows) > 0 {
		heading = "a sample of " + heading
	}
	switch {
	case !t.Written:
		heading += " from " + t.Name + ", with no write_to yet"
	case len(t.Key) > 0:
		heading += " for " + t.Name + ", keyed by " + strings.Join(t.Key, ", ")
	default:
		heading += " for " + t.Name
	}
	heading = canvas.Printable(heading)
	if t.FromSample {
		heading += "\nthese sum up only a sample of the source"
	}
	if len(rows) == 0 && t.Read > 0 {
		heading += fmt.Sprintf("\n%s read and dropped; --steps shows why", canvas.Count(int64(t.Read), "source row"))
	}
	return heading + "\n" + rowtext.Rows(rows, width)
}

func (t Trace) text(width int) string {
	lines := []string{canvas.Printable(fmt.Sprintf("1. read_from %s, %s", t.Table, t.Key))}
	lines = append(lines, rowtext.Field(margin, "", t.Row, width))
	for i, step := range t.Steps {
		heading := strings.Join(strings.Fields(fmt.Sprintf("%d. %s %s", i+2, step.Node, step.Detail)), " ")
		lines = append(append(lines, rowtext.Cut(canvas.Printable(heading), width)), step.lines(width)...)
	}
	return strings.Join(lines, "\n") + "\n"
}

func (s TracedStep) lines(width int) (lines []string) {
	say := func(format string, args ...any) {
		for line := range strings.SplitSeq(fmt.Sprintf(format, args...), "\n") {
			lines = append(lines, margin+rowtext.Fill(canvas.Printable(line), len(margin), width))
		}
	}
	switch {
	case s.Rejected != "":
		say("rejected: %s", s.Rejected)
	case s.Dropped != "":
		say("dropped: %s", s.Dropped)
	case s.Rows > 1:
		say("gives %d rows, of which number %d is followed", s.Rows, s.Followed)
	case s.Key != "":
		say("written with the key %s", s.Key)
	case s.Node == "write_to":
		say("written")
	case s.Group != "":
		say("goes into the group %s", s.Group)
	case s.Node == "aggregate":
		say("counts toward these totals")
	case s.Node == "filter" || s.Node == "rowFilter" || s.Node == "top":
		say("kept")
	case s.Node == "mask":
		say("these fields have been masked from the first line on")
	case s.Changes == nil:
		say("no change")
	}
	var removed []string
	for _, change := range s.Changes {
		if change.After == nil {
			removed = append(removed, change.Path)
		} else {
			lines = append(lines, change.text(width))
		}
	}
	if removed != nil {
		lines = append(lines, margin+"- "+rowtext.Fill(canvas.Printable(strings.Join(removed, ", ")), len(margin)+2, width))
	}
	return lines
}

func (c Change) text(width int) string {
	path := canvas.Printable(c.Path)
	switch {
	case c.From != "":
		return rowtext.Cut(fmt.Sprintf("%s~ %s is now %s", margin, canvas.Printable(c.From), path), width)
	case c.Before == nil:
		return rowtext.Field(margin, "+ "+path+": ", *c.After, width)
	}
	before := rowtext.OneLine(*c.Before)
	if before == rowtext.OneLine(*c.After) {
		return rowtext.Cut(fmt.Sprintf("%s~ %s: %s, from %s to %s", margin, path, before, c.Before.Kind(), c.After.Kind()), width)
	}
	return rowtext.Field(margin, fmt.Sprintf("~ %s: %s -> ", path, rowtext.Cut(before, width/3)), *c.After, width)
}
