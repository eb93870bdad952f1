// Package testserver gives tests real database servers.
//
// [MySQL], [Postgres] and [MongoDB] make a fresh database on a shared server:
// the one whose address is in TAP_TEST_MYSQL, TAP_TEST_POSTGRES or
// TAP_TEST_MONGODB, as the withservers command sets them, or else one that this
// process starts when first asked. [PrivateMySQL], [PrivatePostgres] and
// [PrivateMongoDB] start a server for one test.
//
// A server's program is looked for on PATH, then in the user's cache folder,
// where `make servers` installs it. Without it a test is skipped, or fails if
// TAP_REQUIRE_SERVERS is 1.
package testserver

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
)

const host = "127.0.0.1"

var errNotInstalled = errors.New("is not installed")

// sharedServer is started at most once, and lives until [StopShared].
type sharedServer struct {
	variable string
	start    func(args ...string) (*server, error)

	once   sync.Once
	server *server
	err    error
}

var (
	sharedMySQL    = sharedServer{variable: "TAP_TEST_MYSQL", start: startMySQL}
	sharedMongoDB  = sharedServer{variable: "TAP_TEST_MONGODB", start: startSharedMongoDB}
	sharedPostgres = sharedServer{variable: "TAP_TEST_POSTGRES", start: startPostgres}

	sharedServers = []*sharedServer{&sharedMySQL, &sharedMariaDB, &sharedMongoDB, &sharedPostgres}
)

func (s *sharedServer) address() (string, error) {
	if address := os.Getenv(s.variable); address != "" {
		return address, nil
	}
	s.once.Do(func() { s.server, s.err = s.start() })
	if s.err != nil {
		return "", s.err
	}
	return s.server.address, nil
}

// Main runs a package's tests, then stops the shared servers that they started.
func Main(m *testing.M) int {
	defer StopShared()
	return m.Run()
}

// StartShared starts the shared servers, and returns the environment variables
// that lead other processes to them. skipped explains each server that is not
// installed, unless that is an error.
func StartShared() (environment []string, skipped []error, err error) {
	for _, shared := range sharedServers {
		switch address, err := shared.address(); {
		case err == nil:
			environment = append(environment, shared.variable+"="+address)
		case maySkip(err):
			skipped = append(skipped, err)
		default:
			return nil, nil, err
		}
	}
	return environment, skipped, nil
}

// StopShared stops the shared servers that this process started.
func StopShared() {
	for _, shared := range append(sharedServers, &sharedOpenSearch) {
		if shared.server != nil {
			shared.server.remove()
		}
	}
}

func maySkip(err error) bool {
	return errors.Is(err, errNotInstalled) && os.Getenv("TAP_REQUIRE_SERVERS") != "1"
}

// require ends the test if err is not nil.
func require(t testing.TB, err error) {
	t.Helper()
	if maySkip(err) {
		t.Skip(err)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// cachePath is a place in the folder that the Makefile installs servers into.
func cachePath(elements ...string) (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "tap", filepath.Join(elements...)), err
}

func findProgram(folder, name string) (string, error) {
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	if path, err := cachePath(folder, "bin", name); err == nil {
		if _, err := os.Stat(path); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s %w: put it on PATH, or install micromamba and run `make servers`", name, errNotInstalled)
}

func databaseName() string { return "test_" + strings.ToLower(rand.Text()[:12]) }

// Program finds a tool that is installed with a server, such as mysqldump in the folder "mysql".
func Program(t testing.TB, folder, name string) string {
	t.Helper()
	path, err := findProgram(folder, name)
	require(t, err)
	return path
}
