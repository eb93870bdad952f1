package repl

import "testing"

func TestPreviewFindsSavedAndUnsavedFlows(t *testing.T) {
	f := newShop(t)
	const saved = "a sample of 1 row for Views.orders, keyed by id\nid  status  total\n--  ------  -----\n 1  paid     10.5\n"
	const draft = "1 row from Shop.orders, with no write_to yet\nid  total\n--  -----\n 2  200.0\n"
	f.output(`big = Flow("big orders").read_from("Shop.orders").filter("total > 100").include("total"); orders = big`)
	for _, c := range [][2]string{
		{"preview orders -n 1", saved},
		{`get_flow("orders").preview(n=1)`, saved},
		{"preview big", draft},
		{`preview "big orders"`, draft},
		{"big.preview()", draft},
		{"preview big --json", `{"flow":"big orders","tables":[{"table":"Shop.orders","written":false,"key":[],"rows":[{"id":2,"total":200.0}],"all":true,"rows_read":3}],"complete":true}` + "\n"},
		{"preview big --steps --key 3", "1. read_from Shop.orders, id=3\n   {\"id\": 3, \"status\": null, \"total\": 3.0}\n2. filter total > 100\n   dropped: the condition is not true, with total=3.0\n"},
		{"big.preview(steps=True, key=3)", f.output("preview big --steps --key 3")},
	} {
		f.prints(c[0], c[1])
	}
	f.output(`changed = get_flow("orders").include("status")`)
	f.prints("preview orders -n 1", saved+"\na sample of 1 row from Shop.orders, with no write_to yet\nid  status\n--  ------\n 1  paid\n")
	if f.hasFlow("big orders") {
		t.Error("the preview saved the flow")
	}
}

func TestPreviewRefusesWhatItCannotDo(t *testing.T) {
	f := newShop(t)
	f.output(`bad = Flow("bad").read_from("Shop.orders").js("return record.status.length && record")`)
	for line, want := range map[string]string{
		"preview ordrs":               `did you mean "orders"?`,
		"preview orders -n 0":         "want a whole number from 1 to 10000",
		"preview orders --steps -n 2": "takes no -n",
		"preview orders --key 9":      `no source row has the key "9"`,
		"preview bad":                 "preview bad: the flow would stop at Shop.orders id=3: js:",
		"bad.preview()":               "preview: the flow would stop at Shop.orders id=3: js:",
		"bad.preview(t=0)":            "want a positive number of seconds",
	} {
		_ = f.fails(line, want)
	}
}

func TestPreviewLogsInTheShellsOwnWords(t *testing.T) {
	f := newShop(t)
	f.output(`noisy = Flow("noisy").read_from("Shop.orders").js("log.debug('a'); log.info('saw {}', record.id); log.warn('odd'); return record")`)
	for _, line := range []string{"preview noisy --key 2", "noisy.preview(key=2)"} {
		before := len(f.stderr.String())
		f.output(line)
		if got, want := f.stderr.String()[before:], "info: saw 2 (from \"js\")\nwarning: odd (from \"js\")\n"; got != want {
			t.Errorf("%s logged:\n%s\nwant:\n%s", line, got, want)
		}
	}
}
