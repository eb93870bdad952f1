package testserver

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"testing"
)

const (
	postgresUser     = "tap"
	postgresPassword = "tap-test-password"
)

// PostgresProgram is the path of one of PostgreSQL's programs, such as psql.
func PostgresProgram(t testing.TB, name string) string {
	t.Helper()
	folder, err := postgresFolder()
	require(t, err)
	return filepath.Join(folder, name)
}

// postgresVersionVariable names the environment variable that chooses another major version than 17.
const postgresVersionVariable = "TAP_TEST_POSTGRES_VERSION"

// PostgresVersion is the major version of the servers.
func PostgresVersion() int {
	if version, err := strconv.Atoi(os.Getenv(postgresVersionVariable)); err == nil {
		return version
	}
	return 17
}

// NeedPostgres skips a test on a major version before oldest.
func NeedPostgres(t testing.TB, oldest int) {
	t.Helper()
	if PostgresVersion() < oldest {
		t.Skipf("this needs PostgreSQL %d", oldest)
	}
}

// postgresFolder looks for a program that came with version 17, and so passes
// over an older PostgreSQL on PATH. Other versions are only in the cache folder.
func postgresFolder() (string, error) {
	if version := os.Getenv(postgresVersionVariable); version != "" {
		return cachePath("postgres-"+version, "bin")
	}
	program, err := findProgram("postgres", "pg_createsubscriber")
	if err != nil {
		return "", fmt.Errorf("PostgreSQL 17: %w", err)
	}
	program, err = filepath.EvalSymlinks(program)
	return filepath.Dir(program), err
}

func startPostgres(settings ...string) (*server, error) {
	folder, err := postgresFolder()
	if err != nil {
		return nil, err
	}
	s, err := newServer()
	if err != nil {
		return nil, err
	}
	s.attributes = withoutRoot()
	s.shutDown, s.abort = syscall.SIGINT, syscall.SIGQUIT
	data := filepath.Join(s.dir, "data")
	if err := initialisePostgres(filepath.Join(folder, "initdb"), data); err != nil {
		s.remove()
		return nil, fmt.Errorf("initialise PostgreSQL: %w", err)
	}
	s.command = []string{filepath.Join(folder, "postgres"), "-D", data}
	for _, setting := range slices.Concat([]string{
		"listen_addresses=" + host, "port=" + portOf(s.address), "unix_socket_directories=", "max_connections=500",
		"wal_level=logical", "max_replication_slots=200", "max_wal_senders=200", "timezone=UTC",
		"fsync=off", "dynamic_shared_memory_type=mmap",
	}, settings) {
		s.command = append(s.command, "-c", setting)
	}
	s.ready = func(ctx context.Context, address string) error { return execInPostgres(ctx, address, "SELECT") }
	return s, s.start()
}

func initialisePostgres(initdb, data string) error {
	password := data + ".password"
	if err := os.WriteFile(password, []byte(postgresPassword), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(initdb, "--pgdata="+data, "--username="+postgresUser, "--pwfile="+password, "--auth=scram-sha-256",
		"--encoding=UTF8", "--locale=C", "--no-sync")
	if PostgresVersion() >= 17 { // conda-forge builds the older ones without ICU
		cmd.Args = append(cmd.Args, "--locale-provider=icu", "--icu-locale=en")
	}
	attributes := withoutRoot()
	cmd.SysProcAttr = &attributes
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%w\n%s", err, output)
	}
	return nil
}
