package connectors

// TLSState is how well a connection is protected.
type TLSState string

// The states. Unverified TLS hides the traffic, but any server could be at its other end.
const (
	TLSOff        TLSState = "off"
	TLSUnverified TLSState = "unverified"
	TLSVerified   TLSState = "verified"
)

// TLSReporter is a connection to a server that may or may not use TLS.
type TLSReporter interface {
	// TLS is what connecting agreed on with the server.
	TLS() TLSState
}
