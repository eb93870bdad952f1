package mysql

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/testserver"
)

func (f *fixture) checkLog(tables ...string) connectors.Findings {
	f.Helper()
	var request connectors.LogRequest
	for _, name := range tables {
		request.Tables = append(request.Tables, connectors.LogTable{Table: f.describe(name)})
	}
	return f.conn.CheckLog(f.ctx, request)
}

func (f *fixture) expectProblems(findings connectors.Findings, phrases ...string) {
	f.Helper()
	if len(findings.Problems) != len(phrases) {
		f.Fatalf("want problems that say %q, got: %v", phrases, findings.Err())
	}
	for i, phrase := range phrases {
		f.expectRefusal(findings.Problems[i], phrase)
	}
}

func TestConnectingExplainsBadOptions(t *testing.T) {
	f := newFixture(t, "")
	for phrase, options := range map[string]connectors.Options{
		"check username and password": {"password": "not-the-secret"},
		"Unknown database 'absent'":   {"database": "absent"},
		"tls is off":                  {"tls": "false", "tls_ca": "ca.pem"},
		"holds no certificate":        {"tls": "true", "tls_ca": "testdata/keys.txt"},
		"both tls_cert and tls_key":   {"tls": "true", "tls_cert": "testdata/keys.txt"},
	} {
		_, err := f.connect(options)
		f.expectRefusal(err, phrase)
		if strings.Contains(err.Error(), "not-the-secret") {
			t.Errorf("the error has the password: %v", err)
		}
	}
}

func TestAnUnreachableServerIsWorthARetry(t *testing.T) {
	f := newFixture(t, "")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	f.must(err)
	defer listener.Close()
	go func() {
		if accepted, err := listener.Accept(); err == nil {
			_ = accepted.Close()
		}
	}()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	_, err = f.connect(connectors.Options{"port": port})
	if !connectors.IsTransient(err) || !strings.Contains(err.Error(), "cannot reach MySQL at "+listener.Addr().String()) {
		t.Errorf("got %v", err)
	}
}

func TestTLSIsVerifiedUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	f, data := fixtureWithCertificates(t)
	for _, options := range []connectors.Options{{"tls": "true"}, {"tls": "true", "tls_verify": "ca"}, {"tls": "true", "tls_ca": data + "ca.pem"}} {
		_, err := f.connect(options)
		f.expectRefusal(err, "is not trusted", "tls_ca")
	}
	f.exec("CREATE TABLE t (id INT PRIMARY KEY); CREATE USER " + f.db.Name + " REQUIRE X509; GRANT ALL ON *.* TO " + f.db.Name)
	defer f.exec("DROP USER " + f.db.Name)
	for _, trust := range []connectors.Options{{"tls_verify": "none"}, {"tls_verify": "ca", "tls_ca": data + "ca.pem"}} {
		trust["username"], trust["password"], trust["tls"] = f.db.Name, "", "true"
		trust["tls_cert"], trust["tls_key"] = data+"client-cert.pem", data+"client-key.pem"
		f.reconnect(trust)
		log := f.follow("t")
		log.Expect()
		f.exec("INSERT INTO t VALUES (1); DELETE FROM t")
		log.Expect(`insert {"id":1}`, "delete [1]")
	}
}

func TestThreePrivilegesSufficeAndMayComeFromARole(t *testing.T) {
	f := newFixture(t, twoColumns+"; CREATE TABLE child (id INT PRIMARY KEY, CONSTRAINT follows FOREIGN KEY (id) REFERENCES t (id) ON DELETE CASCADE)")
	user, role := f.db.Name, "r"+f.db.Name
	account := connectors.Options{"username": user, "password": ""}
	f.exec(fmt.Sprintf("CREATE ROLE %s; CREATE USER %s; GRANT %[1]s TO %[2]s; SET DEFAULT ROLE %[1]s %[3]s %[2]s", role, user, tested().either("TO", "FOR")))
	defer f.exec("DROP USER " + user + "; DROP ROLE " + role)
	_, err := f.connect(account)
	f.expectRefusal(err, "GRANT SELECT ON `"+f.db.Name+"`.*")

	f.exec("GRANT SELECT (id) ON t TO " + role)
	f.reconnect(account)
	_, err = f.conn.Describe(f.ctx, "child")
	f.expectRefusal(err, "GRANT SELECT")
	_, err = f.query("SELECT id FROM child")
	f.expectRefusal(err, "GRANT SELECT")
	f.expectProblems(f.checkLog("t"), "GRANT "+tested().either("REPLICATION CLIENT", "BINLOG MONITOR")+", REPLICATION SLAVE ON *.*", "GRANT SELECT")

	f.exec("GRANT SELECT ON " + f.db.Name + ".* TO " + role)
	f.reconnect(account)
	f.expect(len(f.scan("t")), "1")

	f.exec("GRANT REPLICATION CLIENT ON *.* TO " + role)
	f.reconnect(account)
	f.expectProblems(f.checkLog("t"), "GRANT REPLICATION SLAVE")

	f.exec("GRANT REPLICATION SLAVE ON *.* TO " + role)
	f.reconnect(account)
	f.expectProblems(f.checkLog("t", "child"))
	f.expect(f.checkLog("t", "child").Warnings, "[]")
	keys, err := f.conn.Cascades(f.ctx, "child")
	f.expect(fmt.Sprint(keys, err), "[{follows [id] t [id] CASCADE }] <nil>")
	log := f.follow("t")
	f.exec("SET binlog_row_image = MINIMAL; UPDATE t SET a = 11")
	log.Expect(`update {"id":1,"a":11,"b":20}`)
}

func TestTablesThatCannotBeFollowedAreRefused(t *testing.T) {
	f := newFixture(t, "CREATE TABLE keyless (id INT, UNIQUE (id)); CREATE VIEW v AS SELECT 1 AS id; CREATE TABLE moods (k ENUM('😀') PRIMARY KEY)")
	f.expectProblems(f.checkLog("keyless", "v", "moods"), "v is a view", "moods.k is part of the key")
	f.expect(f.describe("keyless").Key, "[]")
	f.expect(f.scan("v"), `[{"id":1}]`)
	if _, err := f.conn.Describe(f.ctx, "absent"); !errors.Is(err, connectors.ErrNoTable) {
		t.Errorf("got %v", err)
	}
}

func TestAServerWithNoBinlogIsOnlyScanned(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMySQL(t, "--skip-log-bin"), twoColumns)
	f.expectProblems(f.checkLog("t"), "the binary log is off")
	f.expect(len(f.scan("t")), "1")
}
