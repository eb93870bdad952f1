package kafka_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/connectors/kafka"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func expectRefused(t *testing.T, k *testserver.KafkaCluster, options connectors.Options, parts ...string) {
	t.Helper()
	_, err := connectortest.Connect(t.Context(), t, kafka.Driver(), t.Output(), k.Options, options)
	expect.Error(t, err, parts...)
	if strings.Contains(err.Error(), "s3cret") {
		t.Errorf("the error has the password: %v", err)
	}
}

// selfSigned gives a broker's TLS settings, and the file of its certificate.
func selfSigned(t *testing.T) (*tls.Config, string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	expect.NoError(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "test"}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	expect.NoError(t, err)
	path := filepath.Join(t.TempDir(), "ca.pem")
	expect.NoError(t, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}}}, path
}

func TestEachLoginOverTLS(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"} {
		t.Run(mechanism, func(t *testing.T) {
			t.Parallel()
			config, issuer := selfSigned(t)
			data := kfake.DataDir(t.TempDir())
			k := testserver.Kafka(t, data, kfake.TLS(config), kfake.EnableSASL(), kfake.Superuser(mechanism, "tap", "s3cret"))
			k.Options = map[string]string{"brokers": k.Brokers, "tls_ca": issuer, "username": "tap", "password": "s3cret", "sasl_mechanism": mechanism}
			f := &fixture{T: t, topics: topics{KafkaCluster: k}}
			f.connect()
			f.write(f.open(specOf("id")), put(1))
			expect.Equal(t, f.sink.(connectors.TLSReporter).TLS(), connectors.TLSVerified)
			expectRefused(t, k, connectors.Options{"password": "s3cret?"}, "password")

			// kcat cannot log in to kfake, which lacks the first version of the handshake.
			k.Close()
			f.KafkaCluster = testserver.Kafka(t, data, kfake.TLS(config))
			f.KcatSettings = []string{"security.protocol=ssl", "ssl.ca.location=" + issuer, "ssl.endpoint.identification.algorithm=none"}
			expect.Printed(t, f.keys(), `[{"id":1}]`)
		})
	}
}

func TestAWrongSettingIsExplained(t *testing.T) {
	t.Parallel()
	config, _ := selfSigned(t)
	open, secure, stopped := testserver.Kafka(t), testserver.Kafka(t, kfake.TLS(config)), testserver.Kafka(t)
	guarded := testserver.Kafka(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "tap", "s3cret"))
	stopped.Close()
	refusing := testserver.Kafka(t, kfake.EnableSASL(), kfake.Superuser("PLAIN", "tap", "s3cret"))
	refusing.ControlKey(kmsg.SASLAuthenticate.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		// This is Kafka's answer to a wrong password. kfake by itself hangs up.
		refusing.KeepControl()
		response := request.ResponseKind().(*kmsg.SASLAuthenticateResponse)
		response.ErrorCode = kerr.SaslAuthenticationFailed.Code
		return response, nil, true
	})
	for name, c := range map[string]struct {
		cluster *testserver.KafkaCluster
		options connectors.Options
		want    string
	}{
		"no broker":    {stopped, nil, "connection refused"},
		"a URL":        {open, connectors.Options{"brokers": "kafka://tap:s3cret@" + open.Brokers}, "not a list of host:port"},
		"no address":   {open, connectors.Options{"brokers": ","}, "names no broker"},
		"a bad prefix": {open, connectors.Options{"topic_prefix": "a b"}, "cannot begin the name of a topic"},
		"no password":  {open, connectors.Options{"username": "tap"}, "set both username and password"},
		"no login":     {guarded, nil, "username"},
		"no TLS":       {secure, nil, "tls"},
		"wrong login":  {refusing, connectors.Options{"username": "tap", "password": "s3cret"}, "refused the login"},
		"no issuer":    {secure, connectors.Options{"tls": "true"}, "set tls_ca"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			expectRefused(t, c.cluster, c.options, c.want)
		})
	}
}

func TestAMissingRightIsNamed(t *testing.T) {
	t.Parallel()
	allow := func(operation kmsg.ACLOperation) kfake.ACL {
		return kfake.ACL{Resource: kmsg.ACLResourceTypeTopic, Name: "t", Pattern: kmsg.ACLResourcePatternTypePrefixed, Operation: operation, Allow: true}
	}
	k := testserver.Kafka(t, kfake.EnableSASL(), kfake.EnableACLs(), kfake.SeedTopics(1, "t"),
		kfake.User("SCRAM-SHA-512", "tap", "s3cret", allow(kmsg.ACLOperationRead), allow(kmsg.ACLOperationDescribeConfigs)))
	k.Options["username"], k.Options["password"] = "tap", "s3cret"
	f := &fixture{T: t, topics: topics{KafkaCluster: k}}
	f.connect()
	for table, want := range map[string]string{"t": "lacks WRITE on topic t", "t2": "create topic t2", "other": "allow the user"} {
		spec := specOf("id")
		spec.Table.Name = table
		findings := f.sink.CheckTarget(t.Context(), spec)
		expect.Error(t, findings.Err(), want)
	}
}
