package e2e

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

type helpTopic struct {
	Names                 []string
	Group, Usage, Example string
	Arguments             []struct{ Name, Help string }
}

func (h helpTopic) label() string { return h.Group + " " + h.Names[0] }

func helpTopics(t *testing.T, listing string) (topics []helpTopic) {
	expect.NoError(t, json.Unmarshal([]byte(listing), &topics))
	return topics
}

// printedExample is the example as h prints it, folded to the window.
func printedExample(t *testing.T, topic helpTopic, pages string) string {
	_, page, _ := strings.Cut(pages, strings.Fields(topic.Usage)[0])
	_, example, found := strings.Cut(page, "\nExample:\n")
	if !found {
		t.Fatalf("there is no example in:\n%s", pages)
	}
	var lines []string
	for line := range strings.Lines(example) {
		if line[0] != ' ' && line[0] != '\n' {
			break
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "")
}

const helpShop = `
CREATE TABLE orders (order_id INTEGER PRIMARY KEY, customer_id INTEGER, status TEXT, total DECIMAL(10,2), placed_at DATETIME, notes JSON);
CREATE TABLE old_orders (order_id INTEGER PRIMARY KEY, status TEXT);
CREATE TABLE customers (customer_id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE items (item_id INTEGER PRIMARY KEY, order_id INTEGER, sku TEXT);
CREATE TABLE products (sku TEXT NOT NULL PRIMARY KEY, title TEXT);
INSERT INTO orders VALUES (1, 1, 'paid', 19.99, '2026-03-01 08:30:00', '[{"text": "gift"}]');
INSERT INTO items VALUES (1, 1, 'tea');`

// helpSetting is all that an example may take for granted.
const helpSetting = `DataSource("sqlite", "Shop", {"path": "shop.db"}).save()
DataSource("sqlite", "Views", {"path": "views.db"}).save()
flow = Flow("example").read_from(Shop.orders); source = Source(Shop.orders); sink = Sink(Views.example)
`

func TestTheExampleOfEveryHelpTopicRuns(t *testing.T) {
	t.Parallel()
	help := newShell(t)
	topics := helpTopics(t, help.eval("h --json"))
	for _, wanted := range []string{"Flow lookup", "Databases mysql", "Commands start"} {
		if !slices.ContainsFunc(topics, func(topic helpTopic) bool { return topic.label() == wanted && len(topic.Arguments) > 0 }) {
			t.Errorf("h has no arguments for %s", wanted)
		}
	}
	for _, topic := range topics {
		t.Run(topic.label(), func(t *testing.T) {
			t.Parallel()
			dir := t.TempDir()
			s := newShell(t)
			script := helpSetting + prepareExample(s, dir, topic) + "\n" + printedExample(t, topic, s.eval("h "+topic.Names[0]))
			if topic.Group == "Flow" && strings.Contains(topic.Example, "flow.") && !strings.Contains(topic.Example, "write_to") {
				script += "\nflow.write_to(sink).save()\n" // which checks the fields that the example names
			}
			cmd := exec.Command(binary, "--home", s.home)
			cmd.Dir, cmd.Env, cmd.Stdin = dir, s.env, strings.NewReader(script)
			if output, err := cmd.CombinedOutput(); err != nil {
				t.Errorf("%s\n%v: %s", script, err, output)
			}
		})
	}
}

// prepareExample makes what an example refers to, and gives the statements that go before it.
func prepareExample(s *shell, dir string, topic helpTopic) string {
	shop, err := sql.Open("sqlite", filepath.Join(dir, "shop.db")+"?_pragma=synchronous(off)")
	expect.NoError(s.t, err)
	defer shop.Close()
	_, err = shop.Exec(helpShop)
	expect.NoError(s.t, err)
	switch {
	case topic.Group == "Databases":
		return redirectExample(s, dir, topic)
	case strings.Contains(topic.Usage, "FLOW") || strings.Contains(topic.Example, "get_flow"):
		return `Flow("orders").read_from(Shop.orders).write_to(Views.orders).start().wait_synced()` + "\n"
	}
	return ""
}

// redirectExample has the example of a kind of data source reach the test's own server.
func redirectExample(s *shell, dir string, topic helpTopic) string {
	var address connectors.Options
	switch kind := topic.Names[0]; kind {
	case "mysql", "mariadb":
		address = testserver.MySQL(s.t).Options
	case "mongodb":
		address = testserver.MongoDB(s.t).Options
	case "postgres":
		address = testserver.Postgres(s.t).Options
	case "valkey", "redis":
		address = testserver.PrivateValkey(s.t).Options
	case "kafka":
		address = testserver.Kafka(s.t).Options
	case "opensearch":
		address = connectors.Options{"url": testserver.OpenSearch(s.t).URL}
		s.env = append(s.env, "SEARCH_PASSWORD=not-a-real-password")
	case "rest":
		api := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"items": [{"id": 1}]}`) }))
		s.t.Cleanup(api.Close)
		address = connectors.Options{"url": api.URL}
	case "singer":
		const catalog = `{"streams": [{"stream": "tickets", "tap_stream_id": "tickets", "schema": {"type": "object", "properties": {"id": {"type": "integer"}}}}]}`
		expect.NoError(s.t, os.WriteFile(filepath.Join(dir, "tap-desk"), []byte("#!/bin/sh\necho '"+catalog+"'\n"), 0o700))
		s.env = append(s.env, "PATH="+dir+":"+os.Getenv("PATH"))
	default:
		if !strings.Contains(topic.Example, `"path"`) {
			s.t.Fatalf("this test has no server for %s", kind)
		}
	}
	s.env = append(s.env, "DESK_KEY=not-a-real-key")
	var entries []string
	for option, value := range address {
		entries = append(entries, fmt.Sprintf("%q: %q", option, value))
	}
	return fmt.Sprintf("declare = DataSource\nDataSource = lambda kind, name, options: declare(kind, name, options | {%s})\n", strings.Join(entries, ", "))
}

func TestTheExamplesOfTheDemosOwnCommandsRun(t *testing.T) {
	t.Parallel()
	inDemo := func(script string) string {
		var stderr strings.Builder
		demo := exec.Command(binary, "demo")
		demo.Stdin, demo.Stderr = strings.NewReader(script), &stderr
		output, err := demo.Output()
		if err != nil {
			t.Fatalf("%s\n%v: %s", script, err, &stderr)
		}
		return string(output)
	}
	usual := helpTopics(t, newShell(t).eval("h --json"))
	var examples []string
	for _, topic := range helpTopics(t, inDemo("h --json")) {
		if !slices.ContainsFunc(usual, func(other helpTopic) bool { return other.label() == topic.label() }) {
			examples = append(examples, topic.Example)
		}
	}
	if len(examples) == 0 {
		t.Fatal("the demo has no commands of its own")
	}
	inDemo(strings.Join(examples, "\n"))
}
