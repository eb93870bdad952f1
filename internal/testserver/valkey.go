package testserver

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/valkey-io/valkey-go"
)

// ValkeyServer is a server of one test's own. It keeps only what a SAVE has written.
type ValkeyServer struct {
	Address string
	// Options lead the connector to database 0, and so does Client.
	Options map[string]string
	Client  valkey.Client
	private *server
}

// PrivateValkey starts a server with these arguments. It is Redis if TAP_TEST_VALKEY_VARIANT is "redis".
func PrivateValkey(t testing.TB, args ...string) *ValkeyServer {
	t.Helper()
	name := "valkey"
	if os.Getenv("TAP_TEST_VALKEY_VARIANT") == "redis" {
		name = "redis"
	}
	program, err := findProgram(name, name+"-server")
	require(t, err)
	s, err := newServer()
	require(t, err)
	s.command = append([]string{program, "--bind", host, "--port", portOf(s.address), "--dir", s.dir, "--save", ""}, args...)
	s.shutDown = syscall.SIGKILL
	s.ready = func(ctx context.Context, address string) error {
		client, err := dialValkey(address)
		if err != nil {
			return err
		}
		defer client.Close()
		return client.Do(ctx, client.B().Dbsize().Build()).Error()
	}
	require(t, s.start())
	t.Cleanup(s.remove)
	v := &ValkeyServer{Address: s.address, Options: map[string]string{"url": "redis://" + s.address}, private: s}
	v.Client, err = dialValkey(s.address)
	require(t, err)
	t.Cleanup(v.Client.Close)
	return v
}

func dialValkey(address string) (valkey.Client, error) {
	return valkey.NewClient(valkey.ClientOption{InitAddress: []string{address}, ForceSingleClient: true, DisableCache: true, PipelineMultiplex: -1})
}

// Restart kills the server, and starts it from its last snapshot, if it has one.
func (v *ValkeyServer) Restart(t testing.TB) {
	t.Helper()
	require(t, v.private.restart())
	v.Do(t, "PING")
}

// Do runs a command, and gives its reply, or nil for none.
func (v *ValkeyServer) Do(t testing.TB, command ...string) any {
	t.Helper()
	reply, err := v.Client.Do(context.Background(), v.Client.B().Arbitrary(command[0]).Args(command[1:]...).ReadOnly()).ToAny() // so that it is retried
	if !errors.Is(err, valkey.Nil) {
		require(t, err)
	}
	return reply
}

// Strings gives the value of each key that starts with prefix and holds a string.
func (v *ValkeyServer) Strings(t testing.TB, prefix string) map[string]string {
	t.Helper()
	values := map[string]string{}
	for cursor, more := uint64(0), true; more; more = cursor != 0 {
		page, err := v.Client.Do(context.Background(), v.Client.B().Scan().Cursor(cursor).Count(1000).Build()).AsScanEntry()
		require(t, err)
		cursor = page.Cursor
		if len(page.Elements) == 0 {
			continue
		}
		for i, value := range v.Do(t, append([]string{"MGET"}, page.Elements...)...).([]any) {
			if text, ok := value.(string); ok && strings.HasPrefix(page.Elements[i], prefix) {
				values[page.Elements[i]] = text
			}
		}
	}
	return values
}
