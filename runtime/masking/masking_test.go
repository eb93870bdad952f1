package masking_test

import (
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/masking"
	"tap/runtime/plan"
)

func js(code string) graph.Step { return graph.Step{JS: &graph.JS{Code: code + "; return record"}} }

func py(body string) graph.Step {
	return graph.Step{Py: &graph.Py{Source: "def f(r):\n    " + body + "\n    return r\n", Function: "f"}}
}

func exclude(paths ...string) graph.Step { return graph.Step{Exclude: &graph.Paths{Paths: paths}} }

func include(paths ...string) graph.Step { return graph.Step{Include: &graph.Paths{Paths: paths}} }

func rename(from, to string) graph.Step {
	return graph.Step{Rename: &graph.Rename{Pairs: [][2]string{{from, to}}}}
}

func lookup(path string, includes ...string) graph.Step {
	return graph.Step{Lookup: &graph.Lookup{DataSource: "S", Table: "child", Path: path, Includes: includes}}
}

// chain looks up the table child through some steps.
func chain(path string, steps ...graph.Step) graph.Step {
	step := lookup(path)
	step.Lookup.Chain = &graph.Chain{Steps: append([]graph.Step{{Read: &graph.Read{DataSource: "S", Tables: []string{"child"}}}}, steps...)}
	return step
}

func flowOf(read graph.Read, steps ...graph.Step) graph.Flow {
	read.DataSource, read.Pattern = "S", "ro+t"
	steps = append([]graph.Step{{Read: &read}}, steps...)
	return graph.Flow{Steps: append(steps, graph.Step{Write: &graph.Write{DataSource: "T"}})}
}

func through(steps ...graph.Step) graph.Flow { return flowOf(graph.Read{}, steps...) }

func TestWhichRenamesExposeValues(t *testing.T) {
	catalog := func(names ...string) graph.Flow {
		var read graph.Read
		for _, name := range names {
			read.Stream.Unselected = append(read.Stream.Unselected, strings.Split(name, "."))
		}
		return flowOf(read)
	}
	mask := graph.Step{AddFields: &graph.AddFields{Fields: []graph.AddedField{{Path: "email", Expression: "'x'"}}}}
	spread := graph.Step{Unwind: &graph.Unwind{Path: "c", Flat: true, Objects: true, Joiner: "_"}}
	// Each case is the table, the old name, the new one, and the node that objects, if any.
	for i, c := range []struct {
		flow graph.Flow
		text string
	}{
		{through(), "root email mail"},
		{through(chain("c")), "child email mail"},
		{through(lookup("c"), rename("c.email", "$.e"), exclude("e")), "child email mail exclude"},
		{through(lookup("c"), rename("c.email", "$.e"), exclude("e")), "child city town"},
		{through(rename("profile.ssn", "$.ssn"), exclude("ssn")), "root profile details rename_fields"},
		{through(chain("c", exclude("email"))), "child email mail exclude"},
		{through(chain("c", exclude("email"))), "root email mail"},
		{through(chain("c", js("delete record.email"))), "child email mail js"},
		{through(chain("c", rename("email", "e")), exclude("c.e")), "child email mail exclude"},
		{through(chain("c", chain("d")), exclude("c.d.email")), "child email mail exclude"},
		{through(chain("c", exclude("email")), exclude("c")), "child email mail"},
		{through(js("delete record.email")), "root email mail js"},
		{through(js("delete record.email")), "root city town"},
		{through(js("delete record.email")), "root mail post"},
		{through(js("delete record['e-mail']")), "root E-Mail mail js"},
		{through(js("record.mail = hash(record.email)")), "root email mail js"},
		{through(js("delete record['e' + 'mail']")), "root email mail js"},
		{through(js("for (const k in record) if (/pii/.test(k)) record[k] = null")), "root a_pii a js"},
		{through(js("record.first = record.items[i]")), "root city town"},
		{through(py(`r.pop("email")`)), "root email mail py"},
		{through(py(`r.pop("email")`)), "root city town"},
		{through(py(`r = {k: r[k] for k in r if k[0] != "_"}`)), "root _email email py"},
		{through(mask), "root email mail add_fields"},
		{through(exclude("email")), "root email name exclude"},
		{through(exclude("email", "phone")), "root email phone"},
		{through(exclude("profile.ssn")), "root profile details exclude"},
		{through(js("record = {data: record}"), exclude("data.email")), "root email mail exclude"},
		{through(rename("email", "contact"), js("delete record.contact")), "root email mail js"},
		{through(js(""), rename("email", "contact"), exclude("contact")), "root email mail exclude"},
		{through(include("name")), "root email name include"},
		{through(include("name")), "root email mail"},
		{through(include("name"), js("delete record.email")), "root email mail"},
		{flowOf(graph.Read{PreImage: true}, include("name"), js("record.was = context.before; delete record.was.email")), "root email mail js"},
		{catalog("email"), "root email mail catalog"},
		{catalog("profile.ssn"), "root profile details catalog"},
		{catalog("email", "mail"), "root email mail"},
		{through(lookup("c"), exclude("c.email")), "child email mail exclude"},
		{through(lookup("c"), exclude("c.email")), "root email mail"},
		{through(lookup(""), js("delete record.email")), "child email mail js"},
		{through(js("delete record.email"), lookup("c")), "child email mail"},
		{through(lookup("c", "name")), "child email name lookup"},
		{through(lookup("c", "name")), "child email mail"},
		{through(lookup("c"), spread, js("delete record.c_email")), "child email mail js"},
	} {
		words := strings.Fields(c.text)
		got := strings.Join(words[:3], " ")
		if exposure := masking.Check(c.flow, plan.TableName{DataSource: "S", Table: words[0]}, []masking.Rename{{From: words[1], To: words[2]}}); exposure != nil {
			got += " " + exposure.Node
		}
		if got != c.text {
			t.Errorf("case %d: got %q, want %q", i, got, c.text)
		}
	}
}

func viewOf(names string) masking.View {
	var table connectors.Table
	for name := range strings.FieldsSeq(names) {
		table.Columns = append(table.Columns, connectors.Column{Name: name})
	}
	return masking.ViewOf(table)
}

func TestRenamesAreGuessedFromTheColumnsAlone(t *testing.T) {
	for after, want := range map[string]string{
		"id email name city":       "[]",
		"id name city":             "[]",
		"id new email name city":   "[]",
		"city id email name":       "[]",
		"id mail name city":        "[{email mail true}]",
		"id city name email":       "[{email city true} {city email true}]",
		"id older name city email": "[{email older true}]",
	} {
		if got := fmt.Sprint(viewOf("id email name city").Renames(viewOf(after), nil, false)); got != want {
			t.Errorf("%s: got %s, want %s", after, got, want)
		}
	}
}

func TestOnlyRulesThatHideTheNewNameAnswerARename(t *testing.T) {
	baseline := masking.Baseline{Table: plan.TableName{DataSource: "S", Table: "root"}}
	both := through(js("record.mail = hash(record.email); delete record.email"))
	baseline.Follow(both, viewOf("id email"))
	expect.Error(t, baseline.Admit(both, viewOf("id mail")), `"email" of S.root may have been renamed to "mail"`)
	expect.Error(t, baseline.Admit(through(js("record.n = 1; delete record.email")), viewOf("id mail")), "renamed")
	expect.NoError(t, baseline.Admit(through(js("delete record.mail; delete record.email")), viewOf("id mail")))
}
