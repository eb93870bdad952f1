package e2e

import (
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func TestClusterLeavesTheFlowOfANewerVersionToANewerWorker(t *testing.T) {
	t.Parallel()
	p := newPool(t)
	w := p.join()
	const newer = `{"version": 99, "groups": "of a later shape"}`
	p.temporal.JSON(t, "workflow", "start", "--type", "tap-flow", "--task-queue", "tap", "--workflow-id", "tap/flow/later", "--input", newer, "--memo", "record="+newer)
	hasEnded := func() bool { return len(p.runs("ExecutionStatus != 'Running'")) > 0 }
	poll.Until(t, "the worker to refuse the flow", func() bool { return strings.Contains(w.logged(), "a newer tap has stored this flow") || hasEnded() })
	expect.Equal(t, hasEnded(), false)
	for _, command := range []string{"status later", "start later", "stop later", "delete later -y"} {
		p.shell().fails(command, "a newer tap has stored this flow", "upgrade tap")
	}
}
