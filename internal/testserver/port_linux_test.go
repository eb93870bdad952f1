package testserver

import (
	"net"
	"testing"

	"tap/internal/expect"
)

func TestAReservedPortGoesOnlyToAServerThatNamesIt(t *testing.T) {
	listen := func(address string) string {
		listener, err := net.Listen("tcp", address)
		expect.NoError(t, err)
		defer listener.Close()
		return listener.Addr().String()
	}
	reserved := map[string]bool{}
	for range 20 {
		address, err := reserveAddress()
		expect.NoError(t, err)
		reserved[listen(address)] = true
	}
	for range 5000 {
		if address := listen(net.JoinHostPort(host, "0")); reserved[address] {
			t.Fatalf("%s was handed out again", address)
		}
	}
}
