package js

import (
	"errors"
	"fmt"

	"github.com/dop251/goja"

	"tap/runtime/node/js/internal/source"
)

// explain turns an error out of goja into one with the user's line. It may run
// the toString of what was thrown, so it belongs inside a goja call.
func explain(err error) error {
	thrown, ok := err.(*goja.Exception) //nolint:errorlint // errors.As would run script code in Unwrap
	if !ok {
		return explainEscape(err)
	}
	if fromHelper := thrown.Unwrap(); fromHelper != nil {
		return atLine(thrown.Stack(), fromHelper)
	}
	const longest = 1000
	return atLine(thrown.Stack(), fmt.Errorf("%.*s", longest, thrown.Value().String()))
}

// explainEscape is explain for outside a goja call, and runs no script code.
func explainEscape(err error) error {
	switch err := err.(type) { //nolint:errorlint // errors.As would run script code in Unwrap
	case *goja.InterruptedError:
		return atLine(err.Stack(), err.Unwrap())
	case *goja.StackOverflowError:
		return atLine(err.Stack(), fmt.Errorf("calls are nested more than %d deep; does a function call itself without end?", maxCallDepth))
	case *goja.Exception:
		return atLine(err.Stack(), errors.New("the script threw a value that cannot be shown"))
	default:
		return err
	}
}

// atLine names the innermost line of the user's code.
func atLine(stack []goja.StackFrame, cause error) error {
	for _, frame := range stack {
		if frame.SrcName() == source.Name {
			return fmt.Errorf("line %d: %w", frame.Position().Line, cause)
		}
	}
	return cause
}
