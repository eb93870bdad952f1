package main

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	toxiproxy "github.com/Shopify/toxiproxy/v2"
	"github.com/rs/zerolog"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
	"tap/runtime/control"
)

func TestAnOutageShowsInStatusUntilTheFlowRecovers(t *testing.T) {
	t.Parallel()
	shop, dir := testserver.MySQL(t), t.TempDir()
	t.Cleanup(func() { stopFlowsUnder(t, dir) })
	shop.Exec(t, "CREATE TABLE items (id INT PRIMARY KEY); INSERT INTO items VALUES (1)")
	proxy := toxiproxy.NewProxy(toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop()), "shop", "127.0.0.1:0", net.JoinHostPort(shop.Host, shop.Port))
	expect.NoError(t, proxy.Start())
	defer proxy.Stop()
	host, port, err := net.SplitHostPort(proxy.Listen)
	expect.NoError(t, err)
	tap := func(text string) string {
		t.Helper()
		cmd := exec.Command("tap", "--home", dir, "-e", text)
		cmd.Dir, cmd.Env = dir, append(os.Environ(), quickExit)
		output, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %s", err, output)
		}
		return string(output)
	}
	tap(fmt.Sprintf(`DataSource("mysql", "Shop", {"host": %q, "port": %q, "database": %q, "username": %q, "password": %q}).save()
DataSource("sqlite", "Views", {"path": "views.db"}).save()
Flow("copy").read_from("Shop.items").write_to("Views.items").save().start()
wait copy`, host, port, shop.Name, shop.Options["username"], shop.Options["password"]))
	controller, err := controllerOf(dir)
	expect.NoError(t, err)
	status := func() control.Status {
		status, err := controller.Status(t.Context(), "copy")
		expect.NoError(t, err)
		return status
	}

	proxy.Stop()
	shop.Exec(t, "INSERT INTO items VALUES (2)")
	poll.Until(t, "a failed reconnection", func() bool { return status().Retries > 1 })
	if during := status(); during.Status != control.StatusRunning || during.Phase != "retrying" || !strings.Contains(during.Error, proxy.Listen) {
		t.Errorf("during the outage: %+v", during)
	}

	expect.NoError(t, proxy.Start())
	expect.NoError(t, controller.Wait(t.Context(), "copy"))
	if after := status(); after.Phase != "cdc" || after.Error != "" {
		t.Errorf("after the outage: %+v", after)
	}
	if ids, err := query(filepath.Join(dir, "views.db"), "SELECT group_concat(id) FROM items"); ids != "1,2\n" {
		t.Errorf("the target has %q, %v", ids, err)
	}
	if log := tap("logs copy"); !strings.Contains(log, "retrying") || strings.Contains(log, shop.Options["password"]) {
		t.Errorf("the log should show the retries and no password:\n%s", log)
	}
}
