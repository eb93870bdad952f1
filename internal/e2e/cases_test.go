package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// TestCases runs the data files that testdata/cases/README.md describes.
func TestCases(t *testing.T) {
	t.Parallel()
	const folder = "testdata/cases/"
	paths, err := filepath.Glob(folder + "*/*.txtar")
	expect.NoError(t, err)
	if len(paths) == 0 {
		t.Fatal("no case in " + folder)
	}
	own := &ownServers{t: t}
	for _, path := range paths {
		t.Run(strings.TrimSuffix(strings.TrimPrefix(path, folder), ".txtar"), func(t *testing.T) {
			text, err := os.ReadFile(path)
			expect.NoError(t, err)
			steps := txtar.Parse(text).Files
			// The cases on one private server take turns.
			if !hasStep(steps, "own") {
				t.Parallel()
			}
			newCaseRun(t, steps, own).play(steps)
		})
	}
}

func hasStep(steps []txtar.File, prefixes ...string) bool {
	return slices.ContainsFunc(steps, func(step txtar.File) bool {
		return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(step.Name, prefix) })
	})
}

// caseRun is one case under way. A source is nil if no step writes to it.
type caseRun struct {
	t                 *testing.T
	shell             *shell
	shop, docs, views *database
	// declarations go before the first tap step's text, which saves a process.
	declarations string
	// stderr is that of the latest tap step.
	stderr string
}

func newCaseRun(t *testing.T, steps []txtar.File, own *ownServers) *caseRun {
	open := func(kind string) *database {
		if hasStep(steps, "own "+kind) {
			return own.newDatabase(t, kind)
		}
		return newDatabase(t, kind)
	}
	c := &caseRun{t: t, views: open("mongodb")}
	c.declarations = declare("mongodb", "Views", c.views.options) + "\n"
	if hasStep(steps, "mysql", "values") {
		c.shop = open("mysql")
		c.shop.sql.SetMaxIdleConns(0) // so that a session's settings end with its step
		c.declarations += declare("mysql", "Shop", c.shop.options) + "\n"
	}
	if hasStep(steps, "mongodb") {
		c.docs = open("mongodb")
		c.declarations += declare("mongodb", "Docs", c.docs.options) + "\n"
	}
	c.shell = newShell(t)
	return c
}

// ownServers are started when a case first needs them, and last as long as t.
type ownServers struct {
	t     *testing.T
	mysql *testserver.MySQLDatabase
	mongo *testserver.MongoDatabase
	// databases counts those made on mongo.
	databases int
}

// outliving reports to a case, but leaves the clean-up to its parent.
type outliving struct {
	testing.TB
	parent testing.TB
}

func (o outliving) Cleanup(f func()) { o.parent.Cleanup(f) }

func (o *ownServers) newDatabase(t *testing.T, kind string) *database {
	if kind == "mysql" {
		if o.mysql == nil {
			o.mysql = testserver.PrivateMySQL(outliving{t, o.t}, "--default-time-zone=+09:00")
		}
		o.mysql.Exec(t, "DROP DATABASE "+o.mysql.Name+"; CREATE DATABASE "+o.mysql.Name)
		return &database{t: t, kind: kind, options: o.mysql.Options, sql: o.mysql.DB}
	}
	if o.mongo == nil {
		o.mongo = testserver.PrivateMongoDB(outliving{t, o.t}, false)
	}
	o.databases++
	suffix := "_" + strconv.Itoa(o.databases)
	return &database{
		t: t, kind: kind, options: connectors.Options{"uri": o.mongo.URI + suffix},
		mongo: o.mongo.DB.Client().Database(o.mongo.DB.Name() + suffix),
	}
}
