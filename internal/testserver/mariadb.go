package testserver

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

// mariaDBSetup lets root in with no password, as MySQL's does. Without the
// second statement, MariaDB's own anonymous accounts would shadow the others.
const mariaDBSetup = "FLUSH PRIVILEGES;\nDELETE FROM mysql.global_priv WHERE User = '';\n" + mysqlSetup

var sharedMariaDB = sharedServer{variable: "TAP_TEST_MARIADB", start: startMariaDB}

// MariaDB is [MySQL] on the shared MariaDB server, which logs rows.
func MariaDB(t testing.TB) *MySQLDatabase {
	t.Helper()
	return sharedDatabase(t, &sharedMariaDB)
}

// PrivateMariaDB is [PrivateMySQL] on MariaDB.
func PrivateMariaDB(t testing.TB, mariadbdArgs ...string) *MySQLDatabase {
	t.Helper()
	return privateDatabase(t, startMariaDB, mariadbdArgs)
}

func startMariaDB(args ...string) (*server, error) {
	mariadbd, err := findProgram("mariadb", "mariadbd")
	if errors.Is(err, errNotInstalled) {
		return nil, fmt.Errorf("mariadbd %w: put it on PATH, or run `make servers` where there is apt-get", errNotInstalled)
	}
	if mariadbd, err = filepath.EvalSymlinks(mariadbd); err != nil {
		return nil, err
	}
	prefix := filepath.Dir(filepath.Dir(mariadbd))
	// An unpacked package has beside it the libraries that the system lacks.
	command := func(program string) []string {
		return []string{"env", "LD_LIBRARY_PATH=" + filepath.Join(prefix, "lib"), program}
	}
	common := func(data string) []string {
		return append(innoDBArgs(data), "--basedir="+prefix, "--innodb-log-file-size=16M")
	}
	template, err := dataTemplate(command(mariadbd), mariaDBSetup, func(data, setup string) error {
		return runQuietly(slices.Concat(command(filepath.Join(prefix, "bin", "mariadb-install-db")), common(data),
			[]string{"--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve", "--extra-file=" + setup}))
	})
	if err != nil {
		return nil, fmt.Errorf("initialise MariaDB: %w", err)
	}
	return startFrom(template, func(data string) []string {
		return slices.Concat(command(mariadbd), common(data), []string{
			"--log-bin=binlog", "--binlog-format=ROW", "--server-id=1", "--character-set-server=utf8mb4", "--max-allowed-packet=64M",
			"--performance-schema",
		})
	}, args)
}

func runQuietly(command []string) error {
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = os.TempDir()
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}
