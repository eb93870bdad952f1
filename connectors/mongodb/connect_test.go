package mongodb_test

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

const secret = "s3cr3t"

func wantNoSecret(t *testing.T, err error) {
	t.Helper()
	if err == nil || strings.Contains(err.Error(), secret) {
		t.Errorf("error = %v, want one without the password", err)
	}
}

// closedAddress is a loopback port that was free a moment ago.
func closedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	expect.NoError(t, err)
	expect.NoError(t, listener.Close())
	return listener.Addr().String()
}

func TestBadSettingsNameTheCauseAndNoSecret(t *testing.T) {
	address := closedAddress(t)
	base := "mongodb://u:" + secret + "@" + address
	for _, c := range []struct {
		options connectors.Options
		phrase  string
	}{
		{connectors.Options{"uri": base}, "names no database"},
		{connectors.Options{"uri": "mysql://u:" + secret + "@" + address + "/d"}, "mongodb://USER"},
		{connectors.Options{"uri": "mongodb://u:a/" + secret + "@" + address + "/d"}, "percent-encoded"},
		{connectors.Options{"uri": "mongodb://u:%zz" + secret + "@" + address + "/d"}, "percent-encoded"},
		{connectors.Options{"uri": base + "/d?w=0"}, "w=0"},
		{connectors.Options{"uri": base + "/d?readPreference=secondary"}, "readPreference"},
		{connectors.Options{"uri": base + "/d?readConcernLevel=local"}, "readConcernLevel"},
		{connectors.Options{"uri": base + "/d?wtimeoutMS=soon"}, "not a number of milliseconds"},
		{connectors.Options{"uri": base + "/d?colour=red"}, `"colour" is not known`},
		{connectors.Options{"uri": base + "/d", "username": "v", "password": secret}, "given twice"},
		{connectors.Options{"uri": base + "/d", "tls_ca": filepath.Join(t.TempDir(), "none.pem")}, "TLS CA file"},
		{connectors.Options{"uri": base + "/d", "tls": "False", "tls_ca": "ca.pem"}, "TLS is turned off"},
	} {
		_, err := tryConnect(t, c.options)
		expect.Error(t, err, c.phrase)
		wantNoSecret(t, err)
	}
}

func TestUnreachableHostIsTransient(t *testing.T) {
	address := closedAddress(t)
	_, err := tryConnect(t, connectors.Options{"uri": "mongodb://u:" + secret + "@" + address + "/d?serverSelectionTimeoutMS=200"})
	wantNoSecret(t, err)
	if !connectors.IsTransient(err) || !strings.Contains(err.Error(), "cannot reach MongoDB: "+address) {
		t.Errorf("error = %v", err)
	}
}

func TestStandaloneServerIsATargetButHasNoLog(t *testing.T) {
	t.Parallel()
	f := fixtureOn(t, testserver.PrivateMongoDB(t, false))
	w := f.open(keyedBy("_id"))
	w.apply(asInsert, row("_id", 1))
	f.expect("t", `{"_id":1}`)
	if rows := f.scan("t"); len(rows) != 1 {
		t.Errorf("a scan gave %v", rows)
	}
	findings := f.conn.CheckLog(t.Context(), connectors.LogRequest{Tables: []connectors.LogTable{{Table: f.describe("t")}}})
	expect.Error(t, findings.Err(), "needs a replica set", "--replSet")

	for failure, transient := range map[string]bool{
		`"closeConnection": true`: true,
		`"errorCode": 112`:        true,
		`"errorCode": 14031`:      false,
		`"writeConcernError": {"code": 64, "errmsg": "timed out"}`: true,
	} {
		mode := `{"configureFailPoint": "failCommand", "mode": {"times": 1}, "data": {"failCommands": ["update"], ` + failure + `}}`
		expect.NoError(t, f.DB.Client().Database("admin").RunCommand(t.Context(), parse(t, mode)).Err())
		if rejections, err := w.try(asUpsert, row("_id", 1)); err == nil || connectors.IsTransient(err) != transient || len(rejections) > 0 {
			t.Errorf("with %s, Write = %v, %v; want an error whose transience is %t", failure, rejections, err, transient)
		}
	}
}

func TestWritesWaitForAMajorityUnlessTheURISays(t *testing.T) {
	needProfiler(t)
	f := newFixture(t)
	f.run(`{"profile": 2}`)
	for query, want := range map[string]string{
		"":                  `{"w":"majority"}`,
		"?w=1&journal=true": `{"j":true,"w":{"$numberInt":"1"}}`,
		"?wtimeoutMS=2500&waitQueueTimeoutMS=100&uuidRepresentation=standard": `{"w":"majority","wtimeout":{"$numberInt":"2500"}}`,
	} {
		var err error
		f.conn, err = tryConnect(t, connectors.Options{"uri": f.URI + query})
		expect.NoError(t, err)
		f.open(keyedBy("_id")).apply(asInsert, row("_id", query))
		var entry struct {
			Command struct {
				WriteConcern bson.D `bson:"writeConcern"`
			}
		}
		latest := options.FindOne().SetSort(bson.M{"$natural": -1})
		expect.NoError(t, f.DB.Collection("system.profile").FindOne(t.Context(), bson.M{"op": "insert"}, latest).Decode(&entry))
		slices.SortFunc(entry.Command.WriteConcern, func(a, b bson.E) int { return strings.Compare(a.Key, b.Key) })
		if got := entry.Command.WriteConcern.String(); got != want {
			t.Errorf("with %q the write concern is %s, want %s", query, got, want)
		}
	}
}

const userPassword = secret + "@:/+ %"

// securedMongoDB is a private server with access control, whose DB is reached as root.
func securedMongoDB(t *testing.T, replicaSet bool) *testserver.MongoDatabase {
	return withRoot(t, testserver.PrivateMongoDB(t, replicaSet, keyFileArg(t)))
}

func keyFileArg(t *testing.T) string {
	keyFile := filepath.Join(t.TempDir(), "key")
	expect.NoError(t, os.WriteFile(keyFile, []byte(rand.Text()), 0o600))
	return "--keyFile=" + keyFile
}

func withRoot(t *testing.T, server *testserver.MongoDatabase) *testserver.MongoDatabase {
	createUser(t, server.DB.Client().Database("admin"), "root", "root")
	root, err := mongo.Connect(options.Client().ApplyURI(server.URI).SetAuth(options.Credential{Username: "root", Password: userPassword}))
	expect.NoError(t, err)
	t.Cleanup(func() { expect.NoError(t, root.Disconnect(context.Background())) })
	server.DB = root.Database(server.DB.Name())
	return server
}

func createUser(t *testing.T, db *mongo.Database, name, role string) {
	expect.NoError(t, db.RunCommand(t.Context(), parse(t, fmt.Sprintf(`{"createUser": %q, "pwd": %q, "roles": [%q]}`, name, userPassword, role))).Err())
}

// fixtureAs connects to a secured server as a new user with one role.
func fixtureAs(t *testing.T, server testserver.MongoDatabase, user, role string) fixture {
	createUser(t, server.DB, user, role)
	server.Options = connectors.Options{"uri": server.URI, "username": user, "password": userPassword}
	return fixtureOn(t, &server)
}

// anotherDatabase is a fixture with readWrite on a database of its own.
func anotherDatabase(t *testing.T, server testserver.MongoDatabase) fixture {
	name := "test_" + rand.Text()
	server.URI = strings.TrimSuffix(server.URI, server.DB.Name()) + name
	server.DB = server.DB.Client().Database(name)
	return fixtureAs(t, server, "writer", "readWrite")
}

func TestLeastPrivilegesSufficeAndMissingOnesAreNamed(t *testing.T) {
	t.Parallel()
	server := securedMongoDB(t, true)
	reader, writer := fixtureAs(t, *server, "reader", "read"), fixtureAs(t, *server, "writer", "readWrite")

	_, err := tryConnect(t, connectors.Options{"uri": server.URI})
	expect.Error(t, err, "requires authentication", "the role read")
	_, err = tryConnect(t, connectors.Options{"uri": server.URI, "username": "reader", "password": secret})
	expect.Error(t, err, "refused the username or password", "authSource")
	wantNoSecret(t, err)

	if err := reader.trySwap(t.Context()); !errors.Is(err, connectors.ErrNoLeases) {
		t.Errorf("a reader's swap gave %v", err)
	}
	findings := connectors.CheckTarget(t.Context(), reader.conn, keyedBy("id"))
	expect.Error(t, findings.Err(), "reader lacks the privileges insert, update, remove, createIndex on t", "grantRolesToUser")
	findings = connectors.CheckTarget(t.Context(), writer.conn, keyedBy("id"))
	expect.NoError(t, findings.Err())
	log := reader.follow(connectors.LogTable{}, "t")
	findings = reader.conn.CheckLog(t.Context(), log.request)
	expect.NoError(t, findings.Err())
	w := writer.open(keyedBy("id"))
	w.apply(asInsert, row("id", 1))
	expect.NoError(t, connectors.Finish(t.Context(), w.Target))
	log.expect("insert t 1")
	_, err = reader.conn.PositionAt(t.Context(), reader.serverTime(), nil)
	expect.NoError(t, err)
}

// selfSigned writes a certificate for 127.0.0.1, with its key, to one file.
func selfSigned(t *testing.T) string {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	template.Subject.CommonName = "tap test"
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	expect.NoError(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	expect.NoError(t, err)
	path := filepath.Join(t.TempDir(), "a b&c.pem")
	expect.NoError(t, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}),
		pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private})...), 0o600))
	return path
}

func TestTLSVerifiesBothSides(t *testing.T) {
	t.Parallel()
	file := selfSigned(t)
	server := testserver.PrivateMongoDB(t, false, "--tlsMode=allowTLS", "--tlsCertificateKeyFile="+file, "--tlsCAFile="+file)
	_, err := tryConnect(t, connectors.Options{"uri": server.URI, "tls_ca": file, "tls_cert": file})
	expect.NoError(t, err)
	impatient := server.URI + "?serverSelectionTimeoutMS=2000"
	if _, err = tryConnect(t, connectors.Options{"uri": impatient, "tls_ca": file}); err == nil {
		t.Error("connected without the client certificate that the server wants")
	}
	_, err = tryConnect(t, connectors.Options{"uri": impatient, "tls": "True"})
	expect.Error(t, err, "certificate", "tls_ca")
}
