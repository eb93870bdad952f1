package valkey_test

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

var one = connectors.Int(1)

func (f fixture) check(cache connectors.Cache, table string) error {
	findings := cache.CheckTarget(f.ctx, specOf(table, connectors.KindInt))
	return findings.Err()
}

func TestAWrongSettingHasItsRemedy(t *testing.T) {
	f := newFixture(t)
	at := f.server.Address
	for address, want := range map[string]string{
		"redis://nobody:s3cret@" + at: "check the user and the password",
		"redis://" + at + "/99":       "a database that the server has",
		"redis://" + at + "/x":        "is not of the form",
		"redis://:s3cret%@" + at:      "is not of the form",
		"http://:s3cret@" + at:        "is not of the form",
		at:                            "is not of the form",
	} {
		_, err := f.try(connectors.Options{"url": address})
		f.expectMention(err, want)
	}
}

func TestTheRightsOfTheRemedyAreEnoughAndKeepToThePrefix(t *testing.T) {
	f := newFixture(t)
	f.server.Do(t, strings.Fields("ACL SETUSER tap on >s3cret ~t:* +@read +@write +@transaction +@connection -@dangerous +info")...)
	cache := f.connect(connectors.Options{"url": "redis://tap:s3cret@" + f.server.Address + "/3"})
	f.expectMention(f.check(cache, "other"), "NOPERM", "ACL SETUSER")
	expect.NoError(t, f.check(cache, "t"))
	expect.Printed(t, strings.Contains(f.server.Do(t, "INFO", "keyspace").(string), "keys="), "false")

	_, err := cache.Claim(f.ctx, "flow", "t", nil)
	expect.NoError(t, err)
	expect.NoError(t, f.put(f.open(cache, specOf("t", connectors.KindInt)), "x", one))
	expect.NoError(t, cache.CheckClaim(f.ctx, "t"))
	if keyspace := f.server.Do(t, "INFO", "keyspace").(string); !strings.Contains(keyspace, "db3:keys=2") || strings.Contains(keyspace, "db0") {
		t.Errorf("the server has %s", keyspace)
	}
	expect.NoError(t, cache.Drop(f.ctx, "t"))

	f.server.Do(t, "ACL", "SETUSER", "tap", "-@write")
	f.expectMention(f.check(cache, "t"), "NOPERM", "ACL SETUSER")
}

func TestAClusterAndAReplicaAreRefused(t *testing.T) {
	f := newFixture(t)
	// A server that follows itself stays a replica.
	f.server.Do(t, append([]string{"REPLICAOF"}, strings.Split(f.server.Address, ":")...)...)
	f.expectMention(f.check(f.connect(), "t"), "is a replica", "primary")

	f.server = testserver.PrivateValkey(t, "--cluster-enabled", "yes", "--cluster-port", freePort(t))
	_, err := f.try()
	f.expectMention(err, "cluster-enabled no")
}

func freePort(t *testing.T) string {
	holder := httptest.NewServer(nil)
	defer holder.Close()
	address, err := url.Parse(holder.URL)
	expect.NoError(t, err)
	return address.Port()
}

func TestTLSVerifiesTheServer(t *testing.T) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	private, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	expect.NoError(t, err)
	certificate, key, port := filepath.Join(t.TempDir(), "cert.pem"), filepath.Join(t.TempDir(), "key.pem"), freePort(t)
	expect.NoError(t, errors.Join(
		os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600),
		os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600)))
	f := newFixture(t, "--tls-port", port, "--tls-cert-file", certificate, "--tls-key-file", key, "--tls-auth-clients", "no")

	_, err = f.try(connectors.Options{"url": "rediss://127.0.0.1:" + port})
	f.expectMention(err, "is not trusted", "tls_ca")
	_, err = f.try(connectors.Options{"url": "redis://127.0.0.1:" + port})
	f.expectMention(err, "rediss://")
	cache := f.connect(connectors.Options{"url": "rediss://127.0.0.1:" + port, "tls_ca": certificate})
	expect.Equal(t, cache.(connectors.TLSReporter).TLS(), connectors.TLSVerified)
	expect.NoError(t, f.put(f.open(cache, specOf("t", connectors.KindInt)), "x", one))
	expect.Printed(t, f.server.Do(t, "GET", "t:1"), `{"v":"x"}`)
}

func TestAFullServerIsATransientError(t *testing.T) {
	f := newFixture(t)
	target := f.open(f.connect(), specOf("t", connectors.KindInt))
	f.server.Do(t, "CONFIG", "SET", "maxmemory", "1")
	err := f.put(target, "x", one)
	f.expectMention(err, "OOM", "raise its maxmemory")
	expect.Equal(t, connectors.IsTransient(err), true)
	f.server.Do(t, "CONFIG", "SET", "maxmemory", "0")
	expect.NoError(t, f.put(target, "x", one))
}

func TestAnEarlierClaimWritesNothing(t *testing.T) {
	f := newFixture(t)
	earlier, later := f.connect(), f.connect()
	first, err := earlier.Claim(f.ctx, "flow", "t", nil)
	expect.NoError(t, err)
	stale := f.open(earlier, specOf("t", connectors.KindInt))
	second, err := later.Claim(f.ctx, "flow", "t", first.Note)
	expect.NoError(t, err)
	expect.Equal(t, second.Emptied || second.RolledBack, false)
	_, err = f.connect().Claim(f.ctx, "another flow", "t", nil)
	expect.NoError(t, err)

	expect.NoError(t, f.put(f.open(later, specOf("t", connectors.KindInt)), "new", one))
	f.expectMention(f.put(stale, "late", one), "another copy of the flow")
	f.expectMention(earlier.Clear(f.ctx, "t"), "another copy of the flow")
	expect.Printed(t, f.server.Do(t, "GET", "t:1"), `{"v":"new"}`)
}
