package mysql

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"os"
	"testing"
	"time"

	"tap/internal/testserver"
)

// fixtureWithCertificates gives a server that offers TLS, and the folder of its
// ca.pem, client-cert.pem and client-key.pem. Only MySQL makes those by itself.
func fixtureWithCertificates(t *testing.T) (f *fixture, folder string) {
	if !tested().mariaDB {
		f = newFixture(t, "")
		f.must(f.db.DB.QueryRow("SELECT @@datadir").Scan(&folder))
		return f, folder
	}
	folder = t.TempDir() + "/"
	if err := writeSelfSigned(folder); err != nil {
		t.Fatal(err)
	}
	db := testserver.PrivateMySQL(t, "--ssl-ca="+folder+"ca.pem", "--ssl-cert="+folder+"ca.pem", "--ssl-key="+folder+"client-key.pem")
	return fixtureOn(t, db, ""), folder
}

// writeSelfSigned makes one certificate that serves the issuer, the server and the client.
func writeSelfSigned(folder string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{Subject: pkix.Name{CommonName: "test"}, NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	certificate, certificateErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, keyErr := x509.MarshalPKCS8PrivateKey(key)
	write := func(name, kind string, content []byte) error {
		return os.WriteFile(folder+name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600)
	}
	return errors.Join(certificateErr, keyErr, write("ca.pem", "CERTIFICATE", certificate),
		write("client-cert.pem", "CERTIFICATE", certificate), write("client-key.pem", "PRIVATE KEY", private))
}
