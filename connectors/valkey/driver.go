// Package valkey writes rows to Valkey or Redis, each as JSON at the key TABLE:ID.
//
// A table's only other key is its marker, a hash at TABLE:%tap. That says how ids are spelled, and
// has a claim for each flow. Every write is a transaction that watches the marker, so a writer
// whose claim has been flushed away or replaced changes nothing, however late its commands arrive.
package valkey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/url"
	"strconv"
	"strings"
	"sync"

	client "github.com/valkey-io/valkey-go"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

// Driver declares the valkey kind of data source.
func Driver() connectors.Driver { return driver("valkey", "Valkey") }

// Redis declares the same under the name redis.
func Redis() connectors.Driver { return driver("redis", "Redis") }

func driver(name, product string) connectors.Driver {
	options := append([]connectors.Option{
		{Name: "url", Type: connectors.OptionText, Required: true, Secret: true, Help: "The server, as redis://USER:PASSWORD@HOST:6379/NUMBER, or rediss:// for TLS. Only the host is needed"},
		{Name: "username", Type: connectors.OptionText, Help: "The ACL user, in place of the one in the URL"},
		{Name: "password", Type: connectors.OptionText, Secret: true, Help: "The password, in place of the one in the URL"},
	}, tlsoption.DeclarationsWith("True requires TLS and verifies the server. A rediss:// URL or any other tls option implies it")...)
	return connectors.Driver{
		Name:    name,
		Summary: "A " + product + " cache, as a target. Each row is JSON at the key TABLE:KEY",
		Example: fmt.Sprintf(`DataSource(%q, "Cache", {"url": "redis://localhost:6379/0"}).save()`, name),
		Options: options,
		Connect: connect,
	}
}

// conn is one numbered database of a server.
type conn struct {
	client   client.Client
	address  string
	database int
	tls      connectors.TLSState
	// claims has a *claim for each table that this connection has claimed.
	claims sync.Map
}

var _ connectors.Cache = (*conn)(nil)

func connect(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
	option, secured, err := clientOption(config.Options)
	if err != nil {
		return nil, err
	}
	c := &conn{address: option.InitAddress[0], database: option.SelectDB, tls: secured}
	if c.client, err = open(ctx, option); err != nil {
		return nil, c.explain(err)
	}
	info, err := c.info(ctx)
	if err == nil && (info["cluster_enabled"] == "1" || cmp.Or(info["server_mode"], info["redis_mode"]) == "sentinel") {
		err = c.errNotStandalone()
	}
	if err != nil {
		c.client.Close()
		return nil, err
	}
	return c, nil
}

// open is NewClient, which takes no context.
func open(ctx context.Context, option client.ClientOption) (client.Client, error) {
	var opened client.Client
	result := make(chan error)
	go func() {
		var err error
		opened, err = client.NewClient(option)
		select {
		case result <- err:
		case <-ctx.Done():
			if err == nil {
				opened.Close()
			}
		}
	}()
	select {
	case err := <-result:
		return opened, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// clientOption reads the settings. Its errors never quote the URL.
func clientOption(given connectors.Options) (option client.ClientOption, secured connectors.TLSState, err error) {
	u, err := url.Parse(given["url"])
	if err != nil || u.Hostname() == "" || u.RawQuery != "" || u.Fragment != "" {
		return option, "", errURL()
	}
	database, err := strconv.ParseUint(cmp.Or(strings.TrimPrefix(u.Path, "/"), "0"), 10, 31)
	encrypts, known := map[string]bool{"redis": false, "valkey": false, "rediss": true, "valkeys": true}[u.Scheme]
	if err != nil || !known {
		return option, "", errURL()
	}
	given = maps.Clone(given)
	given["host"] = u.Hostname()
	if encrypts {
		if given["tls"] != "" && !given.Bool("tls") {
			return option, "", connectors.WithRemedy(errors.New("tls is off, yet the url asks for it"), "remove the option, or start the url with redis://")
		}
		given["tls"] = "true"
	}
	policy, err := tlsoption.Read(given)
	password, _ := u.User.Password()
	option = client.ClientOption{
		InitAddress: []string{net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), "6379"))}, SelectDB: int(database),
		Username: cmp.Or(given["username"], u.User.Username()), Password: cmp.Or(given["password"], password),
		ClientName: "tap", ForceSingleClient: true, PipelineMultiplex: -1, DisableCache: true, DisableRetry: true,
	}
	if !policy.Optional { // the protocol has no way to offer TLS
		option.TLSConfig = policy.Config
	}
	return option, policy.State(option.TLSConfig != nil), err
}

func errURL() error {
	return connectors.WithRemedy(errors.New("the url is not of the form redis://USER:PASSWORD@HOST:PORT/NUMBER"),
		`only the host is needed, and rediss:// asks for TLS; give a password that has special characters as the option "password"`)
}

// Identity goes by the address, as nothing that a server says of itself outlasts a restart.
func (c *conn) Identity(ctx context.Context) (connectors.Identity, error) {
	_, err := c.info(ctx)
	return connectors.Identity{Server: c.address, Database: strconv.Itoa(c.database)}, err
}

func (c *conn) TLS() connectors.TLSState { return c.tls }

func (c *conn) Close() error {
	c.client.Close()
	return nil
}

// info reads the fields of a section of INFO, or of the usual ones.
func (c *conn) info(ctx context.Context, section ...string) (map[string]string, error) {
	text, err := c.client.Do(ctx, c.client.B().Info().Section(section...).Build()).ToString()
	fields := map[string]string{}
	for line := range strings.Lines(text) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
		fields[name] = value
	}
	return fields, c.explain(err)
}

// Evicts is false of the volatile policies, which spare keys that do not expire.
func (c *conn) Evicts(ctx context.Context) (bool, error) {
	info, err := c.info(ctx, "memory")
	return strings.HasPrefix(info["maxmemory_policy"], "allkeys-"), err
}

func (c *conn) errNotStandalone() error {
	return connectors.WithRemedy(fmt.Errorf("%s is a node of a cluster or a sentinel, which tap cannot write to", c.address),
		"give the url of a primary that runs with cluster-enabled no")
}

// explain gives an error of the client its remedy, and marks it if it may pass.
func (c *conn) explain(err error) error {
	if err == nil || errors.Is(err, context.Canceled) {
		return err
	}
	reply, refused := errors.AsType[*client.ValkeyError](err)
	if !refused {
		return c.explainNetwork(err)
	}
	err = fmt.Errorf("%s: %w", c.address, err)
	switch code, _, _ := strings.Cut(reply.Error(), " "); {
	case code == "WRONGPASS", code == "NOAUTH":
		return connectors.WithRemedy(err, "check the user and the password, in the url or in the options username and password")
	case code == "NOPERM":
		return connectors.WithRemedy(err, "run: ACL SETUSER NAME ~TABLE:* +@read +@write +@transaction +@connection -@dangerous +info")
	case code == "OOM":
		return connectors.Transient(connectors.WithRemedy(err, "the server is full: raise its maxmemory, or let it evict with maxmemory-policy allkeys-lru"))
	case code == "READONLY", code == "MASTERDOWN":
		return connectors.Transient(connectors.WithRemedy(err, "the server is a replica: give the url of its primary"))
	case code == "LOADING", code == "BUSY", code == "MISCONF", code == "NOREPLICAS", strings.Contains(reply.Error(), "max number of clients"):
		return connectors.Transient(err)
	case strings.Contains(reply.Error(), "cluster mode"):
		return c.errNotStandalone()
	case strings.Contains(reply.Error(), "DB index"):
		return connectors.WithRemedy(err, "end the url with a database that the server has, such as /0")
	default:
		return err
	}
}

func (c *conn) explainNetwork(err error) error {
	if untrusted := tlsoption.Untrusted(c.address, err); untrusted != nil {
		return untrusted
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("the server closed the connection")
	}
	return connectors.Transient(connectors.WithRemedy(fmt.Errorf("cannot reach %s: %w", c.address, err),
		"check the host and the port, that the server is running, and that the url starts with rediss:// just if it expects TLS"))
}
