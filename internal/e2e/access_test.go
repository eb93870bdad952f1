package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"database/sql"
	"encoding/pem"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

const accountPassword = "account-password"

// authority issues a server's certificate. Its files are PEM, and serverFile has the key too.
type authority struct {
	t                  *testing.T
	key                *ecdsa.PrivateKey
	own                *x509.Certificate
	caFile, serverFile string
}

func newAuthority(t *testing.T) *authority {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	dir := t.TempDir()
	a := &authority{t, key, &x509.Certificate{IsCA: true, BasicConstraintsValid: true}, filepath.Join(dir, "ca.pem"), filepath.Join(dir, "server.pem")}
	expect.NoError(t, os.WriteFile(a.caFile, a.sign("issuer", a.own, key), 0o600))
	a.issueFor("127.0.0.1")
	return a
}

func (a *authority) sign(name string, subject *x509.Certificate, key *ecdsa.PrivateKey) []byte {
	subject.Subject.CommonName, subject.NotBefore, subject.NotAfter = name, time.Now().Add(-time.Hour), time.Now().Add(time.Hour)
	certificate, err := x509.CreateCertificate(rand.Reader, subject, a.own, key.Public(), a.key)
	expect.NoError(a.t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate})
}

func (a *authority) issueFor(address string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(a.t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	expect.NoError(a.t, err)
	certificate := a.sign("server", &x509.Certificate{IPAddresses: []net.IP{net.ParseIP(address)}}, key)
	expect.NoError(a.t, os.WriteFile(a.serverFile, append(certificate, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
}

// documented gives what a pattern's group matches in a page of the manual.
func documented(t *testing.T, page, pattern string) (found []string) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "docs", "reference", page))
	expect.NoError(t, err)
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(string(text), -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("%s has nothing like %s", page, pattern)
	}
	return found
}

// runWholeLife takes a flow through a load, changes, a new column, and a reset
// that has a row to sweep. beforeDDL runs while the new column is pending.
func runWholeLife(s *shell, source, target *database, beforeDDL func()) {
	source.change("CREATE TABLE t (id INT PRIMARY KEY, v INT); INSERT INTO t VALUES (1, 1), (2, 2), (3, 3)",
		`{"insert": "t", "documents": [{"_id": 1, "id": 1, "v": 1}, {"_id": 2, "id": 2, "v": 2}, {"_id": 3, "id": 3, "v": 3}]}`)
	s.eval(declare(source.kind, "Shop", source.options) + "\n" + declare(target.kind, "Views", target.options) + `
Flow("f").read_from(Source("Shop.t").enableDDL()).write_to("Views.t").save().start().wait_synced()
Flow("keyed").read_from(Source("Shop", table="t", replication_key="v")).write_to("Views.keyed").full_sync().save().start().wait_synced()`)
	expectRows(s.t, target.table("keyed"), source.table("t"))
	source.change("DELETE FROM t WHERE id = 2", `{"delete": "t", "deletes": [{"q": {"_id": 2}, "limit": 1}]}`)
	source.change("UPDATE t SET v = 9 WHERE id = 3", `{"update": "t", "updates": [{"q": {"_id": 3}, "u": {"$set": {"v": 9}}}]}`)
	s.eval("wait f\nstop f")
	target.expect("t", `[{"id": 1, "v": 1}, {"id": 3, "v": 9}]`)

	source.change("ALTER TABLE t ADD w INT DEFAULT 7", `{"update": "t", "updates": [{"q": {}, "u": {"$set": {"w": 7}}, "multi": true}]}`)
	beforeDDL()
	s.eval("start f\nwait f\nstop f\nreset f")
	target.expect("t", `[{"id": 1, "v": 1, "w": 7}, {"id": 3, "v": 9, "w": 7}]`)
	source.change("DELETE FROM t WHERE id = 1", `{"delete": "t", "deletes": [{"q": {"_id": 1}, "limit": 1}]}`)
	s.eval("start f\nwait f\nstop f")
	target.expect("t", `[{"id": 3, "v": 9, "w": 7}]`)
}

const cleaningFlow = `Flow("clean").read_from("Shop.t").write_to(Sink("Views.keyed").clean_table()).full_sync().save()`

// expectCertificateChecks wants another issuer refused, and then the right issuer's certificate for another host.
func expectCertificateChecks(t *testing.T, s *shell, d *database, issuer *authority, reloadCertificate func()) {
	given := maps.Clone(d.options)
	given["tls_ca"] = newAuthority(t).caFile
	s.fails(declare(d.kind, "Other", given), "certificate", "unknown authority", "tls_ca")
	issuer.issueFor("127.0.0.2")
	reloadCertificate()
	s.fails("start f", "certificate", "not 127.0.0.1")
}

func TestMySQLNeedsOnlyTheDocumentedGrantsOverVerifiedTLS(t *testing.T) {
	t.Parallel()
	issuer := newAuthority(t)
	server := testserver.PrivateMySQL(t, "--ssl-ca="+issuer.caFile, "--ssl-cert="+issuer.serverFile, "--ssl-key="+issuer.serverFile)
	server.Exec(t, "CREATE DATABASE store; CREATE DATABASE reports")
	account := func(user, name, page string) *database {
		server.Exec(t, fmt.Sprintf("CREATE USER %s IDENTIFIED BY '%s' REQUIRE SSL", user, accountPassword))
		for _, grant := range documented(t, page, `(?m)^(GRANT .* TO) '?tap'?;$`) {
			server.Exec(t, grant+" "+user)
		}
		return &database{t: t, kind: "mysql", sql: rootOf(t, server, name), options: connectors.Options{
			"host": server.Host, "port": server.Port, "database": name, "username": user, "password": accountPassword, "tls": "True", "tls_ca": issuer.caFile,
		}}
	}
	s, source, target := newShell(t), account("reader", "store", "mysql.md"), account("writer", "reports", "mysql-target.md")
	runWholeLife(s, source, target, func() {
		s.fails("start f\nwait f", "ALTER", "GRANT")
		server.Exec(t, "GRANT ALTER ON reports.* TO writer")
	})
	s.fails("delete keyed -y\n"+cleaningFlow+"\nstart clean\nwait clean", "DROP", "GRANT")
	server.Exec(t, "GRANT DROP ON reports.* TO writer")
	s.eval("start clean\nwait clean")
	target.expect("keyed", `[{"id": 3, "v": 9, "w": 7}]`)
	expectCertificateChecks(t, s, source, issuer, func() { server.Exec(t, "ALTER INSTANCE RELOAD TLS") })
}

func rootOf(t *testing.T, server *testserver.MySQLDatabase, name string) *sql.DB {
	db, err := sql.Open("mysql", fmt.Sprintf("root@tcp(%s:%s)/%s?multiStatements=true", server.Host, server.Port, name))
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, db.Close()) })
	return db
}

func TestMongoDBNeedsOnlyTheDocumentedRolesOverVerifiedTLS(t *testing.T) {
	t.Parallel()
	issuer, keyFile := newAuthority(t), filepath.Join(t.TempDir(), "key")
	expect.NoError(t, os.WriteFile(keyFile, []byte(rand.Text()), 0o600))
	server := testserver.PrivateMongoDB(t, true, "--keyFile="+keyFile, "--tlsMode=preferTLS", "--tlsAllowConnectionsWithoutCertificates",
		"--tlsCertificateKeyFile="+issuer.serverFile, "--tlsCAFile="+issuer.caFile)
	createUser := func(d *database, name, role string) {
		d.command(fmt.Sprintf(`{"createUser": %q, "pwd": %q, "roles": [%q]}`, name, accountPassword, role))
	}
	admin := &database{t: t, mongo: server.DB.Client().Database("admin")}
	createUser(admin, "root", "root")
	root, err := mongo.Connect(options.Client().ApplyURI(server.URI + "?tlsCAFile=" + url.QueryEscape(issuer.caFile)).
		SetAuth(options.Credential{Username: "root", Password: accountPassword}))
	expect.NoError(t, err)
	defer func() { _ = root.Disconnect(t.Context()) }()
	admin.mongo = root.Database("admin")
	admin.command(`{"setParameter": 1, "tlsMode": "requireTLS"}`)
	account := func(name, use string) *database {
		d := &database{t: t, kind: "mongodb", mongo: root.Database(name), options: connectors.Options{
			"uri": strings.TrimSuffix(server.URI, server.DB.Name()) + name, "username": "tap", "password": accountPassword, "tls_ca": issuer.caFile,
		}}
		createUser(d, "tap", documented(t, "mongodb.md", `\| `+use+" \\| `(\\w+)`")[0])
		return d
	}
	s, source, target := newShell(t), account("store", "A source with CDC"), account("reports", "A target")
	runWholeLife(s, source, target, func() {})
	s.eval("delete keyed -y\n" + cleaningFlow + "\nstart clean\nwait clean")
	target.expect("keyed", `[{"id": 3, "v": 9, "w": 7}]`)
	source.options["uri"] += "?serverSelectionTimeoutMS=2000"
	expectCertificateChecks(t, s, source, issuer, func() { admin.command(`{"rotateCertificates": 1}`) })
}
