// Package opensearch writes a flow's rows to OpenSearch as documents.
//
// A table is an alias for an index that the flow has made, or else the user's
// own index or alias. Three more aliases hold all that must outlast a crash:
//
//   - tap-next-TABLE leads to an index that is being loaded. Until [target.Finish] gives it the
//     table's name, the flow reads and writes that one, and searches see the old one.
//   - tap-retired-TABLE marks an index that has been dropped, and is searched until it is replaced.
//   - tap-writer-FLOW-EPOCH-TABLE is what writes are sent to. A new epoch removes the earlier ones.
//
// A write that was inside the server by then loses by its version, which starts with the epoch.
package opensearch

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

const connectTimeout = 8 * time.Second

// Driver declares the data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    "opensearch",
		Summary: "OpenSearch, as a target: a table is an index, and a row is a document",
		Example: `DataSource("opensearch", "Search", {"url": "https://localhost:9200", "username": "tap", "password": env("SEARCH_PASSWORD")}).save()`,
		Options: slices.Concat([]connectors.Option{
			{Name: "url", Type: connectors.OptionText, Required: true, Secret: true, Help: "The server's address, such as https://HOST:9200"},
			{Name: "username", Type: connectors.OptionText, Help: "The account, unless the URL has it"},
			{Name: "password", Type: connectors.OptionText, Secret: true, Help: "The password that goes with username"},
			{Name: "index_prefix", Type: connectors.OptionText, Help: "Text that comes before the name of every index and alias"},
		}, tlsoption.DeclarationsWith("Goes by the URL: https requires TLS and verifies the server")),
		Connect: connect,
	}
}

// conn is a cluster, or the part of one whose names have the prefix.
type conn struct {
	*client
	prefix  string
	cluster string
	// holder is nil until a lease has been swapped.
	holder atomic.Pointer[holder]
}

var _ interface {
	connectors.ReadBackSink
	connectors.Leaser
	connectors.MarkingSink
	connectors.PeekOnly
	connectors.Rebuilder
	connectors.TLSReporter
} = (*conn)(nil)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	c := &conn{prefix: config.Options["index_prefix"]}
	if c.prefix != "" && !isAllowedName(c.prefix) {
		return nil, connectors.WithRemedy(errors.New("index_prefix cannot start the name of an index"), nameRule)
	}
	var err error
	if c.client, err = newClient(config.Options); err != nil {
		return nil, err
	}
	if err := c.greet(ctx); err != nil {
		return nil, errors.Join(err, c.Close())
	}
	return c, nil
}

func (c *conn) greet(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	var greeting struct {
		Cluster string `json:"cluster_uuid"`
	}
	err := c.call(ctx, http.MethodGet, "/", nil, &greeting)
	c.cluster = greeting.Cluster
	switch status := statusOf(err); {
	case status == http.StatusNotFound, status == http.StatusBadRequest, status/100 == 3, err == nil && c.cluster == "":
		return c.errOtherServer()
	case c.cluster == "_na_":
		return connectors.Transient(errors.New("the cluster has not formed yet"))
	}
	return err
}

func (c *conn) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Server: c.cluster, Database: c.prefix}, nil
}

func (c *conn) Tables(ctx context.Context) ([]string, error) {
	var indexes map[string]index
	err := c.call(ctx, http.MethodGet, pathOf(c.prefix)+"*/_alias", nil, &indexes)
	if statusOf(err) == http.StatusForbidden { // the account may still see the indexes that flows have made
		err = c.call(ctx, http.MethodGet, pathOf(c.own(""))+"*/_alias", nil, &indexes)
	}
	if err != nil {
		return nil, err
	}
	var tables []string
	add := func(name string) {
		if table, ok := strings.CutPrefix(name, c.prefix); ok && c.checkName(table) == nil {
			tables = append(tables, table)
		}
	}
	for name, ix := range indexes {
		add(name)
		for alias := range ix.Aliases {
			add(alias)
		}
	}
	slices.Sort(tables)
	return slices.Compact(tables), nil
}

func pathOf(name string) string { return "/" + url.QueryEscape(name) }
