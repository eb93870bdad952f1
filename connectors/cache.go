package connectors

import "context"

// Cache is a sink that is expected to lose what it was given, as when it is flushed or
// restarted. A flow fills its tables again whenever that happens, and never takes one for dropped.
type Cache interface {
	ReadBackSink
	// Claim makes this connection the flow's only writer of a table, which it creates if
	// need be. Once it has returned, no write of the flow's earlier connections takes effect.
	// last is the [Claim.Note] of the flow's last claim, or nil.
	Claim(ctx context.Context, flow, table string, last []byte) (Claim, error)
	// CheckClaim wraps ErrLeaseLost if the table may have lost writes since it was
	// claimed, as Write may do too. The next Claim says how.
	CheckClaim(ctx context.Context, table string) error
	// Evicts reports whether the server may drop any row to make room, so that a missing one is no fault.
	Evicts(ctx context.Context) (bool, error)
}

// Claim is what has become of a [Cache]'s table, or of a [Topic], since the flow last asked. With no flag set, it has lost no writes.
type Claim struct {
	// Note is versioned, and for the next claim.
	Note []byte
	// Emptied means that the flow's rows are gone, and RolledBack that they may be those of an earlier time.
	Emptied, RolledBack bool
	// Overwritten means that a topic has messages from elsewhere after one of this connection's.
	Overwritten bool
}

// Evicts is that of a [Cache]. Any other sink keeps its rows.
func Evicts(ctx context.Context, sink Sink) (bool, error) {
	if cache, ok := sink.(Cache); ok {
		return cache.Evicts(ctx)
	}
	return false, nil
}
