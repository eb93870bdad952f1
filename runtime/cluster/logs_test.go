package cluster

import (
	"fmt"
	"strings"
	"testing"

	"tap/internal/expect"
)

func TestALogKeepsItsLastWholeLinesAndGivesAFollowerEachOnce(t *testing.T) {
	const key, groups = Key("one"), 32
	var tail logTail
	var logged, followed strings.Builder
	for i := range 200 {
		seen, holder := tail.End, newLogBuffer(tail, key, "flow", groups)
		line := fmt.Sprintf("line %d\n", i)
		logged.WriteString(line)
		fmt.Fprint(holder, line)
		tail = holder.tail()
		text, err := tail.since(seen, key, "flow")
		expect.NoError(t, err)
		followed.Write(text)
	}
	expect.Equal(t, followed.String(), logged.String())

	holder := newLogBuffer(tail, key, "flow", groups)
	fmt.Fprintln(holder, strings.Repeat("é", maxLogBytes))
	text, err := holder.tail().since(0, key, "flow")
	expect.NoError(t, err)
	if len(text) > maxLogBytes/groups || !strings.HasPrefix(string(text), "line ") || !strings.HasSuffix(string(text), "é ...\n") {
		t.Errorf("the log is %q", text)
	}
}
