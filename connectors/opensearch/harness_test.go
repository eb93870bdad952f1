package opensearch_test

import (
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/opensearch"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func TestMain(m *testing.M) { os.Exit(testserver.Main(m)) }

func TestTarget(t *testing.T) { connectortest.Target(t, harness) }

func TestLeases(t *testing.T) { connectortest.Leases(t, harness) }

func harness(t *testing.T) connectortest.Harness {
	server := testserver.OpenSearch(t)
	t.Parallel()
	return connectortest.Harness{Driver: opensearch.Driver(), Options: server.Options(), Database: database{server}, Schemaless: true, WholeRows: true}
}

// database reaches the server by plain requests.
type database struct{ *testserver.OpenSearchServer }

type document struct {
	Index  string          `json:"_index"`
	ID     string          `json:"_id"`
	Source json.RawMessage `json:"_source"`
}

func (d document) row(t testing.TB) connectors.Record {
	v, err := connectors.ParseExactJSON(string(d.Source))
	expect.NoError(t, err)
	return v.Object()
}

// searched is what a search finds, with no refresh.
func (d database) searched(t testing.TB, name string) []document {
	t.Helper()
	var answer struct{ Hits struct{ Hits []document } }
	expect.NoError(t, json.Unmarshal(d.Do(t, "GET /"+d.Prefix+name+"/_search?size=10000", ""), &answer))
	return answer.Hits.Hits
}

// written is what the flow's index has, which searches do not see during a rebuild.
func (d database) written(t testing.TB, table string) []document {
	t.Helper()
	if _, err := d.Try("POST /"+d.Prefix+"tap-next-"+table+"/_refresh", ""); err == nil {
		return d.searched(t, "tap-next-"+table)
	}
	d.Do(t, "POST /"+d.Prefix+table+"/_refresh", "")
	return d.searched(t, table)
}

func (d database) Create(t testing.TB, table connectors.Table) {
	d.Do(t, "PUT /"+d.Prefix+table.Name, "")
}

func (d database) Drop(t testing.TB, table string) {
	d.Do(t, "DELETE /"+d.Prefix+"tap-"+table+"-*", "")
}

func (d database) Insert(t testing.TB, table string, rows ...connectors.Record) {
	for _, row := range rows {
		id := ""
		if !row.Get("id").IsNull() {
			id = "/" + row.Get("id").String()
		}
		d.Do(t, "POST /"+d.Prefix+table+"/_doc"+id, row.String())
	}
}

func (d database) matching(t testing.TB, table string, match connectors.Record) document {
	for _, found := range d.written(t, table) {
		if found.row(t).Key(match.Names).ID() == connectors.Key(match.Values).ID() {
			return found
		}
	}
	t.Fatalf("no document matches %v", match)
	return document{}
}

func (d database) Update(t testing.TB, table string, match, set connectors.Record) {
	found := d.matching(t, table, match)
	row := found.row(t)
	for i, name := range set.Names {
		row = row.With(name, set.Values[i])
	}
	d.Do(t, fmt.Sprintf("PUT /%s/_doc/%s", found.Index, found.ID), row.String())
}

func (d database) Delete(t testing.TB, table string, match connectors.Record) {
	found := d.matching(t, table, match)
	d.Do(t, fmt.Sprintf("DELETE /%s/_doc/%s", found.Index, found.ID), "")
}

func (d database) Rows(t testing.TB, table string) (rows []connectors.Record) {
	for _, found := range d.written(t, table) {
		rows = append(rows, connectortest.JSONRow(t, string(found.Source)))
	}
	return rows
}
