package verify

import (
	"fmt"
	"strings"

	"tap/connectors"
)

// shownRunes is where the text of a key or a value is cut.
const shownRunes = 120

// String is the report for a person to read.
func (r Report) String() string {
	var lines []string
	if r.BeforeRepair != nil {
		lines = append(lines, r.BeforeRepair.String(), "after the repair:")
	}
	for _, table := range r.Tables {
		lines = append(lines, table.lines()...)
	}
	for _, note := range r.Notes {
		lines = append(lines, "note: "+note)
	}
	if len(r.Tables) == 0 {
		lines = append(lines, "the flow writes no table yet")
	}
	return strings.Join(lines, "\n")
}

// Err is nil only if every row was judged, and none differs.
func (r Report) Err() error {
	switch {
	case r.Differences == 1:
		return fmt.Errorf("verify %s: 1 row differs", r.Flow)
	case r.Differences > 1:
		return fmt.Errorf("verify %s: %d rows differ", r.Flow, r.Differences)
	case r.Unjudged > 0:
		return connectors.WithRemedy(fmt.Errorf("verify %s: %s could not be judged", r.Flow, rows(r.Unjudged)),
			"verify again when the source is quieter, or ignore the fields that a script sets by clock or chance")
	default:
		return nil
	}
}

func (r *TableReport) lines() []string {
	var parts []string
	if !r.Source {
		parts = append(parts, rows(r.Rows)+" checked")
	}
	for i, count := range []int{r.Missing, r.Extra, r.Different, r.Rejected} {
		if count > 0 {
			parts = append(parts, fmt.Sprintf("%d %s", count, []Kind{Missing, Extra, Different, Rejected}[i]))
		}
	}
	if r.Changing > 0 {
		parts = append(parts, fmt.Sprintf("%d not judged", r.Changing))
	} else if r.wrong() == 0 {
		parts = append(parts, "no differences")
	}
	lines := []string{r.Table + ": " + strings.Join(parts, ", ")}
	for _, row := range r.Listed {
		lines = append(lines, strings.TrimSuffix(fmt.Sprintf("  %-9s  %s: %s", row.Kind, cut(row.Key), row.Cause), ": "))
		for _, field := range row.Fields {
			lines = append(lines, "    "+field.String())
		}
	}
	if len(r.Listed) == listedRows && r.wrong() > listedRows {
		lines = append(lines, fmt.Sprintf("  only the first %d are listed", listedRows))
	}
	if r.Changing > 0 {
		lines = append(lines, fmt.Sprintf("  %s kept changing, and could not be judged", rows(r.Changing)))
	}
	if r.ChangingFields != nil {
		lines = append(lines, "    if a script sets one of these fields by clock or chance, ignore it: "+strings.Join(r.ChangingFields, ", "))
	}
	return lines
}

// String adds the types where they are what differs.
func (f Field) String() string {
	typed := f.Expected != nil && f.Stored != nil && f.Expected.Type != f.Stored.Type && !f.Expected.Value.IsNull() && !f.Stored.Value.IsNull()
	return fmt.Sprintf("%s: expected %s, stored %s", f.Path, f.Expected.text(typed), f.Stored.text(typed))
}

func (t *Typed) text(withType bool) string {
	if t == nil {
		return "no such field"
	}
	text := cut(string(connectors.AppendJSON(nil, t.Value)))
	if t.Value.Kind() == connectors.KindArray {
		text += fmt.Sprintf(" (length %d)", len(t.Value.Array()))
	} else if withType || t.Value.IsJSONNull() {
		text += " (" + t.Type + ")"
	}
	return text
}

func cut(text string) string {
	if short := fmt.Sprintf("%.*s", shownRunes, text); len(short) < len(text) {
		return short + "..."
	}
	return text
}

func rows(count int) string {
	if count == 1 {
		return "1 row"
	}
	return fmt.Sprintf("%d rows", count)
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}
