package export

import (
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// contextLines is how many unchanged lines are shown on each side of a changed one.
const contextLines = 3

// Differ shows how definitions differ, as lines that start with "+ ", "- " or two spaces. They hold no secret.
type Differ struct {
	drivers []connectors.Driver
	code    spelling
}

// NewDiffer takes every data source, old or new, whose secrets a flow's code may hold.
func NewDiffer(drivers []connectors.Driver, sources []graph.DataSource) Differ {
	secrets := newSecrets(sources)
	var credentials []credential
	for _, source := range sources {
		driver, _ := home.FindDriver(drivers, source.Driver) // one that is unknown declares no options
		credentials = append(credentials, secrets.credentialsOf(source, driver)...)
	}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if secrets.isSecretName(name) && len(value) >= shortestToken && !strings.HasPrefix(value, "/") {
			credentials = append(credentials, secrets.credentialsIn(value, name, location{source: "env", path: []string{name}})...)
		}
	}
	return Differ{drivers, newConcealer(secrets, credentials).code}
}

// Flows takes a flow with no steps for one that is not there.
func (d Differ) Flows(before, after graph.Flow) []string {
	return shorten(diffLines(d.flowLines(before), d.flowLines(after)))
}

func (d Differ) flowLines(flow graph.Flow) []string {
	if len(flow.Steps) == 0 {
		return nil
	}
	w := &writer{code: d.code}
	calls := w.calls(flow.Name, flow.Steps, settings(flow)...)
	return strings.Split(strings.Join(append(w.children, calls), "\n"), "\n")
}

// DataSources takes one with no driver for one that is not there.
func (d Differ) DataSources(before, after graph.DataSource) (lines []string) {
	was, is := d.optionsOf(before), d.optionsOf(after)
	for _, old := range was {
		if !slices.ContainsFunc(is, func(o shownOption) bool { return o.name == old.name }) {
			lines = append(lines, "- "+old.line)
		}
	}
	for _, now := range is {
		switch i := slices.IndexFunc(was, func(o shownOption) bool { return o.name == now.name }); {
		case i < 0:
			lines = append(lines, "+ "+now.line)
		case !reflect.DeepEqual(was[i].value, now.value):
			lines = append(lines, "- "+was[i].line, "+ "+now.line)
		}
	}
	return lines
}

// shownOption has a setting as it is, and as it may be shown.
type shownOption struct {
	name  string
	value graph.Setting
	line  string
}

func (d Differ) optionsOf(source graph.DataSource) (options []shownOption) {
	if source.Driver == "" {
		return nil
	}
	add := func(name string, value graph.Setting, shown expr) {
		options = append(options, shownOption{name, value, name + ": " + shown.flat()})
	}
	add("kind", graph.Setting{Text: source.Driver}, text(source.Driver))
	add("type", graph.Setting{Text: string(source.Role)}, text(string(source.Role)))
	driver, _ := home.FindDriver(d.drivers, source.Driver) // one that is unknown declares no options
	secrets := newSecrets([]graph.DataSource{source})
	clean := secrets.remove(source, driver)
	for _, option := range driver.Options {
		if value, given := source.Settings[option.Name]; given {
			add(option.Name, value, secrets.blank(optionValue(option, clean.Settings[option.Name])))
		}
	}
	return options
}

// blank marks the places of the variables that stand in for secrets.
func (s *secrets) blank(e expr) expr {
	for _, secret := range s.found {
		if key, isSecret := strings.CutSuffix(e.open, "env("); isSecret && e.items[0].open == text(secret.Variable).open {
			return token(key + "(secret)")
		}
	}
	e.items = each(e.items, s.blank)
	return e
}

// diffLines keeps a longest common subsequence. It takes very long stretches as changed throughout.
func diffLines(before, after []string) (lines []string) {
	const mostCells = 1 << 22
	for len(before) > 0 && len(after) > 0 && before[0] == after[0] {
		lines, before, after = append(lines, "  "+before[0]), before[1:], after[1:]
	}
	// common has, for two places, how many lines are kept from there on.
	width, common := len(after)+1, func(int, int) int32 { return 0 }
	if len(before)*width <= mostCells {
		cells := make([]int32, (len(before)+1)*width)
		common = func(i, j int) int32 { return cells[i*width+j] }
		for i := range slices.Backward(before) {
			for j := range slices.Backward(after) {
				cells[i*width+j] = max(common(i+1, j), common(i, j+1))
				if before[i] == after[j] {
					cells[i*width+j] = common(i+1, j+1) + 1
				}
			}
		}
	}
	for i, j := 0, 0; i < len(before) || j < len(after); {
		switch {
		case i < len(before) && j < len(after) && before[i] == after[j]:
			lines, i, j = append(lines, "  "+before[i]), i+1, j+1
		case j == len(after) || i < len(before) && common(i+1, j) >= common(i, j+1):
			lines, i = append(lines, "- "+before[i]), i+1
		default:
			lines, j = append(lines, "+ "+after[j]), j+1
		}
	}
	return lines
}

// shorten leaves out the unchanged lines that are far from a change, and all of them if there is none.
func shorten(lines []string) (kept []string) {
	isChanged := func(line string) bool { return line[0] != ' ' }
	isFar := func(i int) bool {
		return !slices.ContainsFunc(lines[max(0, i-contextLines):min(len(lines), i+contextLines+1)], isChanged)
	}
	if !slices.ContainsFunc(lines, isChanged) {
		return nil
	}
	for i := 0; i < len(lines); {
		end := i
		for end < len(lines) && isFar(end) {
			end++
		}
		if end-i > 1 {
			kept, i = append(kept, fmt.Sprintf("      (%d unchanged lines)", end-i)), end
		} else {
			kept, i = append(kept, lines[i]), i+1
		}
	}
	return kept
}
