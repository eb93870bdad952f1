package rest

import (
	"maps"
	"os"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func refusal(t *testing.T, changed connectors.Options) error {
	options := connectors.Options{"url": serve(t, ok(`[]`)).URL, "streams": `{"items": {}}`}
	maps.Copy(options, changed)
	_, err := tryOpen(t, options)
	return err
}

func TestBadStreamSettingsAreRefused(t *testing.T) {
	for stream, want := range map[string]string{
		`"/items"`:                        "want a dict",
		`{"record": "d"}`:                 `has no option "record"; did you mean "records"?`,
		`{"records": ["d"]}`:              `option "records" wants text or a number, not the array given`,
		`{"path": "//desk.example/x"}`:    "want a path under url",
		`{"key_properties": "id"}`:        "want a list of different field names",
		`{"key_properties": ["a", "a"]}`:  "want a list of different field names",
		`{"is_sorted": "yes"}`:            "want True or False",
		`{"is_sorted": true}`:             "is_sorted needs a replication_key",
		`{"params": {"a": {}}}`:           `"a" wants text, a number or a list of them`,
		`{"pagination": "page"}`:          "pagination: want a dict",
		`{"pagination": {}}`:              `pagination needs the option "type"`,
		`{"pagination": {"type": "pag"}}`: "want one of page, offset, cursor, link",

		`{"pagination": {"type": "page", "parm": "p"}}`:                               `pagination has no option "parm"; did you mean "param"?`,
		`{"pagination": {"type": "page", "next": "n"}}`:                               `pagination by page does not use the option "next"`,
		`{"pagination": {"type": "page", "size": 0}}`:                                 `option "size" is "0": want a whole number from 1`,
		`{"pagination": {"type": "page", "size_param": "n"}}`:                         "needs a size",
		`{"pagination": {"type": "page", "end_status": 429}}`:                         "never the end",
		`{"pagination": {"type": "page"}, "start_param": "page"}`:                     `"page" has two uses`,
		`{"pagination": {"type": "page"}, "path": "/x?page=3"}`:                       `"page" is set by pagination`,
		`{"pagination": {"type": "link", "last_record": "id"}}`:                       `does not use the option "last_record"`,
		`{"pagination": {"type": "cursor", "next_header": "N", "last_record": "id"}}`: "only one of",
		`{"pagination": {"type": "cursor"}}`:                                          "needs records",
	} {
		expect.Error(t, refusal(t, connectors.Options{"streams": `{"items": ` + stream + `}`}), `stream "items": `, want)
	}
}

func TestBadOptionsAreRefusedWithoutTheirSecrets(t *testing.T) {
	for _, c := range []struct{ option, value, want string }{
		{"url", "desk.example/?key=hush", "starts with https://"},
		{"url", "https://me:hush@desk.example:port", "starts with https://"},
		{"headers", `["Authorization: hush"]`, "want a dict"},
		{"headers", `{"Authorization: hush": ""}`, "no header's name"},
		{"headers", `{"Authorization": "hush\n"}`, "Authorization has a line break"},
		{"headers", `{"accept-encoding": "br"}`, "Accept-Encoding is set automatically"},
		{"params", `{"key": hush}`, "a dict"},
		{"streams", `{}`, "from each stream's name"},
		{"timeout", "0", "above zero"},
		{"retries", "-1", "from 0 to 100"},
		{"tls_ca", os.DevNull, "no PEM certificate"},
	} {
		err := refusal(t, connectors.Options{c.option: c.value})
		expect.Error(t, err, c.option, c.want)
		expectNoSecret(t, err)
	}
}

func TestEveryProblemIsReportedAtOnceWithItsStream(t *testing.T) {
	expect.Error(t, refusal(t, connectors.Options{"timeout": "soon", "streams": `{"a": {"pth": 1, "sorted": 1}, "b": {"pth": 1}}`}),
		`"timeout"`, `stream "a": a stream has no option "pth"`, `stream "a": a stream has no option "sorted"`, `stream "b"`)
}

func TestAStreamsAddressIsTheURLAndItsPath(t *testing.T) {
	for _, c := range []struct{ base, stream, want string }{
		{"", `{"path": "a/b/"}`, "/a/b/"},
		{"/v2/", `{"path": "/a%2Fb"}`, "/v2/a%2Fb"},
		{"/v2/feed.json", `{"path": "."}`, "/v2/feed.json"},
		{"", `{"path": "/a?x=1", "params": {"tag": ["p&q", 2], "all": true}, "records": null}`, "/a?all=true&tag=p%26q&tag=2&x=1"},
	} {
		server := serve(t, ok(`[]`))
		open(t, server.URL+c.base, c.stream).expectIDs("")
		expect.Equal(t, server.asked(), c.want)
	}
}

func TestTheManualHasEverySetting(t *testing.T) {
	manual, err := os.ReadFile("../../docs/reference/rest.md")
	expect.NoError(t, err)
	for options := Driver().Options; len(options) > 0; options = append(options[1:], options[0].Keys...) {
		if !strings.Contains(string(manual), "| `"+options[0].Name+"` |") {
			t.Errorf("the manual has no row for %s", options[0].Name)
		}
	}
}
