package stage

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-sql-driver/mysql"

	"tap/connectors"
	"tap/repl/demo"
)

const (
	defaultDatabase = "tap_demo"
	connectTimeout  = 5 * time.Second
	wrongPassword   = 1045 // ER_ACCESS_DENIED_ERROR
	unknownDatabase = 1049 // ER_BAD_DB_ERROR
)

// openMySQLShop connects to a database with none of the shop's tables in it. It
// makes the database if it is missing, and drops an earlier demo's tables.
func openMySQLShop(ctx context.Context, address string) (shop, error) {
	options, err := parseMySQLURL(address)
	if err != nil {
		return shop{}, err
	}
	config := mysql.NewConfig()
	config.Addr, config.DBName = net.JoinHostPort(options["host"], options["port"]), options["database"]
	config.User, config.Passwd = options["username"], options["password"]
	config.Timeout, config.Logger = connectTimeout, &mysql.NopLogger{}
	db, err := connectMySQL(ctx, config)
	if refusal, ok := errors.AsType[*mysql.MySQLError](err); ok && refusal.Number == unknownDatabase {
		if err = createDatabase(ctx, config); err == nil {
			db, err = connectMySQL(ctx, config)
		}
	}
	if err != nil {
		return shop{}, explainMySQL(err, config)
	}
	return shop{db: db, dialect: demo.MySQL, source: dataSource(demo.Shop, "mysql", options)}, explainMySQL(dropEarlierShop(ctx, db), config)
}

func explainMySQL(err error, config *mysql.Config) error {
	refusal, answered := errors.AsType[*mysql.MySQLError](err)
	_, unreachable := errors.AsType[net.Error](err)
	switch {
	case unreachable || errors.Is(err, mysql.ErrInvalidConn):
		return connectors.WithRemedy(fmt.Errorf("cannot reach MySQL at %s: %w", config.Addr, err), "check the URL's host and port, and that the server is running")
	case answered && refusal.Number == wrongPassword:
		return connectors.WithRemedy(err, "check the URL's user and password")
	case answered:
		return connectors.WithRemedy(err, "the demo's user must be able to create, change and drop tables in the database %s", config.DBName)
	}
	return err
}

// parseMySQLURL never repeats the URL in an error, since it may hold a password.
func parseMySQLURL(address string) (map[string]string, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "mysql" || parsed.Hostname() == "" || parsed.User.Username() == "" || parsed.RawQuery != "" || parsed.Fragment != "" {
		return nil, connectors.WithRemedy(errors.New("the URL is not of the form mysql://USER:PASSWORD@HOST:PORT/DATABASE"),
			"only USER and HOST are needed; percent-encode any / ? # or %% in the password")
	}
	password, _ := parsed.User.Password()
	return map[string]string{
		"host": parsed.Hostname(), "port": cmp.Or(parsed.Port(), "3306"),
		"username": parsed.User.Username(), "password": password,
		"database": cmp.Or(strings.TrimPrefix(parsed.Path, "/"), defaultDatabase),
	}, nil
}

func connectMySQL(ctx context.Context, config *mysql.Config) (*sql.DB, error) {
	connector, err := mysql.NewConnector(config)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	db := sql.OpenDB(connector)
	if err := db.PingContext(ctx); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

func createDatabase(ctx context.Context, config *mysql.Config) error {
	server := config.Clone()
	server.DBName = ""
	db, err := connectMySQL(ctx, server)
	if err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "CREATE DATABASE `"+strings.ReplaceAll(config.DBName, "`", "``")+"`")
	return errors.Join(err, db.Close())
}

func dropEarlierShop(ctx context.Context, db *sql.DB) error {
	rows, err := db.QueryContext(ctx, "SELECT table_name FROM information_schema.tables WHERE table_schema = DATABASE() AND table_comment <> ?", demo.Mark)
	if err != nil {
		return err
	}
	defer rows.Close()
	var foreign []string
	for rows.Next() {
		var name string
		if err := rows.Scan(&name); err != nil {
			return err
		}
		if slices.Contains(demo.Tables(), strings.ToLower(name)) {
			foreign = append(foreign, name)
		}
	}
	if err := errors.Join(rows.Err(), refuseForeign("tables", foreign)); err != nil {
		return err
	}
	_, err = db.ExecContext(ctx, "DROP TABLE IF EXISTS "+strings.Join(demo.Tables(), ", "))
	return err
}

func refuseForeign(kind string, names []string) error {
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	inTheWay := fmt.Errorf("the demo will not overwrite %s that it did not make: %s", kind, strings.Join(names, ", "))
	return connectors.WithRemedy(inTheWay, "name another database at the end of the address")
}
