package repl

import (
	"strings"
	"testing"

	"tap/connectors/rowtext"
)

func TestEveryHelpPageFitsEightyColumns(t *testing.T) {
	f := newFixture(t)
	for _, p := range helpPages(f.parser.commands, f.home.Drivers()) {
		for line := range strings.SplitSeq(f.output("h "+p.Names[0]), "\n") {
			if rowtext.Width(line) > 80 {
				t.Errorf("h %s has the line %q", p.Names[0], line)
			}
		}
	}
}

func TestAFoldedExampleMeansTheSame(t *testing.T) {
	f := newFixture(t)
	for code, want := range map[string]string{
		`"a, b".upper().lower().title()`:   "\"a, b\".upper() \\\n    .lower().title()",
		`max([1, 2], [3, 4, 5, 6, 7])`:     "max([1, 2],\n    [3, 4, 5, 6, 7])",
		`len("no, not \", in (a).string")`: `len("no, not \", in (a).string")`,
	} {
		if got := foldCode(code, 20); got != want {
			t.Errorf("%s was folded to\n%s", code, got)
		}
		f.prints(want, f.output(code))
	}
}
