package bench

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/opensearch-project/opensearch-go/v4"
	"github.com/opensearch-project/opensearch-go/v4/opensearchapi"
	"github.com/opensearch-project/opensearch-go/v4/opensearchutil"

	"tap/internal/testserver"
)

// searchIndex is the index or the alias "orders".
type searchIndex struct {
	*lab
	server *testserver.OpenSearchServer
	// mappings are those of the index that tap makes.
	mappings json.RawMessage
}

// loadIntoOpenSearch starts with a load that is not timed, as the JVM is slow until it has compiled its code.
func loadIntoOpenSearch(l *lab) {
	source, ix := l.multiplyShop("indexed", 3, ordersTable), l.startOpenSearch()
	defer ix.server.Crash(l) // so that it takes nothing from later scenarios
	f := l.saveFlow("opensearch_load", source.endpoint, endpoint{"opensearch", ix.server.Options()}, copyOrders)
	f.catchUp()
	for _, made := range ix.describe() {
		ix.mappings = made.Mappings
	}
	l.raceTheClient(jsonLoad{
		product: "OpenSearch", baseline: "opensearch-go's `BulkIndexer`, with ready-made JSON", source: source, target: ix, keyFormat: "%d", flow: f,
	})
}

// startOpenSearch puts back the stock heap and the optimizing compiler, which the tests' servers give up.
func (l *lab) startOpenSearch() searchIndex {
	l.Setenv("TAP_TEST_OPENSEARCH", "start")
	l.Setenv("OPENSEARCH_JAVA_OPTS", "-Xms1g -Xmx1g -XX:TieredStopAtLevel=4")
	server := testserver.PrivateOpenSearch(l)
	var cluster struct {
		Nodes map[string]struct{ Process struct{ ID int } }
	}
	l.must(json.Unmarshal(server.Do(l, "GET /_nodes/process", ""), &cluster))
	for _, node := range cluster.Nodes {
		l.servers = append(l.servers, node.Process.ID)
	}
	return searchIndex{lab: l, server: server}
}

// describe has one entry, by the name of the index itself.
func (ix searchIndex) describe() (indexes map[string]struct{ Mappings json.RawMessage }) {
	ix.must(json.Unmarshal(ix.server.Do(ix, "GET /orders", ""), &indexes))
	return indexes
}

func (ix searchIndex) clear() {
	for name := range ix.describe() {
		ix.server.Do(ix, "DELETE /"+name, "")
	}
}

func (ix searchIndex) read() map[string]string { return ix.server.Documents(ix, "orders") }

// load keeps the indexer's defaults: a worker for each core, and requests of 5 MB. Like wait, it returns once searches see it all.
func (ix searchIndex) load(documents []jsonDocument) {
	ix.server.Do(ix, "PUT /orders", fmt.Sprintf(`{"mappings": %s}`, ix.mappings))
	client, err := opensearchapi.NewClient(opensearchapi.Config{Client: opensearch.Config{Addresses: []string{ix.server.URL}, DiscoverNodesOnStart: new(bool)}})
	ix.must(err)
	defer client.Close()
	indexer, err := opensearchutil.NewBulkIndexer(opensearchutil.BulkIndexerConfig{Client: client, Index: "orders"})
	ix.must(err)
	for _, document := range documents {
		ix.must(indexer.Add(ix.Context(), opensearchutil.BulkIndexerItem{Action: "index", DocumentID: string(document.key), Body: bytes.NewReader(document.text)}))
	}
	ix.must(indexer.Close(ix.Context()))
	ix.server.Do(ix, "POST /orders/_refresh", "")
}
