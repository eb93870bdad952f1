package verify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/state"
)

// The most rows that are listed for a table, and fields for a row.
const (
	listedRows   = 20
	listedFields = 10
)

// Kind is the way in which a row is wrong.
type Kind string

// A rejected row is one that a node or the table refuses.
const (
	Missing   Kind = "missing"
	Extra     Kind = "extra"
	Different Kind = "different"
	Rejected  Kind = "rejected"
)

// Report is what a check found.
type Report struct {
	Flow string `json:"flow"`
	// Differences counts the wrong rows of all tables.
	Differences int `json:"differences"`
	// Unjudged counts the rows of all tables that never held still.
	Unjudged int `json:"unjudged"`
	// Tables has the targets, and then the source tables with rows that a node rejects.
	Tables []TableReport `json:"tables"`
	Notes  []string      `json:"notes,omitempty"`
	// BeforeRepair is what a repair set out to mend.
	BeforeRepair *Report `json:"before_repair,omitempty"`
}

// TableReport counts all of a table's wrong rows, and lists the first.
type TableReport struct {
	Table  string `json:"table"`
	Source bool   `json:"source,omitempty"`
	Shared bool   `json:"shared,omitempty"`
	// Rows is how many the table should have.
	Rows      int `json:"rows"`
	Missing   int `json:"missing"`
	Extra     int `json:"extra"`
	Different int `json:"different"`
	Rejected  int `json:"rejected"`
	// Changing counts the rows that never held still, and so were not judged.
	// ChangingFields names some of the fields that came out differently in the last two passes.
	Changing       int      `json:"changing"`
	ChangingFields []string `json:"changing_fields,omitempty"`
	Listed         []Row    `json:"listed"`
}

// Row is a wrong row. In a table with no key, Key is all of its fields.
type Row struct {
	Kind   Kind    `json:"kind"`
	Key    string  `json:"key"`
	Fields []Field `json:"fields,omitempty"`
	Cause  string  `json:"cause,omitempty"`
}

// Field is a field that differs. A side that lacks it is nil.
type Field struct {
	Path     string `json:"path"`
	Expected *Typed `json:"expected,omitempty"`
	Stored   *Typed `json:"stored,omitempty"`
}

// Typed is a value with its type, which JSON alone would not show.
type Typed struct {
	Value connectors.Value `json:"value"`
	Type  string           `json:"type"`
}

func describe(v connectors.Value) *Typed {
	switch {
	case v.IsInt32():
		return &Typed{v, "int32"}
	case v.IsJSONNull():
		return &Typed{v, "json"}
	default:
		return &Typed{v, v.Kind().String()}
	}
}

func (r *TableReport) wrong() int { return r.Missing + r.Extra + r.Different + r.Rejected }

func (r *TableReport) add(row Row, copies int) {
	counts := map[Kind]*int{Missing: &r.Missing, Extra: &r.Extra, Different: &r.Different, Rejected: &r.Rejected}
	*counts[row.Kind] += copies
	if len(r.Listed) < listedRows {
		r.Listed = append(r.Listed, row)
	}
}

func (c *Check) report() error {
	report := Report{Flow: c.config.Flow.Name, Tables: []TableReport{}}
	for _, t := range c.tables {
		entry := TableReport{Table: t.name.String(), Shared: t.spec.Shared && t.stored != nil, Rows: t.produced, Listed: []Row{}}
		err := t.inBatches(t.suspects(), func(txn *state.Txn, batch []*suspect) error {
			for _, s := range batch {
				t.list(txn, &entry, s, c.isSure(s))
			}
			return nil
		})
		if err != nil {
			return err
		}
		report.Tables = append(report.Tables, entry)
	}
	for _, row := range c.rejected {
		i := slices.IndexFunc(report.Tables, func(entry TableReport) bool { return entry.Source && entry.Table == row.Table })
		if i < 0 {
			i, report.Tables = len(report.Tables), append(report.Tables, TableReport{Table: row.Table, Source: true})
		}
		report.Tables[i].add(Row{Kind: Rejected, Key: row.Key, Cause: firstLine(withoutMarks(row.Cause))}, 1)
	}
	for _, entry := range report.Tables {
		report.Differences += entry.wrong()
		report.Unjudged += entry.Changing
	}
	report.Notes = c.notes(report)
	c.Report = report
	return nil
}

// isSure reports whether a suspect is wrong, and not merely in flight.
func (c *Check) isSure(s *suspect) bool { return s.steady || c.config.CatchUp == nil }

func (t *table) list(txn *state.Txn, entry *TableReport, s *suspect, sure bool) {
	row := Row{Kind: t.kindOf(s), Key: s.key.Describe(t.spec.Table.Key), Cause: s.cause}
	if row.Kind == Different {
		row.Fields = t.differences(nil, "", s.want, s.have)
		row.Fields = row.Fields[:min(len(row.Fields), listedFields)]
	}
	if t.isKeyless() && row.Kind == Extra {
		row.Key = s.have.String()
	} else if t.isKeyless() {
		row.Key = s.want.String()
	}
	t.withhold(&row)
	if sure {
		entry.add(row, s.copies)
		return
	}
	entry.Changing += s.copies
	before := load(txn, t.earlier(), s.id)
	if before == nil || row.Kind != Different || before.want.IsNull() {
		return
	}
	// Only what each pass computes differently may be ignored; another field may really be wrong.
	for _, field := range t.differences(nil, "", s.want, before.want) {
		if len(entry.ChangingFields) < listedFields {
			if path := withoutPositions(field.Path); !slices.Contains(entry.ChangingFields, path) {
				entry.ChangingFields = append(entry.ChangingFields, path)
			}
		}
	}
}

// withoutPositions spells a field's path as Config.Ignore takes it.
func withoutPositions(path string) string { return positions().ReplaceAllString(path, "") }

var positions = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\[\d+\]`) })

// notes say what the counts do not.
func (c *Check) notes(report Report) (notes []string) {
	note := func(applies bool, format string, args ...any) {
		if applies {
			notes = append(notes, fmt.Sprintf(format, args...))
		}
	}
	for i, t := range c.tables {
		note(t.stored == nil, "%s does not exist", t.name)
		note(t.keepsDeleted(), `%s keeps deleted rows, with on_delete="ignore", so no row counts as extra`, t.name)
		note(t.spec.Shared && report.Tables[i].Extra > 0, "%s is shared, so its extra rows may be those of others", t.name)
	}
	for _, path := range c.config.Ignore {
		note(!slices.ContainsFunc(c.tables, func(t *table) bool { return t.found[path] }), "no row has the ignored field %q", path)
	}
	note(c.config.Flow.Sync == graph.SyncCDC, "with only_cdc() the flow copies just the rows that change, so no row counts as missing")
	note(c.config.CatchUp == nil && report.Differences > 0, "the flow is not running, so changes since it last ran count as differences")
	return notes
}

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
