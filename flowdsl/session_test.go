package flowdsl_test

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/flowdsl"
)

func TestThePromptShowsValuesAndUpdates(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	const text = `f = Flow("f").read_from(Shop.orders).js("return record")
  .lookup(Shop.items, [["order_id", "order_id"]], type="array").write_to(Views.t);
f; 1 + 1; None; f.status(); Shop.orders; Source("Shop.orders"); print("done")`
	s.expect(text, `Flow updated: source added
Flow updated: custom function added
Flow updated: new table items added as child table
Flow updated: sink added
<Flow "f": read_from, js, lookup, write_to>
2
"edit"
Shop.orders
done
`)
	s.stdout.Reset()
	s.must(s.ExecFile(t.Context(), s.writeFile("quiet.star", text)))
	if s.stdout.String() != "done\n" {
		t.Errorf("a script showed %q", &s.stdout)
	}
	if name, ok := s.FlowName("f"); name != "f" || !ok || !slices.Equal(s.Globals(), []string{"f"}) {
		t.Errorf("got flow %q and globals %v", name, s.Globals())
	}
}

func TestALeadingDotContinuesTheLastValue(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`f = Flow("f")`)
	s.eval(`      .read_from(Shop.orders)`)
	s.eval(`print("between")`)
	s.refuses(`tap> .filter("a >")`, "in:1:7: filter: ")
	s.expect(`.write_to(Views.t).save();`, "Flow updated: sink added\nFlow saved: f\n")
	s.refuses(`g = Flow("g").read_from(Nowhere.orders)`, "in:1:25: undefined")
	s.refuses(`.write_to(Views.other)`, "in:1:1: a line that starts with a dot continues the last value, and there is none")
	if len(s.Built("f").Steps) != 2 || !slices.Equal(s.SavedFlows(), []string{"f"}) {
		t.Errorf("got %s, and saved %v", s.steps("f"), s.SavedFlows())
	}
}

func TestSavedDataSourcesAreGlobalsInEverySession(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`def late(): return Late.events`)
	s.refuses(`late()`, "in:1:20: undefined: Late")
	save := fmt.Sprintf(`DataSource("sqlite", "Late", {"path": %q})`, filepath.Join(s.dir, "late.db"))
	s.must(flowdsl.NewSession(s.control, flowdsl.Options{}).Eval(t.Context(), "other", 1, save+".save()"))
	s.expect(`late()`, "Late.events\n")
	s.expect(`Late.delete(); own = `+save+`.type("target").save(); own.a; Late.b`, "Data source deleted: Late\nload schema status: finished\nLate.a\nLate.b\n")
	if saved, err := s.control.Home().DataSource("Late"); err != nil || saved.Role != "target" {
		t.Errorf("got %+v, %v", saved, err)
	}
	s.eval(`Flow("f").read_from(Shop.orders).write_to(Late).save()`)
	s.refuses(`Late.delete()`, "in:1:6: delete: the data source Late is in use")
}

func TestEnvIsStoredAsAReference(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	t.Setenv("SHOP_FILE", filepath.Join(s.dir, "shop.db"))
	s.eval(`DataSource("sqlite", "Same", {"path": env("SHOP_FILE")}).save()`)
	if saved, err := s.control.Home().DataSource("Same"); err != nil || saved.Settings["path"].Env != "SHOP_FILE" || saved.Settings["path"].Text != "" {
		t.Errorf("got %+v, %v", saved, err)
	}
}

func TestNoValueOrErrorShowsASecret(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.eval(`uri = "mongodb://tap:hunter2@127.0.0.1:1/shop"; d = DataSource("mongodb", "M", {"uri": uri})`)
	for _, text := range []string{
		`d; print(d, [d], f"{d!r}", d.orders)`, `fail(d)`, `Flow("f").py(lambda r: d)`, `DataSource(uri, "M", {})`, `DataSource("mongodb", "M", uri)`,
		`x = DataSource("mongodb", uri, {}); x`, `DataSource("mongodb", "M", {"uri": [uri]})`, `DataSource("mongodb", "M", {uri: 1})`,
		`DataSource("mongodb", "M", {"url": "hunter2"})`, `DataSource("mongodb", "M", {"uri": "hunter2" 1})`, `d.type(uri)`,
	} {
		shown, err := s.try(text)
		if shown == "" && err == nil || strings.Contains(fmt.Sprint(shown, err), "hunter2") {
			t.Errorf("%s: showed %q, %v", text, shown, err)
		}
	}
}

func TestCommandsRunAtTheirPlaceInAScript(t *testing.T) {
	var s *shop
	errStop := errors.New("no such flow")
	s = newShop(t, flowdsl.Options{Command: func(line string) func(context.Context) error {
		if !strings.HasPrefix(line, "show ") {
			return nil
		}
		return func(context.Context) error {
			fmt.Fprintf(&s.stdout, "[%s]\n", line)
			if line == "show failure" {
				return errStop
			}
			return nil
		}
	}})
	s.stdout.Reset()
	path := s.writeFile("commands.star", "tap> show it's (odd\nfor i in range(2):\n    print(i)\n    show dbs --json\nprint('''\nshow text''')\nshow failure\nprint('late')")
	err := s.ExecFile(t.Context(), path)
	if want := "[show it's (odd]\n0\n[show dbs --json]\n1\n[show dbs --json]\n\nshow text\n[show failure]\n"; s.stdout.String() != want {
		t.Errorf("got %q", &s.stdout)
	}
	if !errors.Is(err, errStop) || err.Error() != path+":7:1: no such flow" {
		t.Errorf("got %v", err)
	}
	s.refuses("def g(r):\n  show dbs\nFlow('f').py(g)", "in:3:11: py: in:2:3: a shell command cannot run for each row")
}

func TestLoadReadsFilesBesideTheScript(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	s.writeFile("lib/rates.star", "print('once')\nRATE = 2\nif __name__ == '__main__':\n  fail('not a script')")
	s.writeFile("lib/steps.star", "load('rates.star', 'RATE')\ndef scale(n): return f'{n * RATE} from {Shop.orders}'\ndef broken(): return 1 // 0")
	s.stdout.Reset()
	s.must(s.ExecFile(t.Context(), s.writeFile("main.star", "load('lib/steps.star', 'broken', times='scale')\nload('lib/rates.star', 'RATE')\nRATE = 5\nprint(times(3))")))
	if s.stdout.String() != "once\n6 from Shop.orders\n" {
		t.Errorf("got %q", &s.stdout)
	}
	s.refuses("broken()", filepath.Join(s.dir, "lib/steps.star")+":3:24: floored division by zero")
	s.writeFile("b.star", "\nload('a.star', 'a')")
	a := s.writeFile("a.star", "load('b.star', 'b')")
	s.refuses(fmt.Sprintf("load(%q, 'a')", a), filepath.Join(s.dir, "b.star")+":2:1: cannot load a.star: "+a+" is still loading")
	s.refuses("load('missing.star', 'a')", "in:1:1: cannot load missing.star: open missing.star: no such file")
}

func TestAnInteractiveDeleteAsksFirst(t *testing.T) {
	var asked []string
	s := newShop(t, flowdsl.Options{Interactive: true, Confirm: func(question string) bool {
		asked = append(asked, question)
		return len(asked) > 1
	}})
	s.eval(`f = Flow("f").read_from(Shop.orders).write_to(Views).save()`)
	s.expect(`f.delete()`, "")
	s.savedFlow("f")
	s.expect(`f.delete()`, "Task deleted successfully\n")
	if asked[0] != "Are you sure you want to delete flow f (y/[n]):" || len(s.SavedFlows()) > 0 {
		t.Errorf("asked %q, and still lists %v", asked, s.SavedFlows())
	}
}
