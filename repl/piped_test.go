package repl

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"tap/internal/poll"
)

func TestPipedLinesAreGatheredIntoStatements(t *testing.T) {
	f := newFixture(t)
	for text, want := range map[string]string{
		"1 + \\  \n  2":                                       "3\n",
		"len([1,\n\n# ]\n2])":                                 "2\n",
		"print('''a\n\nexit\n''')":                            "a\n\nexit\n\n",
		"x = 'a'\n\n  .upper()\nprint(x)":                     "A\n",
		"print(1)\r\nprint(2)\r\n":                            "1\n2\n",
		"def f():\n\tx = 1\n\n# gap\n\treturn x\nf()":         "1\n",
		"if False:\n  print(1)\n\nelse:\n  print(2)":          "2\n",
		"tap> def g():\n         return 5\n\ntap> g();":       "5\n",
		"print(1)\nif True:\n  exit\n  print(2)\nprint(3)":    "1\n",
		"len([\n" + strings.Repeat("1,\n", 2000) + "])\n7\n8": "2000\n7\n8\n",
	} {
		f.prints(text, want)
	}
}

func TestAScriptOrAPipeWithAByteOrderMarkIsRead(t *testing.T) {
	f := newFixture(t)
	for _, form := range []encoding.Encoding{unicode.UTF8BOM, unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.UseBOM)} {
		text, err := form.NewEncoder().String("x = 'é😀'\r\nprint(x)\r\n")
		f.check(err)
		f.prints(text, "é😀\n")
		before := len(f.stdout.String())
		f.check(f.ExecFile(t.Context(), f.script(text)))
		if got := f.stdout.String()[before:]; got != "é😀\n" {
			t.Errorf("the script in %v printed %q", form, got)
		}
	}
}

func TestAPipeStopsAtItsFirstErrorAndNamesTheLine(t *testing.T) {
	f := newFixture(t)
	const start = "print('before')\n\n# note\nx = [\n  1]\n"
	for text, want := range map[string]string{
		"y = (1,\n  missing)": ":7:3: undefined: missing",
		"start nothing":       `:6:1: start: flow "nothing" not found`,
		"if x:\n\n  use None": `:8:3: data source "None" not found`,
		"y = (1,":             `:6:5: this "(" is never closed`,
	} {
		out, err := f.eval(start + text + "\nprint('after')")
		if out != "before\n" || err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q printed %q and failed with %v, want %s", text, out, err, want)
		}
	}
}

func TestAPipeIsEvaluatedAsItArrives(t *testing.T) {
	f := newFixture(t)
	reader, writer := io.Pipe()
	defer writer.Close()
	f.Stdin = reader
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	done := make(chan error)
	go func() { done <- f.Interact(ctx) }()
	for _, step := range []struct{ text, want string }{
		{"len('abc')\n", "3\n"},
		{"print(4)\nif False:\n  print(0)\n\n", "3\n4\n"},
		{"else:\n  print(5)\nprint(6)\n", "3\n4\n5\n6\n"},
	} {
		fmt.Fprint(writer, step.text)
		poll.Until(t, "the output "+step.want, func() bool { return f.stdout.String() == step.want })
	}
	cancel()
	if err := <-done; !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled pipe ended with %v", err)
	}
	if f.stderr.String() != "" {
		t.Errorf("a pipe printed %q on standard error", f.stderr.String())
	}
}

func TestAnOverlongLineIsRefused(t *testing.T) {
	f := newFixture(t)
	out, err := f.eval("1\n" + strings.Repeat("x", maxLineBytes+1))
	if out != "1\n" || err == nil || !strings.Contains(err.Error(), "line 2 is longer than 8 MB") {
		t.Errorf("printed %q and failed with %v", out, err)
	}
}

func TestCommandsRunInScriptsAndBlocks(t *testing.T) {
	f := newShop(t)
	before := len(f.stdout.String())
	f.check(f.ExecFile(t.Context(), f.script(`tap> use "Shop";  # it's the source
for name in ["a b", "c"]:
    flow = Flow(name).read_from("orders").write_to("Views." + name).save()
    delete flow -y
def report():
    count orders; count 'old.no key'
report()
exit
print("never")
`)))
	const want = "datasource switch to: Shop\nTask deleted successfully\nTask deleted successfully\n" +
		"table orders has 3 records\ntable old.no key has 3 records\n"
	if got := f.stdout.String()[before:]; got != want {
		t.Errorf("printed:\n%s\nwant:\n%s", got, want)
	}
}
