package rest

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

const (
	// tellingBytes is the length at which a piece of a secret counts as the secret.
	// Looking for pieces finds one that was escaped or cut short.
	tellingBytes = 6
	excerptBytes = 300
	withheld     = "(withheld, as it may hold a credential)"
)

// credentials are the data source's headers and query parameters, and the one origin that gets them.
type credentials struct {
	origin string
	header http.Header
	params url.Values
	// secrets has each value, the streams' too, in the spellings that may come back.
	secrets []string
}

// parseCredentials takes the credentials out of the url, and gives what is left of it.
func parseCredentials(given *settings) (*credentials, *url.URL) {
	c := &credentials{header: http.Header{}, params: url.Values{}}
	base, err := url.Parse(given.values["url"])
	if err == nil {
		c.params, err = url.ParseQuery(base.RawQuery)
	}
	if err != nil || !isWeb(base) || base.Fragment != "" {
		given.Refuse(errors.New(`option "url": want an address that starts with https:// or http://, such as https://desk.example/v2`))
		base = &url.URL{}
	}
	maps.Copy(c.params, given.pairs("params"))
	c.concealParams(c.params)
	headers := given.pairs("headers")
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		for _, value := range headers[name] {
			given.Refuse(c.addHeader(name, value))
		}
	}
	if base.User != nil {
		if c.header.Get("Authorization") != "" {
			given.Refuse(errors.New("url has a user, and headers has Authorization: give only one"))
		}
		password, _ := base.User.Password()
		given.Refuse(c.addHeader("Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(base.User.Username()+":"+password))))
	}
	c.origin = originOf(base)
	bare := &url.URL{Scheme: base.Scheme, Host: strings.ToLower(base.Host), Path: "/"}
	return c, bare.JoinPath(strings.TrimRight(base.EscapedPath(), "/"))
}

func (c *credentials) addHeader(name, value string) error {
	name = http.CanonicalHeaderKey(name)
	switch {
	case name == "" || strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || r > '~' || strings.ContainsRune(`"(),/:;<=>?@[\]{}`, r) }):
		// It may be a whole header, with its secret.
		return errors.New(`option "headers": a name is empty or has a character, such as a space or a colon, that no header's name may have`)
	case slices.Contains([]string{"Accept-Encoding", "Connection", "Content-Length", "Host", "Transfer-Encoding"}, name):
		return fmt.Errorf(`option "headers": %s is set automatically; remove it`, name)
	case strings.ContainsFunc(value, unicode.IsControl):
		return fmt.Errorf(`option "headers": the value of %s has a line break or another control character`, name)
	}
	c.header.Add(name, value)
	if scheme, token, found := strings.Cut(value, " "); found && name == "Authorization" {
		value = strings.TrimSpace(token)
		if pair, err := base64.StdEncoding.DecodeString(value); err == nil && strings.EqualFold(scheme, "Basic") {
			user, password, _ := strings.Cut(string(pair), ":")
			c.conceal(user)
			c.conceal(password)
		}
	}
	c.conceal(value)
	return nil
}

func (c *credentials) concealParams(params url.Values) {
	for _, values := range params {
		for _, value := range values {
			c.conceal(value)
		}
	}
}

func (c *credentials) conceal(secret string) {
	if secret != "" {
		c.secrets = append(c.secrets, secret, url.QueryEscape(secret))
	}
}

// excerpt makes a short, printable line of text from the server, unless it may hold a secret.
func (c *credentials) excerpt(text string) string {
	shown := text[:min(len(text), excerptBytes)]
	around := text[:min(len(text), excerptBytes+tellingBytes)]
	for _, secret := range c.secrets {
		size := min(len(secret), tellingBytes)
		for i := range len(secret) - size + 1 {
			if strings.Contains(around, secret[i:i+size]) {
				return withheld
			}
		}
	}
	words := strings.FieldsFunc(strings.ToValidUTF8(shown, ""), func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) })
	if len(shown) < len(text) {
		words = append(words, "...")
	}
	return strings.Join(words, " ")
}

func isWeb(address *url.URL) bool {
	return (address.Scheme == "http" || address.Scheme == "https") && address.Hostname() != ""
}

func originOf(address *url.URL) string {
	port := "80"
	if address.Scheme == "https" {
		port = "443"
	}
	return fmt.Sprintf("%s %s %s", address.Scheme, strings.ToLower(address.Hostname()), cmp.Or(address.Port(), port))
}

func (c *credentials) belongAt(address *url.URL) bool { return originOf(address) == c.origin }
