package home_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/home"
)

func FuzzADamagedFileIsNamedOrUsable(f *testing.F) {
	const steps = `{"read": {"data_source": "A", "tables": ["t"]}}, {"write": {"data_source": "B"}}`
	for _, seed := range []string{
		`{"version": 1, "id": "a1", "name": "f", "steps": [` + steps + `]}`,
		`{"version": 1, "id": "a1", "name": "f", "steps": [{}, null, {"union": {}}, {"lookup": {}}, ` + steps + `]}`,
		`{"version": 1, "id": "a1", "name": "A", "driver": "fake", "settings": {"path": {"env": "HOME"}, "password": {"text": "x"}}}`,
		`{"version": 1}`, `{"version": 2}`, `{"version": 1, "steps": 3}`, `{"version": 1`, "null", "",
	} {
		f.Add([]byte(seed))
	}
	h, err := home.Open(f.TempDir(), []connectors.Driver{fakeDriver()})
	if err == nil {
		err = os.Mkdir(h.FlowDir("a1"), home.DirMode)
	}
	if err != nil {
		f.Fatal(err)
	}
	flowFile, sourceFile := filepath.Join(h.FlowDir("a1"), "flow.json"), filepath.Join(h.Dir(), "datasources", "a1.json")
	f.Fuzz(func(t *testing.T, content []byte) {
		expect.NoError(t, os.WriteFile(flowFile, content, home.FileMode))
		expect.NoError(t, os.WriteFile(sourceFile, content, home.FileMode))
		flows, err := h.Flows()
		if len(flows) == 0 {
			expect.Error(t, err, flowFile)
		}
		for _, flow := range flows {
			h.CheckRoles(flow)
			flow.Reads()
			flow.Writes()
			if flow.Validate() == nil && graph.Compare(flow, flow) > graph.SameLogic {
				t.Error("the flow differs from itself")
			}
		}
		sources, err := h.DataSources()
		if len(sources) == 0 {
			expect.Error(t, err, sourceFile)
		}
		for _, source := range sources {
			if _, err := h.Connect(t.Context(), source.Name); err != nil && !strings.HasPrefix(err.Error(), source.Name) {
				t.Errorf("the error does not name the data source: %v", err)
			}
		}
	})
}
