package testserver

import (
	"errors"
	"net"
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

func portOf(address string) string {
	_, port, _ := net.SplitHostPort(address)
	return port
}
