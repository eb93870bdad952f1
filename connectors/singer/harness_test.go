package singer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

const (
	catalog = `{"streams": [{"tap_stream_id": "db-s", "stream": "s", "key_properties": ["id"], "metadata": [],
		"schema": {"properties": {"id": {"type": "integer"}, "note": {"type": "string"}}}}, {"tap_stream_id": "other"}]}`
	schema = `{"type": "SCHEMA", "stream": "s", "key_properties": ["id"], "schema": {"properties": {"id": {"type": "integer"}}}}`
)

func record(id any) string {
	return fmt.Sprintf(`{"type": "RECORD", "stream": "s", "record": {"id": %v}}`, id)
}

func state(value any) string { return fmt.Sprintf(`{"type": "STATE", "value": %v}`, value) }

// fixture is a connection to a fake, with a folder for its scripts and notes.
type fixture struct {
	*conn
	t      *testing.T
	logged bytes.Buffer
	// stored is the last state emitted.
	stored json.RawMessage
}

func commandFor(role string) string {
	self, err := os.Executable()
	check(err)
	return fmt.Sprintf(`[%q, %q, %q]`, self, fakeFlag, role)
}

func open(t *testing.T, role, config string) *fixture {
	f := &fixture{t: t}
	options, err := Driver().Resolve(connectors.Options{"command": commandFor(role), "config": config, "directory": t.TempDir()})
	expect.NoError(t, err)
	opened, err := connect(t.Context(), connectors.Config{Options: options, Log: slog.New(slog.NewTextHandler(&f.logged, nil))})
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, opened.Close()) })
	f.conn = opened.(*conn)
	f.script("discover", catalog)
	return f
}

func (f *fixture) script(name string, lines ...string) {
	expect.NoError(f.t, os.WriteFile(filepath.Join(f.directory, name), []byte(strings.Join(lines, "\n")+"\n"), 0o600))
}

func (f *fixture) file(name string) string {
	data, _ := os.ReadFile(filepath.Join(f.directory, name))
	return string(data)
}

func (f *fixture) runs() (runs []run) {
	for line := range strings.Lines(f.file("runs")) {
		runs = append(runs, run{})
		expect.NoError(f.t, json.Unmarshal([]byte(line), &runs[len(runs)-1]))
	}
	return runs
}

func (f *fixture) table() connectors.Table {
	table, err := f.Describe(f.t.Context(), "s")
	expect.NoError(f.t, err)
	return table
}

// read makes a pass from the stored state, and spells what it emitted.
func (f *fixture) read(request connectors.StreamRequest, lines ...string) (string, error) {
	f.script("sync", lines...)
	request.Table, request.State, request.BatchRows = f.table(), f.stored, cmp.Or(request.BatchRows, 100)
	var events []string
	err := f.ReadStream(f.t.Context(), request, func(batch connectors.StreamBatch) error {
		if batch.NewVersion {
			events = append(events, "new")
		}
		for _, change := range batch.Changes {
			if change.Op == connectors.OpDelete {
				events = append(events, fmt.Sprint("delete", change.Key))
			} else {
				events = append(events, strings.Trim(fmt.Sprint(change.Row.Values), "[]"))
			}
		}
		if batch.State != nil {
			f.stored = batch.State
		}
		if batch.Whole {
			events = append(events, "whole")
		}
		return nil
	})
	return strings.Join(events, " "), err
}

func (f *fixture) exported() string {
	exported, err := f.ExportState(f.stored)
	expect.NoError(f.t, err)
	return string(exported)
}
