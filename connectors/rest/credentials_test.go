package rest

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

const linked = `{"pagination": {"type": "link"}}`

func withSecrets() connectors.Options {
	return connectors.Options{"headers": `{"Authorization": "Bearer hush-token", "x-key": "hush-header"}`, "params": `{"key": "hush/param"}`}
}

func expectNoSecret(t *testing.T, texts ...any) {
	t.Helper()
	if text := fmt.Sprint(texts...); strings.Contains(text, "hush") {
		t.Errorf("a secret is in %s", text)
	}
}

// pointers are the two ways in which an API sends a reader elsewhere.
func pointers(to string) map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{"redirect": reply(302, "", "Location", to), "link": ok(`[]`, "Link", "<"+to+">; rel=next")}
}

func TestCredentialsFollowWithinTheOrigin(t *testing.T) {
	for _, pointer := range pointers("/next?n=2") {
		server := serve(t, pointer, ok(`[{"id":1}]`))
		open(t, server.URL, linked, withSecrets()).expectIDs("1")
		expect.Equal(t, server.asked(), "/items?key=hush%2Fparam /next?n=2&key=hush%2Fparam")
		for _, request := range server.seen() {
			expect.Equal(t, request.Header.Get("Authorization")+", "+request.Header.Get("X-Key"), "Bearer hush-token, hush-header")
		}
	}
}

func TestCredentialsNeverReachAnotherPort(t *testing.T) {
	other := serve(t, ok(`[{"id":1}]`))
	for name, pointer := range pointers(strings.Replace(other.URL, "//", "//me:hush@", 1) + "/next?z=1&key=hush%2Fparam&a=2") {
		t.Run(name, func(t *testing.T) { open(t, serve(t, pointer).URL, linked, withSecrets()).expectIDs("1") })
	}
	expect.Equal(t, other.asked(), "/next?z=1&a=2 /next?z=1&a=2")
	for _, request := range other.seen() {
		expectNoSecret(t, request.Header)
		expect.Equal(t, request.Header.Get("Authorization"), "")
	}
}

func TestCredentialsNeverReachAnotherHostName(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		http.Redirect(w, r, "http://"+strings.Replace(r.Host, "127.0.0.1", "localhost", 1)+r.RequestURI, http.StatusFound)
	}, reply(401, ""))
	_ = open(t, server.URL, `{}`, withSecrets()).expectFailure("401", "http://localhost:", "gets no credentials")
	expectNoSecret(t, server.seen()[1].Header, server.seen()[1].RequestURI)
}

func TestAnOriginIsASchemeAHostAndAPort(t *testing.T) {
	home, _ := parseCredentials(&settings{values: connectors.Options{"url": "https://Desk.example/v2"}})
	for address, want := range map[string]bool{
		"https://desk.example:443/x": true, "http://desk.example/v2": false, "http://desk.example:443/v2": false,
		"https://desk.example:444/v2": false, "https://eu.desk.example/v2": false,
	} {
		parsed, err := url.Parse(address)
		expect.NoError(t, err)
		if home.belongAt(parsed) != want {
			t.Errorf("%s: want %t", address, want)
		}
	}
}

func TestAnAddressThatHoldsACredentialIsNotFollowedElsewhere(t *testing.T) {
	other := serve(t, ok(`[]`))
	for _, address := range []string{"/?renamed=hush%2Fparam", "/hush-token/2", "/?pin=42"} {
		for _, pointer := range pointers(other.URL + address) {
			f := open(t, serve(t, pointer).URL, `{"params": {"pin": 42}, "pagination": {"type": "link"}}`, withSecrets())
			expectNoSecret(t, f.expectFailure("leads to another host, port or scheme"))
		}
	}
	expect.Equal(t, other.asked(), "")
}

func TestSecretsThatTheServerEchoesReachNoErrorOrLog(t *testing.T) {
	garbled := func(w http.ResponseWriter, _ *http.Request) {
		raw, _, _ := http.NewResponseController(w).Hijack()
		fmt.Fprint(raw, "hush-token\r\n\r\n")
		_ = raw.Close()
	}
	for name, echo := range map[string]http.HandlerFunc{
		"the token alone": reply(401, "bad token hush-token"),
		"escaped":         reply(500, `{"key": "hush\/param"}`),
		"cut short":       reply(400, strings.Repeat(" ", excerptBytes-5)+"hush-header"),
		"a stream's own":  reply(400, "hush-stream"),
		"as a field":      ok(`{"hush-header": 1}`),
		"as a bad link":   reply(302, "", "Location", "/%zz?key=hush-token"),
		"as a loop":       reply(302, "", "Location", "/items?key=hush%2Fparam"),
		"as no HTTP":      garbled,
		"not at all":      cutMidway,
	} {
		t.Run(name, func(t *testing.T) {
			f := open(t, serve(t, echo).URL, `{"params": {"token": "hush-stream"}}`, withSecrets())
			expectNoSecret(t, f.expectFailure(`stream "items", page 1`), f.log.String())
		})
	}
}

func TestAUserAndAQueryInTheURLAreCredentials(t *testing.T) {
	server := serve(t, reply(401, "wrong password hush-word"))
	f := open(t, strings.Replace(server.URL, "//", "//me:hush-word@", 1)+"/v2/?key=hush-key", `{}`)
	expectNoSecret(t, f.expectFailure("401"))
	expect.Equal(t, server.asked(), "/v2/items?key=hush-key")
	expect.Equal(t, server.seen()[0].Header.Get("Authorization"), "Basic "+base64.StdEncoding.EncodeToString([]byte("me:hush-word")))
	identity, err := f.Identity(t.Context())
	expect.NoError(t, err)
	expect.Equal(t, identity.Database, server.URL+"/v2")
}
