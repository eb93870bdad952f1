package e2e

import (
	"fmt"
	"maps"
	"net"
	"net/url"
	"strings"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

// link is the network between the flows and one server.
type link struct {
	*toxiproxy.Proxy
	t     testing.TB
	relay *relay
}

func newLink(t testing.TB, name, server string) link {
	relay := newRelay(t, server)
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), name, "127.0.0.1:0", relay.address)
	expect.NoError(t, proxy.Start())
	t.Cleanup(proxy.Stop)
	return link{proxy, t, relay}
}

// behindLink gives a new link to a database's server, and the options that lead through it.
func (d *database) behindLink(name string) (link, connectors.Options) {
	if d.mongo != nil {
		uri, err := url.Parse(d.options["uri"])
		expect.NoError(d.t, err)
		l := newLink(d.t, name, uri.Host)
		uri.Host, uri.RawQuery = l.Listen, "directConnection=true"
		return l, connectors.Options{"uri": uri.String()}
	}
	l := newLink(d.t, name, net.JoinHostPort(d.options["host"], d.options["port"]))
	_, port, err := net.SplitHostPort(l.Listen)
	expect.NoError(d.t, err)
	options := maps.Clone(d.options)
	options["port"] = port
	options["tls"] = "False" // so that a relay can tell a write
	return l, options
}

func (l link) add(kind, direction, attributes string) (mend func()) {
	toxic, err := l.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type": %q, "stream": %q, "attributes": %s}`, kind, direction, attributes)))
	expect.NoError(l.t, err)
	return func() { expect.NoError(l.t, l.Toxics.RemoveToxic(l.t.Context(), toxic.Name)) }
}

// swallow loses all that is sent "upstream" or "downstream". Mending cuts the connections.
func (l link) swallow(direction string) (mend func()) {
	return l.add("timeout", direction, `{"timeout": 0}`)
}

// slow delays the server's answers.
func (l link) slow() (mend func()) { return l.add("latency", "downstream", `{"latency": 10}`) }

// cut closes every connection, and refuses new ones.
func (l link) cut() (mend func()) {
	l.Stop()
	return func() { testserver.ListenAgain(l.t, l.Start) }
}

// leadTo cuts every connection, and sends the new ones to an address.
func (l link) leadTo(address string) {
	mend := l.cut()
	l.Upstream = address
	mend()
}
