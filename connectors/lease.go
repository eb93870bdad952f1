package connectors

import (
	"context"
	"errors"
)

// LeaseTable is where a target's database keeps its leases, one for each flow
// that writes there. [Conn.Tables] leaves it out.
const LeaseTable = "_tap_leases"

// ErrLeaseLost is wrapped by the error of a swap or a write that finds another lease than its own.
var ErrLeaseLost = errors.New("the flow's lease on the target has changed")

// ErrNoLeases is wrapped, with the remedy, where the account may neither use nor create [LeaseTable].
var ErrNoLeases = errors.New("the account cannot keep a lease in the target's database")

// Lease is a flow's record in a database that it writes. It says who may write,
// and how far the flow had come, so it also shows a database or a home that has
// gone back in time. The zero Lease stands for none.
type Lease struct {
	// Epoch is the fencing token. It grows each time that the flow connects.
	Epoch int64 `json:"epoch"`
	// Sequence grows as rows are written.
	Sequence int64 `json:"sequence"`
	// Nonce is random and at most 32 characters, so no two swaps that succeed store equal leases.
	Nonce string `json:"nonce"`
}

// Leaser is a sink that lets one writer of a flow in at a time. A flow is named
// by its id, as in [LogRequest.Consumer], and a connection serves one flow.
type Leaser interface {
	Sink
	// Lease reads a flow's lease, as of every swap that has returned. It waits
	// for no lock and creates nothing. With no table or no entry, it gives the zero Lease.
	Lease(ctx context.Context, flow string) (Lease, error)
	// SwapLease durably replaces the flow's lease by next if it is still old, and
	// else wraps ErrLeaseLost. It creates LeaseTable if need be, and a zero next
	// removes the entry. No write of this connection is under way during the call.
	//
	// A swap to a new epoch ends the transactions that earlier epochs left open,
	// without waiting for their clients. Once it has returned, no write of an
	// earlier epoch takes effect, however late it arrives, and this connection's
	// own writes belong to the new one: after a later epoch has begun, Write,
	// Clear, Drop and Alter wrap ErrLeaseLost. They may also do so when the entry
	// is gone or older. A connection that has swapped no lease writes unfenced.
	SwapLease(ctx context.Context, flow string, old, next Lease) error
}
