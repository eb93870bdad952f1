package testserver

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"testing"
)

// TemporalServer is a development server that only one test uses.
type TemporalServer struct {
	Address string
	program string
	server  *server
}

// Temporal starts a server that has the default namespace and the given ones, with its data in memory.
func Temporal(t testing.TB, namespaces ...string) *TemporalServer {
	t.Helper()
	var flags []string
	for _, namespace := range namespaces {
		flags = append(flags, "--namespace", namespace)
	}
	return startTemporal(t, flags...)
}

// DurableTemporal starts a server whose data outlasts [TemporalServer.Crash].
func DurableTemporal(t testing.TB) *TemporalServer {
	t.Helper()
	return startTemporal(t, "--db-filename", filepath.Join(t.TempDir(), "temporal.db"))
}

// Crash kills the server. restart starts it on the same port.
func (s *TemporalServer) Crash(t testing.TB) (restart func()) {
	t.Helper()
	require(t, s.server.process.Kill())
	<-s.server.exited
	return func() { require(t, s.server.start()) }
}

func startTemporal(t testing.TB, flags ...string) *TemporalServer {
	t.Helper()
	program, err := findProgram("temporal", "temporal")
	require(t, err)
	s, err := newServer()
	require(t, err)
	temporal := &TemporalServer{Address: s.address, program: program, server: s}
	s.command = []string{program, "server", "start-dev", "--headless", "--ip", host, "--port", portOf(s.address), "--log-level", "error"}
	s.command = append(s.command, flags...)
	s.ready = func(ctx context.Context, address string) error {
		if err := accepting(ctx, address); err != nil {
			return err
		}
		_, err := temporal.run(ctx, "workflow", "count")
		return err
	}
	require(t, s.start())
	t.Cleanup(s.remove)
	return temporal
}

// JSON runs a command of Temporal's own client, and gives its output.
func (s *TemporalServer) JSON(t testing.TB, args ...string) []byte {
	t.Helper()
	output, err := s.run(t.Context(), args...)
	require(t, err)
	return output
}

func (s *TemporalServer) run(ctx context.Context, args ...string) ([]byte, error) {
	output, err := exec.CommandContext(ctx, s.program, append(args, "--address", s.Address, "--output", "json")...).Output()
	if failure, failed := err.(*exec.ExitError); failed { //nolint:errorlint // Output returns it bare
		err = fmt.Errorf("temporal %q: %w: %s", args, err, failure.Stderr)
	}
	return output, err
}
