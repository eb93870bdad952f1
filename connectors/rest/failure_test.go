package rest

import (
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func TestAnAnswerWithErrorsIsAFailureAndIsRetried(t *testing.T) {
	for _, body := range []string{
		`{"d": null, "errors": [{"message": "busy"}]}`,
		`{"d": [{"id": 7}], "errors": ["shard 2 is down"]}`,
		`{"d": [], "error": "busy"}`,
		`{"error": {"code": 503}}`,
		`{"d": [], "Error": true}`,
		`{"d": [], "error_code": 17}`,
		`{"d": [], "ok": false}`,
		`{"d": null, "success": false}`,
		`{"d": [], "status": "ERROR"}`,
	} {
		open(t, serve(t, ok(body), ok(`{"d": [{"id": 1}]}`)).URL, `{"records": "d"}`).expectIDs("1")
		err := open(t, serve(t, ok(body)).URL, `{"records": "d"}`).expectFailure("attempt 6 of 6: the server reports a failure", "check_errors")
		expect.Equal(t, connectors.IsTransient(err), true)
	}
	open(t, serve(t, ok(`{"error": "busy"}`), ok(`[{"id": 1}]`)).URL, `{}`).expectIDs("1")
}

func TestAnEmptyErrorFieldIsNoFailure(t *testing.T) {
	for _, field := range []string{
		`"errors": []`, `"errors": null`, `"errors": {}`, `"errors": 0`, `"error": false`, `"error": ""`,
		`"error": {"code": 0, "message": "OK"}`, `"status": "failed"`, `"warnings": ["old"]`,
	} {
		open(t, serve(t, ok(`{"d": [{"id": 1, "error": "its own"}], `+field+`}`)).URL, `{"records": "d"}`).expectIDs("1")
	}
	open(t, serve(t, ok(`{"errors": [{"id": 1}]}`)).URL, `{"records": "errors"}`).expectIDs("1")
	open(t, serve(t, ok(`{"d": [{"id": 1}], "errors": ["always"]}`)).URL, `{"records": "d", "check_errors": false}`).expectIDs("1")
}

func TestAReportedFailureShowsNoCredential(t *testing.T) {
	server := serve(t, ok(`{"error": "bad key k-123456"}`))
	_ = open(t, server.URL, `{}`, connectors.Options{"params": `{"key": "k-123456"}`}).expectFailure(withheld)
}
