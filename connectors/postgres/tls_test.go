package postgres

import (
	"crypto/x509"
	"encoding/pem"
	"net/http/httptest"
	"os"
	"path/filepath"

	"tap/connectors"
)

// writeCertificate borrows the standard library's certificate for the loopback address.
func (f *fixture) writeCertificate() (certificate, key string) {
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	private, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	f.must(err)
	certificate, key = filepath.Join(f.TempDir(), "cert.pem"), filepath.Join(f.TempDir(), "key.pem")
	f.must(os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}), 0o600))
	f.must(os.WriteFile(key, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}), 0o600))
	return certificate, key
}

func theLogIsEncryptedAndTheServerVerified(f *fixture) {
	certificate, key := f.writeCertificate()
	f.setGlobally("ssl_cert_file", certificate)
	f.setGlobally("ssl_key_file", key)
	f.setGlobally("ssl", "on")
	defer f.setGlobally("ssl", "off")
	_, err := f.tryConnect(connectors.Options{"tls": "true"})
	f.expectRefusal(err, "is not trusted", "tls_ca")
	f.conn = f.connect(connectors.Options{"tls": "true", "tls_ca": certificate})
	f.follow("t").after("INSERT INTO t VALUES (1)").Expect("t [1 null]")
	f.expectAnswer("SELECT ssl FROM pg_stat_ssl WHERE pid = "+f.slotColumn("active_pid"), "true")
}
