package opensearch_test

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

// The test server has no security plugin, so a proxy asks for passwords and refuses rights in its place.

func TestAWrongAddressOrPasswordHasItsRemedy(t *testing.T) {
	f := newFixture(t).behind(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
		switch user, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/dashboards/":
			http.Redirect(w, r, "/app/home", http.StatusFound)
		case r.URL.Path == "/site/":
			fmt.Fprint(w, "<html>")
		case user != "tap" || password != "s3cret/@":
			http.Error(w, "Unauthorized", http.StatusUnauthorized)
		default:
			return false
		}
		return true
	})
	gone := httptest.NewServer(nil)
	gone.Close()
	at := strings.TrimPrefix(f.options["url"], "http://")
	for address, want := range map[string]string{
		"http://" + at:                                          "check username and password",
		"http://tap:s3cret@" + at:                               "check username and password",
		"http://tap:s3cret/@@" + at:                             "write it as https://HOST:9200",
		"http://tap:s3cret%@" + at:                              "write it as https://HOST:9200",
		"tap:s3cret@" + at:                                      "write it as https://HOST:9200",
		"https://tap:s3cret@" + at:                              "http or https",
		"http://tap:s3cret@" + gone.Listener.Addr().String():    "check that OpenSearch is running",
		"http://tap:s3cret@" + at + "/dashboards":               "does not answer as OpenSearch does",
		"http://tap:s3cret@" + at + "/site":                     "does not answer as OpenSearch does",
		"http://tap:s3cret%2F%40@" + at + "/" + f.Prefix + "no": "with no index",
	} {
		_, err := f.try(connectors.Options{"url": address})
		expect.Error(t, err, want)
		if strings.Contains(err.Error(), "s3cret") {
			t.Errorf("the password is in %q", err)
		}
	}
	f.connect(connectors.Options{"url": "http://tap:s3cret%2F%40@" + at})
	f.connect(connectors.Options{"username": "tap", "password": "s3cret/@"})
}

func forbid(w http.ResponseWriter, action string) bool {
	w.WriteHeader(http.StatusForbidden)
	fmt.Fprintf(w, `{"error":{"type":"security_exception","reason":"no permissions for [%s]"},"status":403}`, action)
	return true
}

func TestACheckFindsAMissingRightAndChangesNothing(t *testing.T) {
	f := newFixture(t)
	for _, action := range []string{"/_bulk", "/_mapping", "/_aliases", "/_doc/"} {
		limited := f.behind(func(w http.ResponseWriter, r *http.Request, _ []byte) bool {
			return strings.Contains(r.URL.Path, action) && forbid(w, action)
		})
		expect.Error(t, f.check(limited.connect(), textSpec()), "no permissions for ["+action, "indices_all on the table and on tap-*")
	}
	expect.NoError(t, f.check(f.connect(), textSpec()))
	expect.Equal(t, f.ask("GET /@*/_alias?expand_wildcards=all", ""), "{}")
}

func TestAFlowNeedsNoRightsOnOtherIndexes(t *testing.T) {
	f := newFixture(t)
	limited := f.behind(func(w http.ResponseWriter, r *http.Request, body []byte) bool {
		return strings.Contains(r.URL.Path+string(body), f.Prefix+"*") && forbid(w, "every index")
	})
	expect.NoError(t, limited.rebuild(1))
	expect.NoError(t, limited.rebuild(2))
	tables, err := limited.connect().Tables(f.ctx)
	expect.NoError(t, err)
	expect.Printed(t, tables, "[t]")
}

func TestTLSVerifiesTheServer(t *testing.T) {
	f := newFixture(t)
	front := httptest.NewUnstartedServer(f.proxy(func(http.ResponseWriter, *http.Request, []byte) bool { return false }))
	front.Config.ErrorLog = log.New(io.Discard, "", 0)
	front.StartTLS()
	defer front.Close()
	issuer := filepath.Join(t.TempDir(), "ca.pem")
	expect.NoError(t, os.WriteFile(issuer, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw}), 0o600))

	_, err := f.try(connectors.Options{"url": front.URL})
	expect.Error(t, err, "is not trusted", "tls_ca")
	_, err = f.try(connectors.Options{"tls_ca": issuer})
	expect.Error(t, err, "use https for TLS")
	conn := f.connect(connectors.Options{"url": front.URL, "tls_ca": issuer})
	expect.Equal(t, conn.(connectors.TLSReporter).TLS(), connectors.TLSVerified)
	f.write(f.open(conn, textSpec()), newRow)
	f.expectFound(newRow)
}
