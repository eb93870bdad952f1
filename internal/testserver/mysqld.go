package testserver

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/gofrs/flock"
)

const (
	mysqlUser     = "tap"
	mysqlPassword = "tap-test-password"
	mysqlSetup    = "CREATE USER " + mysqlUser + " IDENTIFIED BY '" + mysqlPassword + "';\n" +
		"GRANT ALL ON *.* TO " + mysqlUser + ";\n"
)

func startMySQL(args ...string) (*server, error) {
	mysqld, err := findProgram("mysql", "mysqld")
	if err != nil {
		return nil, err
	}
	template, err := mysqlTemplate(mysqld)
	if err != nil {
		return nil, fmt.Errorf("initialise MySQL: %w", err)
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	data := filepath.Join(s.dir, "data")
	if err := os.CopyFS(data, os.DirFS(template)); err != nil {
		s.remove()
		return nil, err
	}
	s.command = slices.Concat([]string{mysqld}, mysqldArgs(data), []string{
		"--bind-address=" + host, "--port=" + portOf(s.address), "--socket=mysql.sock", "--loose-mysqlx=OFF",
		"--max-connections=1000", "--sync-binlog=0",
	}, args)
	s.ready = func(ctx context.Context, address string) error { return execAsRoot(ctx, address, "DO 1") }
	return s, s.start()
}

// mysqldArgs give up safety from a power cut for speed, and leave what is
// logged as it is.
func mysqldArgs(data string) []string {
	args := []string{
		"--no-defaults", "--datadir=" + data, "--innodb-redo-log-capacity=16M",
		"--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF",
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

// mysqlTemplate is a cached data folder, which is far quicker to copy than to make.
func mysqlTemplate(mysqld string) (string, error) {
	version, err := exec.Command(mysqld, "--version").Output()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(append(version, mysqlSetup...))
	template, err := cachePath("mysql-data", fmt.Sprintf("%x", digest[:8]))
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(template), 0o700); err != nil {
		return "", err
	}
	lock := flock.New(template + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	if _, err := os.Stat(template); err == nil {
		return template, nil
	}
	return template, initialiseMySQL(mysqld, template)
}

func initialiseMySQL(mysqld, template string) error {
	work, err := os.MkdirTemp(filepath.Dir(template), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	data, setup := filepath.Join(work, "data"), filepath.Join(work, "setup.sql")
	if err := os.WriteFile(setup, []byte(mysqlSetup), 0o600); err != nil {
		return err
	}
	args := append(mysqldArgs(data), "--initialize-insecure", "--init-file="+setup)
	if output, err := exec.Command(mysqld, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	// Without this file, each copy makes a server UUID of its own.
	if err := os.Remove(filepath.Join(data, "auto.cnf")); err != nil {
		return err
	}
	return os.Rename(data, template)
}
