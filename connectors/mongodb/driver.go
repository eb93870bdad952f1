// Package mongodb is the MongoDB connector: a source with change streams, and
// a target.
//
// Documents pass between BSON and [connectors.Value] with no reflection. Writes
// are built as whole commands, so the MongoDB driver only sends them.
package mongodb

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"tap/connectors"
)

const (
	driverName = "mongodb"
	// reachTimeout is how long a call waits for a primary, unless the URI says.
	reachTimeout = 5 * time.Second
)

// Driver declares the mongodb kind of data source.
func Driver() connectors.Driver {
	return connectors.Driver{
		Name:    driverName,
		Summary: "A MongoDB database, as a source or a target. CDC needs a replica set",
		Example: `DataSource("mongodb", "Views", {"uri": "mongodb://localhost:27017/views"}).save()`,
		Options: []connectors.Option{
			{Name: "uri", Type: connectors.OptionText, Required: true, Secret: true, Help: "The connection string, such as mongodb://HOST:27017/DATABASE"},
			{Name: "database", Type: connectors.OptionText, Help: "The database to use, in place of the one in the URI"},
			{Name: "username", Type: connectors.OptionText, Help: "The user, if the URI names none"},
			{Name: "password", Type: connectors.OptionText, Secret: true, Help: "The password that goes with username"},
			{Name: "tls", Type: connectors.OptionBool, Help: "Encrypt the connection, and verify the server's certificate. Any of the files below implies it"},
			{Name: "tls_ca", Type: connectors.OptionPath, Help: "A PEM file of the issuers to trust, in place of the system's"},
			{Name: "tls_cert", Type: connectors.OptionPath, Help: "A PEM file with a client certificate"},
			{Name: "tls_key", Type: connectors.OptionPath, Help: "A PEM file with that certificate's key, if it is not in tls_cert"},
		},
		Connect: connect,
	}
}

// clientOptions reads the settings, and puts the database in the parsed URI. The driver's
// errors about a URI never quote it.
func clientOptions(given connectors.Options) (*options.ClientOptions, *connstring.ConnString, error) {
	uri, err := withCredentials(given["uri"], given["username"], given["password"])
	if err != nil {
		return nil, nil, err
	}
	uri = withTLS(uri, given)
	parsed, err := connstring.ParseAndValidate(uri)
	if err != nil {
		return nil, nil, uriError(err)
	}
	if parsed.SSL && strings.EqualFold(given["tls"], "false") {
		return nil, nil, connectors.WithRemedy(errors.New("TLS is turned off, yet another setting asks for it"), "remove one of the two")
	}
	parsed.Database = cmp.Or(given["database"], parsed.Database)
	if parsed.Database == "" {
		return nil, nil, connectors.WithRemedy(errors.New("the uri names no database"),
			"put it after the host, as in mongodb://HOST:27017/DATABASE, or set the option \"database\"")
	}
	client := options.Client().SetAppName("tap").SetServerSelectionTimeout(reachTimeout).ApplyURI(uri)
	if client.WriteConcern == nil {
		client.WriteConcern = writeconcern.Majority()
	}
	// A read must not see a write that a failover could undo, since no event would follow.
	client.SetReadConcern(readconcern.Majority())
	return client, parsed, errors.Join(client.Validate(), checkURIOptions(parsed))
}

// otherClientsOptions are those of other drivers and tools that this driver lacks.
// They tune a pool, or say how an application decodes UUIDs, so they change no row.
// Any other is refused, since it may be a misspelt one such as tls.
var otherClientsOptions = []string{
	"maxlifetimems", "serverselectiontryonce", "socketcheckintervalms", "uuidrepresentation", "waitqueuemultiple", "waitqueuetimeoutms",
}

// writeTimeoutOptions bound the wait for a write concern. The second is the older name.
var writeTimeoutOptions = []string{"wtimeoutms", "wtimeout"}

// writeTimeout is in milliseconds, and 0 for none.
func writeTimeout(uri *connstring.ConnString) (int32, error) {
	for _, name := range writeTimeoutOptions {
		if values := uri.UnknownOptions[name]; len(values) > 0 {
			millis, err := strconv.ParseUint(values[len(values)-1], 10, 31)
			if err != nil {
				return 0, errors.New("the uri's option wtimeoutMS is not a number of milliseconds")
			}
			return int32(millis), nil
		}
	}
	return 0, nil
}

func checkURIOptions(uri *connstring.ConnString) error {
	unknown := slices.DeleteFunc(slices.Sorted(maps.Keys(uri.UnknownOptions)), func(name string) bool {
		return slices.Contains(otherClientsOptions, name) || slices.Contains(writeTimeoutOptions, name)
	})
	_, cause := writeTimeout(uri)
	switch {
	case cause != nil:
	case len(unknown) > 0:
		cause = fmt.Errorf("the uri's option %q is not known", unknown[0])
	case uri.WNumberSet && uri.WNumber == 0:
		cause = errors.New("the uri's option w=0 would let a write be lost unnoticed")
	case uri.ReadPreference != "" && !strings.EqualFold(uri.ReadPreference, "primary"):
		cause = errors.New("the uri's option readPreference would let a read miss recent changes")
	case uri.ReadConcernLevel != "" && uri.ReadConcernLevel != "majority":
		cause = errors.New("the uri's option readConcernLevel can only be majority")
	default:
		return nil
	}
	return connectors.WithRemedy(cause, "remove it from the uri")
}

func withCredentials(uri, username, password string) (string, error) {
	if username == "" && password == "" {
		return uri, nil
	}
	scheme, rest, _ := strings.Cut(uri, "://")
	if hosts, _, _ := strings.Cut(rest, "/"); username == "" || strings.Contains(hosts, "@") {
		return "", connectors.WithRemedy(errors.New("the user is given twice, or only in part"),
			"put the user and password both in the uri, or both in the options \"username\" and \"password\"")
	}
	user := url.User(username)
	if password != "" {
		user = url.UserPassword(username, password)
	}
	return scheme + "://" + user.String() + "@" + rest, nil
}

// withTLS passes the TLS options on in the URI, so that the driver reads the files.
func withTLS(uri string, given connectors.Options) string {
	query := url.Values{}
	for name, value := range map[string]string{
		"tls":                strings.ToLower(given["tls"]),
		"tlsCAFile":          given["tls_ca"],
		"tlsCertificateFile": given["tls_cert"],
		"tlsPrivateKeyFile":  cmp.Or(given["tls_key"], given["tls_cert"]),
	} {
		if value != "" {
			query.Set(name, value)
		}
	}
	switch {
	case len(query) == 0:
		return uri
	case strings.Contains(uri, "?"):
		return uri + "&" + query.Encode()
	default:
		return uri + "?" + query.Encode()
	}
}
