package connectors

import (
	"context"
	"log/slog"
)

// DefaultMaxConnections is the bound on reading where the user sets none.
const DefaultMaxConnections = 4

// Driver declares a kind of data source.
type Driver struct {
	// Name is the first argument of DataSource.
	Name string
	// Summary and Example are shown by the shell's help.
	Summary string
	Example string
	Options []Option
	// Retains says that its connections are [Retainer]s, so that no other kind is opened to ask.
	Retains bool
	// Connect reaches the database, and fails within seconds if it cannot.
	Connect func(ctx context.Context, config Config) (Conn, error)
}

// Config is what a connection is opened with.
type Config struct {
	// Name is the saved data source's, or empty.
	Name string
	// Options have passed [Driver.Resolve].
	Options Options
	// Log takes the connector's warnings. It is never nil.
	Log *slog.Logger
	// MaxConnections bounds the connections used for reading tables. Zero means DefaultMaxConnections.
	MaxConnections int
	// MustExist forbids creating a database that is missing.
	MustExist bool
}

// Conn is an open data source. It and every interface that extends it are safe
// for concurrent use, and each call returns promptly once its context ends.
type Conn interface {
	// Identity says which database this is, whatever address led to it.
	Identity(ctx context.Context) (Identity, error)
	// Tables lists the user's tables and views in order of name.
	Tables(ctx context.Context) ([]string, error)
	// Describe gives a table's present schema, or wraps ErrNoTable.
	Describe(ctx context.Context, table string) (Table, error)
	Close() error
}

// Pinger is a data source that opens without reaching its server.
type Pinger interface {
	// Ping tests the address and the credentials.
	Ping(ctx context.Context) error
}

// Identity tells one database from another. It is stored and compared whole, so
// a new field would make every stored flow take its databases for others.
type Identity struct {
	// Server stays the same across restarts. It is empty where nothing identifies one.
	Server   string `json:"server,omitempty"`
	Database string `json:"database"`
}

// CaseFolder is a connection to a database that may take "T" and "t" for one table.
type CaseFolder interface {
	FoldsCase() bool
}

// InSchema is a connection to one of a database's several schemas.
type InSchema interface {
	// Schema is the name that ends [Identity.Database], after a dot.
	Schema() string
}
