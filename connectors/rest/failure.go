package rest

import (
	"fmt"
	"slices"
	"strings"

	"tap/connectors"
)

// reportedFailure finds a failure in the body of an answer whose status says
// success. A field that only hints at one, such as "status", may describe what the
// records belong to, so it counts only on a page that has none.
func (p *page) reportedFailure(recordsPath string) error {
	if p.whole.kind() != anObject {
		return nil
	}
	for name, value := range p.whole.children() {
		if name == recordsPath || strings.HasPrefix(recordsPath, name+".") {
			continue
		}
		var failed bool
		switch strings.ToLower(strings.ReplaceAll(name, "_", "")) {
		case "errors", "error", "errormessage", "errormessages":
			failed = !meansNoError(value, 0)
		case "errorcode", "errcode", "exception", "fault":
			failed = p.count == 0 && !meansNoError(value, 0)
		case "ok", "success":
			failed = p.count == 0 && isOneOf(value, "false", "0")
		case "status", "result":
			failed = p.count == 0 && isOneOf(value, "error", "fail", "failed", "failure")
		}
		if failed {
			cause := fmt.Errorf("the server reports a failure in %q: %s", name, p.credentials.excerpt(string(value.text())))
			return connectors.Transient(connectors.WithRemedy(cause, "if the API's good answers have that too, set the stream's check_errors to False"))
		}
	}
	return nil
}

// meansNoError is true of the ways in which APIs fill an error field when all is well, such as [] or {"code": 0}.
func meansNoError(value span, depth int) bool {
	if kind := value.kind(); kind != anObject && kind != anArray {
		return isOneOf(value, "", "null", "false", "0", "200", "ok", "none", "success", "no error")
	}
	const deepest = 2
	for _, inner := range value.children() {
		if depth == deepest || !meansNoError(inner, depth+1) {
			return false
		}
	}
	return true
}

func isOneOf(value span, words ...string) bool {
	text := strings.Trim(string(value.text()), `"`)
	return slices.ContainsFunc(words, func(word string) bool { return strings.EqualFold(word, text) })
}
