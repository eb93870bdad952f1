package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// expectExportsToRebuild exports each of a shell's flows, checks the script, and
// runs it in another home, where it must save the same graph.
func expectExportsToRebuild(t *testing.T, s *shell) {
	for _, flow := range storedFlows(t, s) {
		other, path := newShell(t), filepath.Join(t.TempDir(), "exported.star")
		other.env = s.env
		script := s.eval("export " + flow.Name)
		expect.NoError(t, os.WriteFile(path, []byte(script), 0o600))
		if checked := other.run("check", path); !strings.Contains(checked, "flow "+flow.Name+": ok") {
			t.Errorf("the check of\n%s\nprinted\n%s", script, checked)
		}
		other.run(path)
		want, _ := json.Marshal([]graph.Flow{flow})
		if got, _ := json.Marshal(storedFlows(t, other)); string(got) != string(want) || other.eval("export "+flow.Name) != script {
			t.Errorf("%s\nsaves\n%s\nand not\n%s", script, got, want)
		}
	}
}

// storedFlows leaves out what depends on the home and on the script's file.
func storedFlows(t *testing.T, s *shell) []graph.Flow {
	h, err := home.Open(s.home, nil)
	expect.NoError(t, err)
	flows, err := h.Flows()
	expect.NoError(t, err)
	for i, flow := range flows {
		flows[i].ID = ""
		for _, step := range flow.Steps {
			if step.Py != nil {
				step.Py.Origins = nil
			}
		}
	}
	return flows
}
