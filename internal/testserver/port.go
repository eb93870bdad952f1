package testserver

import (
	"errors"
	"net"
	"syscall"
	"testing"

	"tap/internal/poll"
)

// reserveAddress finds a free port, and leaves a connection on it in TIME_WAIT.
// For a minute Linux then gives the port to nobody but a server that names it.
func reserveAddress() (string, error) {
	listener, err := net.Listen("tcp", net.JoinHostPort(host, "0"))
	if err != nil {
		return "", err
	}
	defer listener.Close()
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		return "", err
	}
	accepted, err := listener.Accept()
	if err == nil {
		err = accepted.Close() // the side that closes first is the one that waits
	}
	return listener.Addr().String(), errors.Join(err, client.Close())
}

// ListenAgain calls listen until its port is free. A program that another test is
// just starting has a copy of the port's last listener, until its exec.
func ListenAgain(t testing.TB, listen func() error) {
	t.Helper()
	var err error
	poll.Until(t, "the port to be free", func() bool {
		err = listen()
		return !errors.Is(err, syscall.EADDRINUSE)
	})
	if err != nil {
		t.Fatal(err)
	}
}

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
