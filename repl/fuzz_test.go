package repl

import (
	"strings"
	"testing"

	"tap/repl/internal/history"
)

func FuzzALineIsParsedOrRefusedAsMisuse(f *testing.F) {
	for _, seed := range []string{
		"start a; wait -t 5 'my flow' # note", `reset "a\"b\\" --table=Shop.t`, "tap> show dbs --json", "logs a -n", "h Flow.read_from x",
		"strat 订单", "start 'a", ";;", "count - 1", "status --", "use \xff", "peek t -n=1 -n 2", "exit()", "\n", "a\u00a0",
		`Flow("a").lookup("A.b", [["x", f"{y}`, `o["password"] = DataSource("sqlite", "A", {"path": x}) # a`, "Flow('a').filter('`a' && b)",
	} {
		f.Add(seed)
	}
	c, err := openController(f.TempDir())
	if err != nil {
		f.Fatal(err)
	}
	var unused strings.Builder
	shell := New(c, Options{Stdin: strings.NewReader(""), Stdout: &unused, Stderr: &unused})
	shell.begin(nil)
	editing := newAssistant(shell.parser, shell.home, shell.Stderr)
	defer editing.close()
	f.Fuzz(func(t *testing.T, line string) {
		shell.parser.recognise(line)
		editing.Indent(line)
		editing.Highlight(line)
		if typed := editing.Complete(line).Typed; !strings.HasSuffix(line, typed) {
			t.Fatalf("%q: completion would replace %q", line, typed)
		}
		shell.parser.parses(line)
		if kept, err := history.Open(c.Home(), editing); err == nil && kept.Add(line, history.Malformed) == nil {
			kept.Entries()
		}
		if _, err := shell.parser.parseLine(line); err != nil && !IsUsage(err) {
			t.Fatalf("%q: %v is not a usage error", line, err)
		}
		commands, err := splitCommands("start " + quoteWord(line))
		if err != nil || len(commands) != 1 || len(commands[0]) != 2 || commands[0][1].text != line {
			t.Fatalf("the name %q reads back as %v, %v", line, commands, err)
		}
	})
}
