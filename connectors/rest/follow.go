package rest

import (
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"tap/connectors"
)

// resolve turns a redirect or a next link into the address to ask. Its errors
// continue a sentence about the link.
func (c *client) resolve(s *stream, from *url.URL, link string) (*url.URL, error) {
	to, err := from.Parse(link)
	if err != nil || !isWeb(to) {
		return nil, errors.New("is not an http or https address")
	}
	to.User, to.Fragment, to.RawQuery = nil, "", strings.ReplaceAll(to.RawQuery, " ", "%20")
	if c.credentials.belongAt(to) {
		c.credentials.addTo(to)
		return to, nil
	}
	c.credentials.removeFrom(to)
	// Without one of the stream's own parameters, the other host could answer with other rows.
	if carries(to, s.params) || c.credentials.areIn(to) {
		return nil, connectors.WithRemedy(
			fmt.Errorf("leads to another host, port or scheme, %s, and holds the value of a configured header or parameter", c.credentials.excerpt(to.Scheme+"://"+to.Host)),
			"if you trust that address, make it the url")
	}
	return to, nil
}

// addTo adds the parameters that the address lacks. Like removeFrom, it keeps the
// rest of the query as the server spelled it, since that may be signed.
func (c *credentials) addTo(address *url.URL) {
	present, missing := address.Query(), url.Values{}
	for name, values := range c.params {
		if !present.Has(name) {
			missing[name] = values
		}
	}
	if len(missing) > 0 {
		address.RawQuery = strings.TrimPrefix(address.RawQuery+"&"+missing.Encode(), "&")
	}
}

func (c *credentials) removeFrom(address *url.URL) {
	address.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(address.RawQuery, "&"), func(pair string) bool {
		return carries(&url.URL{RawQuery: pair}, c.params)
	}), "&")
}

// areIn reports whether a secret is in the address under any name. A short one
// could be there by chance.
func (c *credentials) areIn(address *url.URL) bool {
	spelled := address.RequestURI()
	unescaped, _ := url.PathUnescape(spelled)
	return slices.ContainsFunc(c.secrets, func(secret string) bool {
		return len(secret) >= tellingBytes && (strings.Contains(spelled, secret) || strings.Contains(unescaped, secret))
	})
}

func carries(address *url.URL, params url.Values) bool {
	for name, values := range address.Query() {
		if slices.ContainsFunc(values, func(value string) bool { return slices.Contains(params[name], value) }) {
			return true
		}
	}
	return false
}
