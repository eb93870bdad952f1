package connectors

import "context"

// WaitListener is told why a call is waiting for its server, and gives the
// function that says the wait is over.
type WaitListener func(cause string) (end func())

type waitListenerKey struct{}

// WithWaitListener lets the calls under ctx say why they wait.
func WithWaitListener(ctx context.Context, listener WaitListener) context.Context {
	return context.WithValue(ctx, waitListenerKey{}, listener)
}

// ReportWait tells the listener of ctx, if it has one.
func ReportWait(ctx context.Context, cause string) (end func()) {
	if listener, ok := ctx.Value(waitListenerKey{}).(WaitListener); ok {
		return listener(cause)
	}
	return func() {}
}
