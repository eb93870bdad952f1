package home_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// fakeConn remembers the options that it was opened with.
type fakeConn struct {
	connectors.Conn
	options connectors.Options
}

func (fakeConn) Tables(context.Context) ([]string, error) { return nil, nil }
func (fakeConn) Close() error                             { return nil }

func fakeDriver() connectors.Driver {
	return connectors.Driver{
		Name:    "fake",
		Options: []connectors.Option{{Name: "path", Type: connectors.OptionPath}, {Name: "password", Secret: true}},
		Connect: func(_ context.Context, config connectors.Config) (connectors.Conn, error) {
			if config.Options["password"] == "wrong" {
				return nil, errors.New("access denied")
			}
			return fakeConn{options: config.Options}, nil
		},
	}
}

type settings = map[string]graph.Setting

func open(t *testing.T, dir string) *home.Home {
	t.Helper()
	h, err := home.Open(dir, []connectors.Driver{fakeDriver()})
	expect.NoError(t, err)
	return h
}

func save(t *testing.T, h *home.Home, name string, role graph.Role, given settings) graph.DataSource {
	t.Helper()
	saved, err := h.SaveDataSource(t.Context(), graph.DataSource{Name: name, Driver: "fake", Role: role, Settings: given})
	expect.NoError(t, err)
	return saved
}

func copyFlow(name, from, to string) home.SavedFlow {
	flow := graph.New(name)
	flow.Steps = []graph.Step{{Read: &graph.Read{DataSource: from, Tables: []string{"t"}}}, {Write: &graph.Write{DataSource: to}}}
	return home.SavedFlow{Flow: flow}
}

func TestAnyReasonableNameIsKeptApartAndInsideTheHome(t *testing.T) {
	parent := t.TempDir()
	h := open(t, filepath.Join(parent, "home"))
	save(t, h, "DB", "", nil)
	names := []string{"orders", "Orders", "a b", "../../outside", "/", "..", "订单", "-x", strings.Repeat("é", 200)}
	for _, name := range names {
		id, added, err := h.AddFlow(copyFlow(name, "DB", "DB"))
		expect.NoError(t, err)
		for _, key := range []string{name, id} {
			if found, err := h.Flow(key); !added || err != nil || found.Name != name {
				t.Errorf("%q leads to %q, %v; added is %v", key, found.Name, err, added)
			}
		}
	}
	if beside, _ := os.ReadDir(parent); len(beside) != 1 {
		t.Errorf("found %v beside the home", beside)
	}
}

func TestUnusableNamesAreRefused(t *testing.T) {
	h := open(t, t.TempDir())
	taken := save(t, h, "DB", "", nil)
	for name, want := range map[string]string{
		"": "needs a name", "a\nb": "printable", "\xff": "printable", " a": "space", "a.b": `call it "a_b"`,
		strings.Repeat("x", 201): "at most 200", taken.ID: "is the id of",
	} {
		_, err := h.SaveDataSource(t.Context(), graph.DataSource{Name: name, Driver: "fake"})
		expect.Error(t, err, want)
	}
}

func TestSavingAgainUpdatesOnlyIfTheConnectionWorks(t *testing.T) {
	h := open(t, t.TempDir())
	first := save(t, h, "DB", "", settings{"password": {Text: "old"}})
	save(t, h, "DB", "", settings{"password": {Text: "new"}, "path": {Text: "here.db"}})
	_, err := h.SaveDataSource(t.Context(), graph.DataSource{Name: "DB", Driver: "fake", Settings: settings{"password": {Text: "wrong"}}})
	expect.Error(t, err, "DB: access denied")

	stored, err := h.DataSource("DB")
	expect.NoError(t, err)
	absolute, _ := filepath.Abs("here.db")
	if stored.ID != first.ID || stored.Role != graph.RoleBoth || stored.Settings["password"].Text != "new" || stored.Settings["path"].Text != absolute {
		t.Errorf("stored %+v", stored)
	}
}

func TestMistakesGetTheNearestName(t *testing.T) {
	h := open(t, t.TempDir())
	save(t, h, "Shop", "", nil)
	_, err := h.DataSource("shops")
	expect.Error(t, err, `did you mean "Shop"?`)
	if !errors.Is(err, home.ErrNotFound) {
		t.Errorf("%v is not ErrNotFound", err)
	}
	_, err = h.SaveDataSource(t.Context(), graph.DataSource{Name: "A", Driver: "fakes"})
	expect.Error(t, err, `did you mean "fake"?`)
	_, err = h.SaveDataSource(t.Context(), graph.DataSource{Name: "A", Driver: "fake", Settings: settings{"pasword": {}}})
	expect.Error(t, err, `did you mean "password"?`)
}

func TestEnvironmentIsReadOnConnectingAndNeverStored(t *testing.T) {
	h := open(t, t.TempDir())
	t.Setenv("DB_PASSWORD", "first secret")
	saved := save(t, h, "DB", "", settings{"password": {Env: "DB_PASSWORD"}})
	stored, err := os.ReadFile(filepath.Join(h.Dir(), "datasources", saved.ID+".json"))
	expect.NoError(t, err)
	if strings.Contains(string(stored), "secret") {
		t.Errorf("the secret is stored: %s", stored)
	}

	t.Setenv("DB_PASSWORD", "second secret")
	conn, err := h.Connect(t.Context(), "DB")
	expect.NoError(t, err)
	if conn.(fakeConn).options["password"] != "second secret" {
		t.Errorf("connected with %v", conn)
	}
	expect.NoError(t, os.Unsetenv("DB_PASSWORD"))
	_, err = h.Connect(t.Context(), "DB")
	expect.Error(t, err, "DB_PASSWORD, which is not set")
}

func TestDataSourcesKeepTheRolesThatFlowsNeed(t *testing.T) {
	h := open(t, t.TempDir())
	save(t, h, "In", graph.RoleSource, nil)
	save(t, h, "Out", graph.RoleTarget, nil)
	_, _, err := h.AddFlow(copyFlow("backwards", "Out", "In"))
	expect.Error(t, err, `read_from: Out has type "target"`)
	expect.Error(t, err, `write_to: In has type "source"`)

	id, _, err := h.AddFlow(copyFlow("copy", "In", "Out"))
	expect.NoError(t, err)
	_, err = h.SaveDataSource(t.Context(), graph.DataSource{Name: "In", Driver: "fake", Role: graph.RoleTarget})
	expect.Error(t, err, `the flow "copy" uses it as a source`)
	expect.Error(t, h.DeleteDataSource("Out"), `"copy"`)

	expect.NoError(t, h.RemoveFlow(id))
	expect.NoError(t, h.DeleteDataSource("Out"))
	_, _, err = h.AddFlow(copyFlow("copy", "In", "Out"))
	expect.Error(t, err, `data source "Out" not found`)
}

func TestShellsThatSaveAtOnceAgreeOnOneFlowPerName(t *testing.T) {
	dir := t.TempDir()
	save(t, open(t, dir), "DB", "", nil)
	var shells sync.WaitGroup
	for i := range 12 {
		h := open(t, dir)
		shells.Go(func() {
			if _, _, err := h.AddFlow(copyFlow(fmt.Sprint("flow", i%3), "DB", "DB")); err != nil {
				t.Error(err)
			}
		})
	}
	shells.Wait()
	if flows, err := open(t, dir).Flows(); err != nil || len(flows) != 3 {
		t.Errorf("got %d flows and %v, want 3", len(flows), err)
	}
}

func TestUnreadableFilesAreRefusedUntouchedAndSpareTheRest(t *testing.T) {
	for contents, want := range map[string]string{
		`{"version": 2, "name": "odd"}`:                "format version 2",
		`{"version": 1, "name": "odd", "novel": true}`: `unknown field "novel"`,
		`{"name": "odd"}`:                              "no format version",
		`{"version": 1, "na`:                           "is damaged",
	} {
		h := open(t, t.TempDir())
		save(t, h, "DB", "", nil)
		_, _, err := h.AddFlow(copyFlow("sound", "DB", "DB"))
		expect.NoError(t, err)
		id, _, err := h.AddFlow(copyFlow("odd", "DB", "DB"))
		expect.NoError(t, err)
		path := filepath.Join(h.FlowDir(id), "flow.json")
		expect.NoError(t, os.WriteFile(path, []byte(contents), 0o600))

		_, err = h.Flow("odd")
		expect.Error(t, err, want)
		_, _, err = h.AddFlow(copyFlow("odd", "DB", "DB"))
		expect.Error(t, err, path)
		_, err = h.Flow("sound")
		expect.NoError(t, err)
		if after, _ := os.ReadFile(path); string(after) != contents {
			t.Errorf("%s became %s", contents, after)
		}
	}
}
