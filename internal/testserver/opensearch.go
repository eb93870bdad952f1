package testserver

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// openSearchVariable holds the address of a server to share, or "start". Tests
// that need OpenSearch are skipped without it, as the server is slow to start.
const openSearchVariable = "TAP_TEST_OPENSEARCH"

var sharedOpenSearch = sharedServer{start: startOpenSearch}

// OpenSearchServer is a part of a server: the indexes whose names start with Prefix.
type OpenSearchServer struct {
	URL    string
	Prefix string
	server *server
}

// OpenSearch gives a new prefix on a shared server, whose indexes are removed when the test ends.
func OpenSearch(t testing.TB) *OpenSearchServer {
	t.Helper()
	address := needOpenSearch(t)
	if address == "start" {
		var err error
		address, err = sharedOpenSearch.address()
		expectOpenSearch(t, err)
	}
	s := &OpenSearchServer{URL: "http://" + address, Prefix: databaseName() + "_"}
	t.Cleanup(func() { s.Do(t, "DELETE /"+s.Prefix+"*?expand_wildcards=all", "") })
	return s
}

// PrivateOpenSearch starts a server for one test, with settings such as "http.max_content_length=1mb". Its Prefix is empty.
func PrivateOpenSearch(t testing.TB, settings ...string) *OpenSearchServer {
	t.Helper()
	needOpenSearch(t)
	s, err := startOpenSearch(settings...)
	expectOpenSearch(t, err)
	t.Cleanup(s.remove)
	return &OpenSearchServer{URL: "http://" + s.address, server: s}
}

func needOpenSearch(t testing.TB) string {
	t.Helper()
	address := os.Getenv(openSearchVariable)
	if address == "" {
		t.Skip("this needs OpenSearch: run make test-opensearch")
	}
	return address
}

// expectOpenSearch never skips, since the server has been asked for.
func expectOpenSearch(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Options are those of a data source.
func (s *OpenSearchServer) Options() map[string]string {
	return map[string]string{"url": s.URL, "index_prefix": s.Prefix}
}

// Documents gives the source of each document that a search of the index finds, by its id.
func (s *OpenSearchServer) Documents(t testing.TB, index string) map[string]string {
	t.Helper()
	documents := map[string]string{}
	for request, body := "POST /"+s.Prefix+index+"/_search?scroll=1m", `{"size": 10000, "sort": "_doc"}`; ; {
		var page struct {
			Scroll string `json:"_scroll_id"`
			Hits   struct {
				Hits []struct {
					ID     string          `json:"_id"`
					Source json.RawMessage `json:"_source"`
				}
			}
		}
		expectOpenSearch(t, json.Unmarshal(s.Do(t, request, body), &page))
		request, body = "POST /_search/scroll?scroll=1m", fmt.Sprintf(`{"scroll_id": %q}`, page.Scroll)
		if len(page.Hits.Hits) == 0 {
			s.Do(t, "DELETE /_search/scroll", body)
			return documents
		}
		for _, hit := range page.Hits.Hits {
			documents[hit.ID] = string(hit.Source)
		}
	}
}

// Crash kills a private server. restart starts it on the same port and data.
func (s *OpenSearchServer) Crash(t testing.TB) (restart func()) {
	t.Helper()
	expectOpenSearch(t, s.server.lifeline.Close())
	<-s.server.exited
	return func() { expectOpenSearch(t, s.server.start()) }
}

// Restart shuts a private server down cleanly, and starts it again.
func (s *OpenSearchServer) Restart(t testing.TB) {
	t.Helper()
	expectOpenSearch(t, s.server.restart())
}

// Do makes a request such as "GET /orders/_count", which must succeed, and gives the answer.
func (s *OpenSearchServer) Do(t testing.TB, request, body string) []byte {
	t.Helper()
	answer, err := s.Try(request, body)
	expectOpenSearch(t, err)
	return answer
}

// Try is Do for a request that may fail.
func (s *OpenSearchServer) Try(request, body string) ([]byte, error) {
	method, path, _ := strings.Cut(request, " ")
	return askOpenSearch(context.Background(), method, s.URL+path, body)
}

func askOpenSearch(ctx context.Context, method, url, body string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, method, url, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s: %.2000s", method, url, response.Status, answer)
	}
	return answer, err
}

func startOpenSearch(settings ...string) (*server, error) {
	root, err := cachePath("opensearch")
	if err != nil {
		return nil, err
	}
	home := filepath.Join(root, "libexec", "opensearch")
	if err := os.Mkdir(filepath.Join(home, "plugins"), 0o755); err != nil && !os.IsExist(err) {
		return nil, fmt.Errorf("OpenSearch %w: install micromamba and run `make opensearch`: %w", errNotInstalled, err)
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	config := filepath.Join(s.dir, "config")
	if err := configureOpenSearch(config, home); err != nil {
		s.remove()
		return nil, err
	}
	s.attributes = withoutRoot()
	s.startLimit = 5 * time.Minute // the JVM needs many seconds of CPU, which a busy machine is slow to give
	s.command = []string{
		"env", "OPENSEARCH_JAVA_HOME=" + filepath.Join(root, "lib", "jvm"), "OPENSEARCH_PATH_CONF=" + config, "OPENSEARCH_TMPDIR=" + s.dir,
		filepath.Join(home, "bin", "opensearch"),
	}
	for _, setting := range append([]string{
		"discovery.type=single-node", "network.host=" + host, "http.port=" + portOf(s.address), "transport.port=0",
		"path.data=" + filepath.Join(s.dir, "data"), "path.logs=" + filepath.Join(s.dir, "logs"),
		"cluster.routing.allocation.disk.threshold_enabled=false",
		// By default the breaker counts garbage too, and refuses every request until a small heap is next collected.
		"indices.breaker.total.use_real_memory=false",
	}, settings...) {
		s.command = append(s.command, "-E"+setting)
	}
	s.ready = func(ctx context.Context, address string) error {
		_, err := askOpenSearch(ctx, http.MethodGet, "http://"+address+"/_cluster/health?wait_for_status=yellow&timeout=4s", "")
		return err
	}
	return s, s.start()
}

// configureOpenSearch copies the server's configuration, with a small heap, only the quick compiler, and no files of the JVM's own.
func configureOpenSearch(config, home string) error {
	if err := os.CopyFS(config, os.DirFS(filepath.Join(home, "config"))); err != nil {
		return err
	}
	path := filepath.Join(config, "jvm.options")
	stock, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	options := "-Xms512m\n-Xmx512m\n-XX:TieredStopAtLevel=1\n"
	for line := range strings.Lines(string(stock)) {
		if !strings.HasPrefix(line, "-Xm") && !strings.Contains(line, "logs/") && !strings.Contains(line, "HeapDump") {
			options += line
		}
	}
	return os.WriteFile(path, []byte(options), 0o600)
}
