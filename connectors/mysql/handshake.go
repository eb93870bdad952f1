package mysql

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"slices"

	wire "github.com/go-mysql-org/go-mysql/mysql"

	"tap/connectors"
	"tap/connectors/internal/tlsoption"
)

// A packet starts with three bytes of length and a sequence number.
const (
	sequenceAt = 3
	headerSize = 4
	// tlsRequestSize is how much of the client's first packet is sent ahead to ask for TLS.
	tlsRequestSize = 32
)

// handshake stands between the client library and the socket while it signs in.
// The library can only require TLS or do without, and gives the password itself
// to any server that asks. So TLS is begun here, where the server's requests can
// be seen. The library writes one whole packet at a time.
type handshake struct {
	// Conn is the socket, or the TLS connection over it.
	net.Conn
	policy tlsoption.Policy
	// encrypted says that all but the greeting goes through TLS.
	encrypted bool
	// ahead is 1 once the request for TLS has taken a sequence number, which the library does not know.
	ahead  byte
	unread []byte
	// refusal is why the handshake was broken off. The library keeps only the text of an error.
	refusal error
}

// greet reads the server's greeting, and decides on TLS.
func greet(socket net.Conn, policy tlsoption.Policy) (*handshake, error) {
	h := &handshake{Conn: socket, policy: policy}
	var err error
	if h.unread, err = h.readPacket(); err != nil {
		return nil, err
	}
	const capabilitiesAt = 13 // after the version: an id, the start of the salt, and a filler
	greeting := h.unread[headerSize:]
	_, rest, _ := bytes.Cut(greeting, []byte{0})
	if len(rest) < capabilitiesAt+2 || greeting[0] != wire.ClassicProtocolVersion {
		// It is a refusal, which the library reads before it sends anything.
		if len(greeting) > 3 && greeting[0] == wire.ERR_HEADER {
			return h, nil
		}
		return nil, errNotMySQL
	}
	offered := uint32(binary.LittleEndian.Uint16(rest[capabilitiesAt:]))&wire.CLIENT_SSL != 0
	if policy.Config != nil && !policy.Optional && !offered {
		return nil, errNoTLS
	}
	h.encrypted = policy.Config != nil && offered
	return h, nil
}

// network is what the library is told. On "unix" it takes the connection for
// private, as the server does with TLS, and exchanges no RSA key.
func (h *handshake) network() string {
	if h.encrypted {
		return "unix"
	}
	return h.RemoteAddr().Network()
}

func (h *handshake) readPacket() ([]byte, error) {
	header := make([]byte, headerSize)
	if _, err := io.ReadFull(h.Conn, header); err != nil {
		return nil, err
	}
	packet := append(header, make([]byte, wire.FixedLengthInt(header[:sequenceAt]))...)
	packet[sequenceAt] -= h.ahead
	_, err := io.ReadFull(h.Conn, packet[headerSize:])
	return packet, err
}

func (h *handshake) Read(into []byte) (int, error) {
	if len(h.unread) == 0 {
		packet, err := h.readPacket()
		if err != nil {
			return 0, err
		}
		h.refusal = h.checkRequest(packet[headerSize:])
		if h.refusal != nil {
			return 0, h.refusal
		}
		h.unread = packet
	}
	n := copy(into, h.unread)
	h.unread = h.unread[n:]
	return n, nil
}

// checkRequest refuses a switch to a way of signing in that is unknown, or unsafe here.
func (h *handshake) checkRequest(request []byte) error {
	if len(request) == 0 || request[0] != wire.EOF_HEADER {
		return nil
	}
	plugin, _, _ := bytes.Cut(request[1:], []byte{0})
	switch string(plugin) {
	case wire.AUTH_NATIVE_PASSWORD, wire.AUTH_CACHING_SHA2_PASSWORD, wire.AUTH_SHA256_PASSWORD, wire.AUTH_MARIADB_ED25519:
		return nil
	case wire.AUTH_CLEAR_PASSWORD:
		if h.policy.State(h.encrypted) == connectors.TLSVerified || h.RemoteAddr().Network() == "unix" {
			return nil
		}
		return connectors.WithRemedy(fmt.Errorf("%w: the server asks for the password itself (%s), which is sent only inside verified TLS or a Unix socket", errSignIn, plugin),
			`add "tls": True to the data source, with tls_ca if the system does not trust the issuer, or set host to the socket's path`)
	default:
		return connectors.WithRemedy(fmt.Errorf("%w: the server asks for the authentication plugin %.64q, which is not supported", errSignIn, plugin),
			"use an account with a password of the server's own; for MariaDB's PAM, set pam_use_cleartext_plugin")
	}
}

func (h *handshake) Write(packet []byte) (int, error) {
	packet = slices.Clone(packet)
	if h.encrypted && h.ahead == 0 {
		capabilities := packet[headerSize:]
		binary.LittleEndian.PutUint32(capabilities, binary.LittleEndian.Uint32(capabilities)|wire.CLIENT_SSL)
		h.refusal = h.beginTLS(packet)
		if h.refusal != nil {
			return 0, h.refusal
		}
	}
	packet[sequenceAt] += h.ahead
	return h.Conn.Write(packet)
}

func (h *handshake) beginTLS(first []byte) error {
	request := slices.Concat([]byte{tlsRequestSize, 0, 0}, first[sequenceAt:headerSize+tlsRequestSize])
	if _, err := h.Conn.Write(request); err != nil {
		return err
	}
	secure := tls.Client(h.Conn, h.policy.Config)
	h.Conn, h.ahead = secure, 1
	return secure.Handshake()
}
