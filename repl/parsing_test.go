package repl

import (
	"os"
	"strings"
	"testing"

	"tap/connectors/rowtext"
)

func TestALineIsACommandOnlyIfItReadsAsOne(t *testing.T) {
	f := newFixture(t)
	f.output("wait = 1")
	for _, line := range []string{
		"count = 3", "count=3", "count += 1", "count -= 1", "count - 1", "count -1", "count, x = 1, 2", "status(x)",
		"status (x)", "logs [0]", "logs.append(1)", "start if a else b", "count in xs", "count not in xs", "h is None",
		"count \\", "starter", "wait", "wait -x", "for stop in stops:", "del counts", "x y", "'start a'", "# start a",
	} {
		if f.parser.recognise(line) != nil {
			t.Errorf("%q was taken for a command", line)
		}
	}
	for _, line := range []string{
		"start a", "start in", "start in-eu --json", "start 'a = b'", "  tap> stop a; # done", "status", "h;", "exit()",
		"wait a", "wait -t 5 a", "delete -y", "start 订单", "start 1st", "strat a",
	} {
		if f.parser.recognise(line) == nil {
			t.Errorf("%q was not taken for a command", line)
		}
	}
	f.prints("count = 3\ncount\ncount -1", "3\n2\n")
}

func TestAWronglyWrittenCommandIsAUsageError(t *testing.T) {
	f := newFixture(t)
	for line, want := range map[string]string{
		"start":                  "start: FLOW is missing\n  usage: start FLOW|all [--json]",
		"start my flow":          `unexpected argument "flow"; put quotes around a name with spaces`,
		`start ""`:               "FLOW is empty",
		"start 'a":               "a quote is not closed",
		"show dbs now":           `unexpected argument "now"`,
		"status a --jsno":        "unknown option --jsno",
		"reset a --tabel t":      `did you mean "--table"?`,
		"reset a --table":        "--table needs a value",
		"delete a -y=no":         "-y takes no value",
		"logs a -n 1 -n 2":       "-n is given twice",
		"peek a.b -n -1":         "want a whole number from 0 to 10000",
		"peek a.b --where n > 1": "put quotes around the condition",
		"wait a -t 1m":           "want a number of seconds above 0",
		"stauts a":               `unknown command "stauts"; did you mean "status"?`,
		"shwo tabels":            `did you mean "show tables"?`,
		"show everything":        "usage: show dbs|tables|flows",
		"h; print(1)":            "only a command can follow a command",
	} {
		if err := f.fails(line, want); !IsUsage(err) {
			t.Errorf("%q: not a usage error: %v", line, err)
		}
	}
	if f.stdout.String() != "" {
		t.Errorf("a wrong command printed %q", f.stdout.String())
	}
	if IsUsage(f.fails("start a", "not found")) {
		t.Error("a missing flow is a usage error")
	}
	_ = f.fails("hlep", `the nearest command is "help"`)
}

func TestAQuotedNameReadsBackAsItself(t *testing.T) {
	for _, name := range []string{"plain", "a b", `it's "x"`, `back\`, "a;b", "#1", "a#1", "-y", "(x)", "订 单"} {
		got, err := splitCommands("start " + quoteWord(name) + " # comment")
		if err != nil || len(got) != 1 || len(got[0]) != 2 || got[0][1].text != name {
			t.Errorf("%q read back as %v, %v", name, got, err)
		}
	}
}

func TestHelpListsEveryTopicAndEachHasAnExample(t *testing.T) {
	f := newFixture(t)
	overview := f.output("h")
	for _, p := range helpPages(f.parser.commands, f.home.Drivers()) {
		name := p.Names[0]
		if !strings.Contains(overview, name) || !strings.Contains(f.output("h "+name), "\nExample:\n  ") {
			t.Errorf("%s is not listed, or has no example", name)
		}
	}
	for topic, want := range map[string]string{
		"wait": "-t SECONDS  Fail after this long (default 300)", "start": "Flow.start()", "lookup": "  relation  ",
		"sqlite": "(required)", "show": "show flows [like TEXT] [--json]", "wait_*": "Flow.wait_delay(",
	} {
		if got := f.output("h " + topic); !strings.Contains(got, want) {
			t.Errorf("h %s lacks %q:\n%s", topic, want, got)
		}
	}
	_ = f.fails("h lokup", `did you mean "lookup"?`)
}

func TestTheManualGivesEveryCommandsUsage(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/shell.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range newFixture(t).parser.commands {
		if !strings.Contains(string(manual), "| `"+strings.ReplaceAll(c.usage(), "|", `\|`)+"` |") {
			t.Errorf("docs/reference/shell.md lacks %q", c.usage())
		}
	}
}

func TestHelpFitsTheWindow(t *testing.T) {
	f := newFixture(t)
	if overview := overview(helpPages(f.parser.commands, f.home.Drivers()), f.parser.commands, 80, 24); strings.Count(overview, "\n") >= 24 || !strings.Contains(overview, "show flows") {
		t.Errorf("the overview is:\n%s", overview)
	}
	for _, p := range helpPages(f.parser.commands, f.home.Drivers()) {
		p.Example = ""
		for line := range strings.SplitSeq(p.format(44), "\n") {
			if rowtext.Width(line) > 44 {
				t.Errorf("h %s has the line %q", p.Names[0], line)
			}
		}
	}
}
