package rowtext_test

import (
	"strings"
	"testing"

	"tap/connectors/rowtext"
)

func TestLikeWarningsAreGivenOnceAndStillNameEverything(t *testing.T) {
	const digits, null = " has 6 fractional digits, and MongoDB dates stop at milliseconds", " is NOT NULL, so a row in which it is null will be an error"
	var out strings.Builder
	rowtext.Warn(&out, []string{
		"write_to: Views.a: at" + digits, `column "unit price"` + null, "write_to: Views.a: until" + digits, `column "sku"` + null,
		"write_to: Views.b: at" + digits, `column "a, b"` + null, "no log", "no key", "no index", "no log",
	})
	want := "warning: write_to: Views.a: at" + digits + "\n  the same goes for 2 more: Views.a until, Views.b at\n" +
		`warning: column "unit price"` + null + "\n" + `  the same goes for 2 more: "sku", "a, b"` + "\n" +
		"warning: no log\nwarning: no key\nwarning: no index\n"
	if out.String() != want {
		t.Errorf("got:\n%s\nwant:\n%s", &out, want)
	}
}
