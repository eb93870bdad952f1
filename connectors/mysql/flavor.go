package mysql

import (
	"fmt"
	"strconv"
	"strings"

	"tap/connectors"
	"tap/connectors/mysql/internal/storage"
)

// flavor is the kind of server: MySQL, unless it is MariaDB. Its methods give
// the words in which the two differ.
type flavor struct{ mariaDB, hasVectors bool }

func flavorOf(version string) flavor {
	mariaDB := strings.Contains(version, "MariaDB")
	major, _ := strconv.Atoi(strings.Split(version, ".")[0]) // a version in another form counts as old
	return flavor{mariaDB: mariaDB, hasVectors: !mariaDB && major >= 9}
}

func (f flavor) either(mysql, mariaDB string) string {
	if f.mariaDB {
		return mariaDB
	}
	return mysql
}

func (f flavor) storage() storage.Server {
	return storage.Server{MariaDB: f.mariaDB, HasVectors: f.hasVectors}
}

// serverName is the expression that tells a server from others. MariaDB has no
// UUID, and its id is 1 unless it replicates.
func (f flavor) serverName() string {
	return f.either("@@server_uuid", "CONCAT(@@global.server_id, '@', @@hostname, ':', @@port)")
}

// logServer is the expression for the name of the server that a log's files
// belong to. MariaDB has no UUID, but a server's id differs from its replicas'.
func (f flavor) logServer() string {
	return f.either("@@server_uuid", "CONCAT('mariadb-', @@global.server_id)")
}

// statusPrivilege is what it takes to see where the log ends.
func (f flavor) statusPrivilege() string { return f.either("REPLICATION CLIENT", "BINLOG MONITOR") }

// persistRemedy tells how to change a setting so that it survives a restart.
func (f flavor) persistRemedy(name, value string) string {
	own := f.either("run SET PERSIST %s = '%s'", "put %s = %s in the server's option file, run SET GLOBAL %[1]s = '%[2]s'")
	return fmt.Sprintf(own+" (on a managed server such as RDS, set it in the parameter group)", name, value)
}

// keyRequirement is the setting by which a server refuses a table with no primary key.
func (f flavor) keyRequirement() string {
	return f.either("sql_require_primary_key", "innodb_force_primary_key")
}

func (f flavor) errKeyRequired(table string) error {
	return connectors.WithRemedy(fmt.Errorf("the rows for table %q have no key, or one that may be null, and the server has %s on", table, f.keyRequirement()),
		"name a key with pk=[...] that is never null; or create the table first with an AUTO_INCREMENT primary key of its own, and a unique index on any key of the rows")
}
