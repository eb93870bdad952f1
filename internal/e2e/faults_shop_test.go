package e2e

import (
	"testing"

	"tap/internal/testserver"
)

// shopServer is a private SQL server, as the fault harness needs it.
type shopServer struct {
	*database
	restart func(testing.TB)
}

func newShopServer(t *testing.T, kind string) shopServer {
	if kind == "postgres" {
		server := testserver.PrivatePostgres(t)
		return shopServer{newPostgresDatabase(t, server), server.Restart}
	}
	start := testserver.PrivateMySQL
	if kind == "mariadb" {
		start = testserver.PrivateMariaDB
	}
	server := start(t)
	return shopServer{&database{t: t, kind: kind, options: server.Options, sql: server.DB}, server.Restart}
}
