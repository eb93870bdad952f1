package bench

import (
	"slices"

	"github.com/valkey-io/valkey-go"
	"golang.org/x/sync/errgroup"

	"tap/internal/testserver"
)

const (
	msetKeys    = 1000
	msetWriters = 2
)

// cache is a server that takes no snapshots, so that no run pays for one.
type cache struct {
	*lab
	server *testserver.ValkeyServer
}

func loadIntoValkey(l *lab) {
	source, pidFile := l.manyOrders(), l.TempDir()+"/valkey.pid"
	c := cache{l, testserver.PrivateValkey(l, "--pidfile", pidFile)}
	l.servers = append(l.servers, l.pidIn(pidFile))
	l.raceTheClient(jsonLoad{
		product: "Valkey", baseline: "`MSET` of ready-made JSON", source: source, target: c, keyFormat: "orders:%d",
		flow: l.saveFlow("valkey_load", source.endpoint, endpoint{"valkey", c.server.Options}, copyOrders),
	})
}

func (c cache) clear() { c.server.Do(c, "FLUSHALL", "SYNC") }

func (c cache) read() map[string]string { return c.server.Strings(c, "orders:") }

func (c cache) load(documents []jsonDocument) {
	client := c.server.Client
	var writers errgroup.Group
	writers.SetLimit(msetWriters)
	for chunk := range slices.Chunk(documents, msetKeys) {
		writers.Go(func() error {
			command := client.B().Mset().KeyValue()
			for _, document := range chunk {
				command = command.KeyValue(valkey.BinaryString(document.key), valkey.BinaryString(document.text))
			}
			return client.Do(c.Context(), command.Build()).Error()
		})
	}
	c.must(writers.Wait())
}
