package stdlib

import (
	"context"

	"go.starlark.net/starlark"
)

type sleepKey struct{}

// WithoutSleep gives a context under which time.sleep does not wait, but calls instead.
func WithoutSleep(ctx context.Context, instead func(*starlark.Thread) error) context.Context {
	return context.WithValue(ctx, sleepKey{}, instead)
}
