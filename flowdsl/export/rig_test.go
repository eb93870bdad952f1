package export_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"testing"

	"tap/connectors"
	"tap/connectors/file"
	"tap/connectors/mongodb"
	"tap/connectors/mysql"
	"tap/connectors/rest"
	"tap/connectors/singer"
	"tap/connectors/sqlite"
	"tap/flowdsl"
	"tap/flowdsl/export"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/graph"
	"tap/runtime/home"
)

// shell is a session in a home that keeps nothing. Its flows are built whether
// or not they would pass their checks, and only SQLite is really connected to.
type shell struct {
	*testing.T
	home    *home.Home
	session *flowdsl.Session
}

type unreached struct{ connectors.Conn }

func (unreached) Tables(context.Context) ([]string, error) { return nil, nil }
func (unreached) Close() error                             { return nil }

func (unreached) Describe(context.Context, string) (connectors.Table, error) {
	return connectors.Table{}, connectors.ErrNoTable
}

func newShell(t *testing.T) *shell {
	drivers := []connectors.Driver{mysql.Driver(), mongodb.Driver(), rest.Driver(), singer.Driver(), file.CSV()}
	for i := range drivers {
		drivers[i].Connect = func(context.Context, connectors.Config) (connectors.Conn, error) { return unreached{}, nil }
	}
	h, discard, err := home.OpenDry(t.TempDir(), append(drivers, sqlite.Driver()))
	s := &shell{T: t, home: h}
	s.must(err)
	t.Cleanup(func() { s.must(discard()) })
	s.session = flowdsl.NewSession(control.New(h, local.New(h, "")), flowdsl.Options{})
	return s
}

// newShop also has the data sources Shop and Views.
func newShop(t *testing.T) *shell {
	s, path := newShell(t), filepath.Join(t.TempDir(), "shop.db")
	db, err := sql.Open("sqlite", path)
	s.must(err)
	_, err = db.Exec(`CREATE TABLE orders (id INTEGER PRIMARY KEY, code TEXT, at DATETIME, notes JSON); CREATE TABLE "old.orders" AS SELECT * FROM orders`)
	s.must(err)
	s.must(db.Close())
	s.eval(fmt.Sprintf(`DataSource("sqlite", "Shop", {"path": %q}).save(); DataSource("sqlite", "Views", {"path": %[1]q}, "target").save()`, path))
	return s
}

func (s *shell) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func (s *shell) eval(text string) {
	s.Helper()
	if err := s.session.Eval(s.Context(), "in", 1, text); err != nil {
		s.Fatalf("%s\n%v", text, err)
	}
}

// flow is the graph in the variable flow, as it would be stored.
func (s *shell) flow() graph.Flow {
	flow, _ := s.session.Unsaved("flow", true)
	return flow
}

func (s *shell) export(flow graph.Flow) export.Script {
	s.Helper()
	script, err := export.Flow(flow, s.home)
	s.must(err)
	return script
}
