package testserver

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"
)

const (
	mysqlUser     = "tap"
	mysqlPassword = "tap-test-password"
	mysqlSetup    = "CREATE USER " + mysqlUser + " IDENTIFIED BY '" + mysqlPassword + "';\n" +
		"GRANT ALL ON *.* TO " + mysqlUser + ";\n"
)

// findMySQL finds a mysqld whose version starts as given. The one on PATH may
// be another version, or MariaDB.
func findMySQL(folder, version string) (string, error) {
	cached, err := cachePath(folder, "bin", "mysqld")
	if err != nil {
		return "", err
	}
	for _, mysqld := range []string{"mysqld", cached} {
		output, _ := exec.Command(mysqld, "--version").Output() // a missing program prints nothing
		if text := string(output); strings.Contains(text, " Ver "+version) && !strings.Contains(text, "MariaDB") {
			return exec.LookPath(mysqld)
		}
	}
	return "", fmt.Errorf("%s %w: put its mysqld on PATH, or install micromamba and run `make servers`", folder, errNotInstalled)
}

func startMysqld(folder, version string, args []string) (*server, error) {
	mysqld, err := findMySQL(folder, version)
	if err != nil {
		return nil, err
	}
	command := func(data string) []string {
		return slices.Concat([]string{mysqld}, innoDBArgs(data), []string{"--innodb-redo-log-capacity=16M", "--loose-mysqlx=OFF"})
	}
	template, err := dataTemplate([]string{mysqld}, mysqlSetup, func(data, setup string) error {
		if err := runQuietly(append(command(data), "--initialize-insecure", "--init-file="+setup)); err != nil {
			return err
		}
		// Without this file, each copy makes a server UUID of its own.
		return os.Remove(filepath.Join(data, "auto.cnf"))
	})
	if err != nil {
		return nil, fmt.Errorf("initialise MySQL: %w", err)
	}
	return startFrom(template, command, args)
}

// startFrom starts MySQL or MariaDB on a copy of a data folder.
func startFrom(template string, command func(data string) []string, args []string) (*server, error) {
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	data := filepath.Join(s.dir, "data")
	if err := os.CopyFS(data, os.DirFS(template)); err != nil {
		s.remove()
		return nil, err
	}
	s.command = slices.Concat(command(data), []string{
		"--bind-address=" + host, "--port=" + portOf(s.address), "--socket=mysql.sock", "--max-connections=1000", "--sync-binlog=0",
	}, args)
	s.ready = func(ctx context.Context, address string) error { return execAsRoot(ctx, address, "DO 1") }
	return s, s.start()
}

// innoDBArgs give up safety from a power cut for speed, and leave what is
// logged as it is.
func innoDBArgs(data string) []string {
	args := []string{
		"--no-defaults", "--datadir=" + data, "--innodb-flush-log-at-trx-commit=2", "--innodb-doublewrite=OFF", "--innodb-use-native-aio=OFF",
		// A server that starts deletes the temporary tables that it finds, which crashes a MariaDB that is using them.
		"--tmpdir=" + filepath.Dir(data),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--user=root")
	}
	return args
}

// initialiser makes a data folder, and runs the SQL of the file setup in it.
type initialiser func(data, setup string) error

// dataTemplate is a cached data folder, which is far quicker to copy than to make.
func dataTemplate(command []string, setup string, initialise initialiser) (string, error) {
	version, err := exec.Command(command[0], append(command[1:], "--version")...).Output()
	if err != nil {
		return "", err
	}
	digest := sha256.Sum256(append(version, setup...))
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
	return template, makeTemplate(template, setup, initialise)
}

func makeTemplate(template, setup string, initialise initialiser) error {
	work, err := os.MkdirTemp(filepath.Dir(template), "partial-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(work)
	data, setupFile := filepath.Join(work, "data"), filepath.Join(work, "setup.sql")
	if err := os.WriteFile(setupFile, []byte(setup), 0o600); err != nil {
		return err
	}
	if err := initialise(data, setupFile); err != nil {
		return err
	}
	return os.Rename(data, template)
}
