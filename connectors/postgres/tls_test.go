package postgres

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"maps"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
	"tap/internal/testserver"
)

// writeCertificate borrows the standard library's certificate for the loopback address.
func writeCertificate(t *testing.T) (certificate, key string) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	private, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	expect.NoError(t, err)
	certificate, key = filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem")
	expect.NoError(t, os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	expect.NoError(t, os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certificate, key
}

// setRules replaces pg_hba.conf by rules for the role that asNewRole makes. The superuser stays as it is.
func (f *fixture) setRules(rules ...string) {
	rules = append([]string{"host all " + f.db.Options["username"] + " all scram-sha-256"}, rules...)
	f.must(os.WriteFile(f.ask("SELECT current_setting('hba_file')"), []byte(strings.Join(rules, "\n")+"\n"), 0o600))
	loaded := f.ask("SELECT pg_conf_load_time()")
	f.exec("SELECT pg_reload_conf()")
	poll.Until(f, "the rules to be loaded", func() bool { return f.ask("SELECT pg_conf_load_time()") != loaded })
}

// expectTLS asks the server about a new connection, and compares what that says of itself.
func (f *fixture) expectTLS(options connectors.Options, want connectors.TLSState) {
	f.Helper()
	f.conn = f.connect(options)
	var pid int
	f.must(f.conn.queryRow(f.ctx, "SELECT pg_backend_pid()", nil, &pid))
	f.expectAnswer(fmt.Sprint("SELECT ssl FROM pg_stat_ssl WHERE pid = ", pid), fmt.Sprint(want != connectors.TLSOff))
	expect.Equal(f, f.conn.TLS(), want)
}

func TestTLS(t *testing.T) {
	t.Parallel()
	certificate, key := writeCertificate(t)
	sockets, err := os.MkdirTemp("", "tap-") // t.TempDir may be too long for a socket's path
	expect.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(sockets) })
	server := testserver.PrivatePostgres(t, "ssl_cert_file="+certificate, "ssl_key_file="+key, "unix_socket_directories="+sockets)
	run := func(name string, check func(*fixture)) {
		t.Run(name, func(t *testing.T) {
			f := fixtureOn(t, server.Another(t), notesTable)
			f.setGlobally("ssl", "on")
			check(f)
		})
	}
	asReader := func(role string, more connectors.Options) connectors.Options {
		options := connectors.Options{"username": role, "password": "reader"}
		maps.Copy(options, more)
		return options
	}

	run("IsUsedWhereItIsOffered", func(f *fixture) {
		f.expectTLS(nil, connectors.TLSUnverified)
		f.expectTLS(connectors.Options{"tls": "false"}, connectors.TLSOff)
		f.expectTLS(connectors.Options{"tls_ca": certificate}, connectors.TLSVerified)
		_, err := f.tryConnect(connectors.Options{"tls": "true"})
		f.expectRefusal(err, "is not trusted", "tls_ca")
	})
	run("CarriesABacklogInWholeBatches", func(f *fixture) {
		f.conn = f.connect(nil)
		log := f.follow("t").after("INSERT INTO t SELECT generate_series(1, 5000)")
		f.must(log.Open())
		f.awaitAnswer("SELECT count(*) FROM pg_stat_replication JOIN pg_stat_ssl USING (pid) WHERE ssl AND state = 'streaming'", "1")
		batches := 0
		for rows := 0; rows < 5000; batches++ {
			batch, err := log.Log.Read(f.ctx, 1000)
			f.must(err)
			rows += len(batch.Changes)
		}
		if batches > 100 {
			f.Errorf("5000 rows took %d batches", batches)
		}
	})
	run("IsNotGivenUpLater", func(f *fixture) {
		f.conn = f.connect(nil)
		f.setGlobally("ssl", "off")
		f.conn.sessions.Reset()
		if _, err := f.conn.Tables(f.ctx); !connectors.IsTransient(err) || !strings.Contains(err.Error(), "no longer offers TLS") {
			f.Errorf("got %v", err)
		}
		f.expectTLS(nil, connectors.TLSOff)
		_, err := f.tryConnect(connectors.Options{"tls": "true"})
		f.expectRefusal(err, "does not offer TLS")
	})
	run("FollowsTheServersRules", func(f *fixture) {
		role := f.asNewRole("")
		defer f.setRules("host all all all scram-sha-256")
		f.setRules("hostssl all all all scram-sha-256")
		f.expectTLS(asReader(role, nil), connectors.TLSUnverified)
		_, err := f.tryConnect(asReader(role, connectors.Options{"tls": "false"}))
		f.expectRefusal(err, "hostssl")
		f.setRules("hostnossl all all all scram-sha-256")
		f.expectTLS(asReader(role, nil), connectors.TLSOff)
	})
	run("GuardsAPasswordThatIsSentAsItIs", func(f *fixture) {
		role := f.asNewRole("")
		f.setRules("host all all all password", "local all all password")
		for _, unsafe := range []connectors.Options{nil, {"tls": "false"}, {"tls_verify": "none"}} {
			_, err := f.tryConnect(asReader(role, unsafe))
			f.expectRefusal(err, "asks for the password itself", `"tls": True`)
		}
		f.expectTLS(asReader(role, connectors.Options{"tls_ca": certificate}), connectors.TLSVerified)
		f.expectTLS(asReader(role, connectors.Options{"host": sockets}), connectors.TLSOff)
	})
}
