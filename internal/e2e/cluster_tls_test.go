package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"path/filepath"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

// serveTLS puts TLS in front of a server. It admits only the latest certificate that clients has issued.
func serveTLS(t *testing.T, server string, own, clients *authority) (address string) {
	pair, err := tls.LoadX509KeyPair(own.serverFile, own.serverFile)
	expect.NoError(t, err)
	listener, err := tls.Listen("tcp", "127.0.0.1:0", &tls.Config{
		Certificates: []tls.Certificate{pair}, NextProtos: []string{"h2"}, ClientAuth: tls.RequireAnyClientCert,
		VerifyPeerCertificate: func(given [][]byte, _ [][]*x509.Certificate) error {
			latest, err := tls.LoadX509KeyPair(clients.serverFile, clients.serverFile)
			if err == nil && !bytes.Equal(given[0], latest.Certificate[0]) {
				return errors.New("another certificate")
			}
			return err
		},
	})
	expect.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from)
		_ = to.Close()
	}
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			if back, err := net.Dial("tcp", server); err == nil {
				go relay(back, front)
				go relay(front, back)
			}
		}
	}()
	return listener.Addr().String()
}

// writePair puts the latest certificate and its key in a file each.
func (a *authority) writePair(certFile, keyFile string) {
	both, err := os.ReadFile(a.serverFile)
	expect.NoError(a.t, err)
	certificate, key := pem.Decode(both)
	expect.NoError(a.t, errors.Join(os.WriteFile(certFile, pem.EncodeToMemory(certificate), 0o600), os.WriteFile(keyFile, key, 0o600)))
}

func TestClusterRunsAScheduleInANamespaceWithAClientCertificateThatIsRenewed(t *testing.T) {
	t.Parallel()
	p, plain, source, target := notesPool(t, "shop")
	service, clients := newAuthority(t), newAuthority(t)
	front := newLink(t, "front", serveTLS(t, p.temporal.Address, service, clients))
	certFile, keyFile := filepath.Join(t.TempDir(), "client.pem"), filepath.Join(t.TempDir(), "client.key")
	clients.writePair(certFile, keyFile)
	secure := []string{
		"TAP_TEMPORAL=" + front.Listen, "TAP_TEMPORAL_NAMESPACE=shop", "TAP_TEMPORAL_CA=" + service.caFile, "TAP_TEMPORAL_CERT=" + certFile, "TAP_TEMPORAL_KEY=" + keyFile,
	}
	s := plain.with(secure...)
	s.with("TAP_TEMPORAL_CA=").fails("show flows", "cannot reach Temporal", "certificate")
	s.with("TAP_TEMPORAL_CERT=", "TAP_TEMPORAL_KEY=").workerFails("cannot reach Temporal", "--temporal-cert")
	s.with("TAP_TEMPORAL_CERT="+service.serverFile, "TAP_TEMPORAL_KEY=").fails("show flows", "cannot reach Temporal", "--temporal-cert")
	s.with("TAP_TEMPORAL_KEY="+service.serverFile).fails("show flows", "private key does not match")
	s.with("TAP_TEMPORAL_CERT=").fails("show flows", "--temporal-key needs --temporal-cert")

	p.join(secure...)
	clients.issueFor("127.0.0.1")
	clients.writePair(certFile, keyFile)
	front.cut()()
	s.eval(copyNotes + `.full_sync().schedule("@every 1s").save()`)
	s.eval("start copy\nwait copy")
	source.exec("DELETE FROM notes WHERE id = 'rowkey1'")
	poll.Until(t, "a later pass", func() bool { return len(target.table("notes")) == 1 })
	s.eval("stop copy")
	expectRows(t, target.table("notes"), source.table("notes"))
	p.shell().fails("status copy", "not found")
}
