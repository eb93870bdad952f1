package flowdsl_test

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"testing"

	"tap/connectors"
	"tap/connectors/sqlite"
	"tap/flowdsl"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

func TestMaxConnectionsReachesTheConnector(t *testing.T) {
	s := newShop(t, flowdsl.Options{})
	var limits []int
	driver := sqlite.Driver()
	driver.Connect = func(ctx context.Context, config connectors.Config) (connectors.Conn, error) {
		limits = append(limits, config.MaxConnections)
		return sqlite.Driver().Connect(ctx, config)
	}
	h, err := home.Open(filepath.Join(s.dir, "home"), []connectors.Driver{driver})
	s.must(err)
	session := flowdsl.NewSession(control.New(h, local.New(h, "")), flowdsl.Options{Stdout: io.Discard, Stderr: io.Discard})
	for _, limit := range []int{2, 7} {
		limits = nil
		s.must(session.Eval(t.Context(), "f", 1, fmt.Sprintf(`Flow("f").read_from(Source("Shop.orders", max_connections=%d)).write_to("Views.t").save()`, limit)))
		if !slices.Contains(limits, limit) {
			t.Errorf("the connections had the limits %v, and none of %d", limits, limit)
		}
	}
}
