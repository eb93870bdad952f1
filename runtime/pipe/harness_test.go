package pipe_test

import (
	"bytes"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"tap/connectors"
	"tap/connectors/mongodb"
	"tap/connectors/mysql"
	"tap/connectors/postgres"
	"tap/connectors/singer/protocol"
	"tap/connectors/sqlite"
	"tap/internal/expect"
	"tap/internal/testserver"
	"tap/runtime/pipe"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

// database is either end of a pipe. It is judged through db, its own driver.
type database struct {
	t      *testing.T
	config pipe.Config
	db     *sql.DB
	log    bytes.Buffer
}

func newDatabase(t *testing.T, kind string) *database {
	if kind == "mysql" {
		server := testserver.MySQL(t)
		return &database{t: t, config: pipe.Config{Type: kind, Options: server.Options}, db: server.DB}
	}
	if kind == "postgres" {
		server := testserver.Postgres(t)
		return &database{t: t, config: pipe.Config{Type: kind, Options: server.Options}, db: server.DB}
	}
	path := filepath.Join(t.TempDir(), "data.db")
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, db.Close()) })
	return &database{t: t, config: pipe.Config{Type: kind, Options: connectors.Options{"path": path}}, db: db}
}

func (d *database) environment() pipe.Environment {
	return pipe.Environment{Drivers: []connectors.Driver{mysql.Driver(), mongodb.Driver(), postgres.Driver(), sqlite.Driver()}, Log: slog.New(slog.NewTextHandler(&d.log, nil))}
}

func (d *database) exec(statements string) {
	d.t.Helper()
	_, err := d.db.Exec(statements)
	expect.NoError(d.t, err)
}

// query gives rows as "1,a; 2,NULL".
func (d *database) query(query string) string {
	d.t.Helper()
	rows, err := d.db.Query(query)
	expect.NoError(d.t, err)
	defer rows.Close()
	columns, err := rows.Columns()
	expect.NoError(d.t, err)
	var lines []string
	for rows.Next() {
		cells, into, texts := make([]sql.NullString, len(columns)), make([]any, len(columns)), make([]string, len(columns))
		for i := range cells {
			into[i] = &cells[i]
		}
		expect.NoError(d.t, rows.Scan(into...))
		for i, cell := range cells {
			texts[i] = cell.String
			if !cell.Valid {
				texts[i] = "NULL"
			}
		}
		lines = append(lines, strings.Join(texts, ","))
	}
	expect.NoError(d.t, rows.Err())
	return strings.Join(lines, "; ")
}

func (d *database) expect(query, want string) {
	d.t.Helper()
	if got := d.query(query); got != want {
		d.t.Errorf("%s\n got: %.500s\nwant: %.500s", query, got, want)
	}
}

// entry is a selected stream with more metadata, and without some fields.
func entry(id, metadata string, without ...string) string {
	entries := fmt.Sprintf(`{"breadcrumb": [], "metadata": {"selected": true, %s}}`, metadata)
	for _, name := range without {
		entries += fmt.Sprintf(`, {"breadcrumb": ["properties", %q], "metadata": {"selected": false}}`, name)
	}
	return fmt.Sprintf(`{"tap_stream_id": %q, "stream": %q, "metadata": [%s]}`, id, id[strings.LastIndex(id, "-")+1:], entries)
}

const (
	byLog   = `"replication-method": "LOG_BASED"`
	byTable = `"replication-method": "FULL_TABLE"`
)

func byKey(key string) string {
	return fmt.Sprintf(`"replication-method": "INCREMENTAL", "replication-key": %q`, key)
}

func (d *database) syncTo(w io.Writer, stateText string, entries ...string) error {
	d.t.Helper()
	state, err := protocol.ParseState("state", []byte(stateText))
	expect.NoError(d.t, err)
	var catalog *protocol.Catalog
	if entries != nil {
		catalog, err = protocol.ParseCatalog("catalog", []byte(`{"streams": [`+strings.Join(entries, ",")+`]}`))
		expect.NoError(d.t, err)
	}
	tap, err := pipe.OpenTap(d.t.Context(), d.environment(), d.config)
	expect.NoError(d.t, err)
	return errors.Join(tap.Sync(d.t.Context(), catalog, state, w), tap.Close())
}

// run is what a tap wrote.
type run struct {
	text    string
	records []string
	states  []string
}

func (r run) state() string { return r.states[len(r.states)-1] }

func (d *database) try(state string, entries ...string) (run, error) {
	d.t.Helper()
	var out strings.Builder
	err := d.syncTo(&out, state, entries...)
	return validate(d.t, out.String()), err
}

func (d *database) sync(state string, entries ...string) run {
	d.t.Helper()
	r, err := d.try(state, entries...)
	expect.NoError(d.t, err)
	return r
}

// validate checks each record against its stream's latest SCHEMA, and that a STATE is last.
func validate(t *testing.T, text string) run {
	t.Helper()
	r, schemas, last := run{text: text}, map[string]*jsonschema.Schema{}, "STATE"
	for line := range strings.Lines(text) {
		var m struct {
			Type, Stream          string
			Schema, Record, Value json.RawMessage
		}
		expect.NoError(t, json.Unmarshal([]byte(line), &m))
		last = m.Type
		switch m.Type {
		case "SCHEMA":
			compiler := jsonschema.NewCompiler()
			compiler.AssertFormat()
			expect.NoError(t, compiler.AddResource("mem:///schema", document(t, m.Schema)))
			schemas[m.Stream] = compiler.MustCompile("mem:///schema")
		case "RECORD":
			expect.NoError(t, schemas[m.Stream].Validate(document(t, m.Record)))
			r.records = append(r.records, string(m.Record))
		case "STATE":
			r.states = append(r.states, string(m.Value))
		default:
			t.Fatalf("a message of another type: %s", line)
		}
	}
	if last != "STATE" {
		t.Fatalf("the last message is a %s", last)
	}
	return r
}

func document(t *testing.T, text []byte) any {
	v, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	expect.NoError(t, err)
	return v
}

func (r run) expect(t *testing.T, records ...string) {
	t.Helper()
	if !slices.Equal(r.records, records) {
		t.Errorf("got the records %.500q, want %q", r.records, records)
	}
}

func (d *database) loadFrom(messages io.Reader, states io.Writer) error {
	target, err := pipe.OpenTarget(d.t.Context(), d.environment(), pipe.Config{Type: d.config.Type, Options: d.config.Options})
	if err != nil {
		return err
	}
	return errors.Join(target.Load(d.t.Context(), messages, states), target.Close())
}

// tryLoad gives the last state that the target printed.
func (d *database) tryLoad(lines ...string) (string, error) {
	var out strings.Builder
	err := d.loadFrom(strings.NewReader(strings.Join(lines, "\n")), &out)
	printed := strings.Split(strings.TrimSpace(out.String()), "\n")
	return printed[len(printed)-1], err
}

func (d *database) load(lines ...string) string {
	d.t.Helper()
	state, err := d.tryLoad(lines...)
	expect.NoError(d.t, err)
	return state
}
