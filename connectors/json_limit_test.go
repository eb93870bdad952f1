package connectors_test

import (
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func TestJSONValuesAreCountedAtEveryDepthAndNotInText(t *testing.T) {
	for text, values := range map[string]int{`[1, 2, 3]`: 3, `{"a": [ ], "b": {}}`: 2, `[[[0]]]`: 3, `["a,\",[b", "\\"]`: 2} {
		expect.NoError(t, connectors.CheckJSONValues(text, values))
		expect.Error(t, connectors.CheckJSONValues([]byte(text), values-1), "more than the limit")
	}
}
