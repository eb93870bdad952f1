package rest

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func nested(depth int) string {
	return `{"d":[{"id":` + strings.Repeat("[", depth) + strings.Repeat("]", depth) + `}]}`
}

func TestAMalformedPageNamesItsPlaceAndGivesNoRows(t *testing.T) {
	for body, want := range map[string]string{
		"{\"d\": [\n{\"id\": 2},\n{\"id\" 3}]}": "line 3, column 7: the response is not JSON: invalid character '3'",
		`{"d": [{"id": 2}`:                      "the response is not JSON: the text ends too early",
		`{"d": []} {}`:                          "line 1, column 11: the response is not JSON",
		"<html>":                                "line 1, column 1: the response is not JSON",
		" \n":                                   "the response is empty",
		"{\"d\": [\n{\"id\": \"é\xe9\"}]}":      "line 2, column 10: the response is not UTF-8",
		"{\"d\": [{\"id\": 2},\n  7]}":          "line 2, column 3: record 2 is a number, not an object",
		`{"D": [], "total": "x"}`:               `the response has no field "d" (it has D, total); did you mean "D"?`,
		`{"d": {"rows": []}}`:                   "d is an object, not an array (it has rows)",
		`{"d": "none"}`:                         "d is text, not an array",
		`[]`:                                    `the response is an array, and has no field "d"`,
		`{"d": [{"id": 1e99999}]}`:              "record 1: invalid JSON: the number 1e99999 is out of range",
		nested(connectors.MaxDepth):             "record 1: invalid JSON: nested more than 200 levels deep",
		nested(1 << 20):                         "the response is nested more than 200 levels deep",
	} {
		server := serve(t, ok(`{"d":[{"id":1}]}`), ok(body))
		ids, err := open(t, server.URL, `{"records": "d", "pagination": {"type": "page"}}`).ids()
		expect.Error(t, err, `stream "items", page 2: `, want)
		expect.Equal(t, connectors.IsTransient(err), false)
		expect.Equal(t, ids, "1")
	}
}

func TestABareNullIsNoEmptyStreamWhereRecordsAreExpectedInAField(t *testing.T) {
	_ = open(t, serve(t, ok("null")).URL, `{"records": "d"}`).expectFailure(`the response is null, and has no field "d"`)
}

func TestNestingUpToTheLimitIsRead(t *testing.T) {
	const depth = connectors.MaxDepth - 1
	open(t, serve(t, ok(nested(depth))).URL, `{"records": "d"}`).expectIDs(strings.Repeat("[", depth) + strings.Repeat("]", depth))
}

func compress(t *testing.T, text string) string {
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	fmt.Fprint(writer, text)
	expect.NoError(t, writer.Close())
	return packed.String()
}

func TestGzipIsDecompressed(t *testing.T) {
	open(t, serve(t, ok(compress(t, `[{"id":1}]`), "Content-Encoding", "gzip")).URL, `{}`).expectIDs("1")
}

func TestAResponsePastTheLimitIsRefusedAndNotRetried(t *testing.T) {
	gigabyte := strings.Repeat(compress(t, strings.Repeat(" ", 1<<20)), 1024)
	server := serve(t, ok("[", "Content-Length", fmt.Sprint(maxResponseBytes+1)), ok(gigabyte, "Content-Encoding", "gzip"))
	f := open(t, server.URL, `{}`)
	for range 2 {
		_ = f.expectFailure("page 1: the response is larger than the limit of 64 MiB", "smaller pages")
	}
	expect.Equal(t, len(server.seen()), 2)
}
