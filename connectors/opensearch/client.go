package opensearch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	sdk "github.com/opensearch-project/opensearch-go/v4"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

const openRemedy = "open the index, with POST /INDEX/_open"

// object is a JSON object in a request.
type object = map[string]any

// client sends each request once, and only to the address that the user has given.
type client struct {
	api       *sdk.Client
	transport *http.Transport
	address   string
	tls       connectors.TLSState
}

func newClient(options connectors.Options) (*client, error) {
	address, err := url.Parse(options["url"])
	if err != nil || address.Scheme != "http" && address.Scheme != "https" || address.Hostname() == "" ||
		address.RawQuery != "" || address.Fragment != "" || strings.Contains(address.Path, "@") {
		// The text stays out of the message, since it may hold a password.
		return nil, connectors.WithRemedy(errors.New("the url is not a server's address"), "write it as https://HOST:9200, and give username and password as options")
	}
	encrypted := address.Scheme == "https"
	options = maps.Clone(options)
	options["host"] = address.Hostname()
	if encrypted {
		options["tls"] = cmp.Or(options["tls"], strconv.FormatBool(true))
	}
	policy, err := tlsoption.Read(options)
	if err != nil {
		return nil, err
	}
	if encrypted != (policy.Config != nil && !policy.Optional) {
		return nil, connectors.WithRemedy(fmt.Errorf("the url starts with %s, and the tls options say otherwise", address.Scheme), "use https for TLS, or http with no tls option")
	}
	c := &client{address: address.Host, tls: policy.State(encrypted), transport: http.DefaultTransport.(*http.Transport).Clone()}
	c.transport.TLSClientConfig, c.transport.MaxIdleConnsPerHost, c.transport.DisableCompression = policy.Config, 8, true
	password, _ := address.User.Password()
	config := sdk.Config{
		Username: cmp.Or(options["username"], address.User.Username()), Password: cmp.Or(options["password"], password),
		Transport: c.transport, DisableRetry: true, DiscoverNodesOnStart: new(bool), HealthCheckMaxRetries: -1,
	}
	address.User = nil
	config.Addresses = []string{address.String()}
	c.api, err = sdk.NewClient(config)
	return c, err
}

func (c *client) TLS() connectors.TLSState { return c.tls }

func (c *client) Close() error {
	defer c.transport.CloseIdleConnections()
	return c.api.Close()
}

// call sends body as JSON unless it is bytes, and decodes the answer into result unless that is nil.
func (c *client) call(ctx context.Context, method, path string, body, result any) (err error) {
	text, isText := body.([]byte)
	if !isText && body != nil {
		if text, err = json.Marshal(body); err != nil {
			return err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(text))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/json")
	response, err := c.api.Stream(request)
	if err != nil {
		return c.errUnreachable(err)
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	switch {
	case err != nil:
		return c.errUnreachable(err)
	case response.StatusCode >= http.StatusMultipleChoices:
		var refusal outcome
		_ = json.Unmarshal(answer, &refusal) // a proxy's answer has only its status
		refusal.Status = response.StatusCode
		return refusal.explain()
	case result != nil && json.Unmarshal(answer, result) != nil:
		return c.errOtherServer()
	}
	return nil
}

func (c *client) errUnreachable(cause error) error {
	if err := tlsoption.Untrusted(c.address, cause); err != nil {
		return err
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("no answer from %s: %w", c.address, cause),
		"check that OpenSearch is running, and the url's host, port, and http or https"))
}

func (c *client) errOtherServer() error {
	return connectors.WithRemedy(fmt.Errorf("%s does not answer as OpenSearch does", c.address), "give the url of its REST API, which is usually on port 9200, with no index")
}

// outcome is the result of a request, or of one item in it.
type outcome struct {
	Status int   `json:"status"`
	Cause  cause `json:"error"`
}

type cause struct {
	Type     string `json:"type"`
	Reason   string `json:"reason"`
	CausedBy *cause `json:"caused_by"`
}

func (o outcome) Error() string {
	if o.Cause.Type == "" {
		return fmt.Sprintf("the server answered %d %s", o.Status, http.StatusText(o.Status))
	}
	text := o.Cause.Type
	for c := &o.Cause; c != nil; c = c.CausedBy {
		text += fmt.Sprintf(": %.300s", c.Reason)
	}
	return text
}

func (o outcome) isBlocked() bool {
	return o.Cause.Type == "cluster_block_exception" && o.Status != http.StatusServiceUnavailable
}

func (o outcome) isClosed() bool { return o.Cause.Type == "index_closed_exception" }

// explain adds the remedy, and marks what a retry may cure.
func (o outcome) explain() error {
	switch {
	case o.isBlocked():
		return connectors.Transient(connectors.WithRemedy(o, "free disk space on the server if it is past the flood-stage watermark, or else remove the index's block"))
	case o.isClosed():
		return connectors.WithRemedy(o, openRemedy)
	case o.Status == http.StatusUnauthorized:
		return connectors.WithRemedy(o, "check username and password")
	case o.Status == http.StatusForbidden:
		return connectors.WithRemedy(o, "give the account cluster_monitor and cluster_composite_ops, and indices_all on the table and on %s*, each after any index_prefix", ownPrefix)
	case o.Status == http.StatusTooManyRequests, o.Status == http.StatusRequestTimeout, o.Status >= http.StatusInternalServerError:
		return connectors.Transient(o)
	}
	return o
}

func statusOf(err error) int {
	refusal, _ := errors.AsType[outcome](err)
	return refusal.Status
}

// shards is the part of an answer that says whether it is complete.
type shards struct {
	TimedOut bool                 `json:"timed_out"`
	Shards   struct{ Failed int } `json:"_shards"`
}

func (s shards) check() error {
	if s.TimedOut || s.Shards.Failed > 0 {
		return connectors.Transient(errors.New("some of the index's shards did not answer"))
	}
	return nil
}
