package stdlib

import (
	"go.starlark.net/starlark"
	"go.starlark.net/syntax"
)

// Compare is Starlark's comparison or "in", except that a decimal compares by
// value with the other numbers.
func Compare(op syntax.Token, x, y starlark.Value) (starlark.Value, error) {
	if op == syntax.IN || op == syntax.NOT_IN {
		return compareMembers(op, x, y)
	}
	if isDecimal(x) != isDecimal(y) {
		left, leftOK := asDecimal(x)
		if right, ok := asDecimal(y); ok && leftOK {
			x, y = left, right
		}
	}
	result, err := starlark.Compare(op, x, y)
	return starlark.Bool(result), err
}

func compareMembers(op syntax.Token, x, container starlark.Value) (starlark.Value, error) {
	switch container.(type) {
	case *starlark.List, starlark.Tuple:
	case *starlark.Dict, *starlark.Set:
		if !isDecimal(x) {
			return starlark.Binary(op, x, container)
		}
	default:
		return starlark.Binary(op, x, container)
	}
	members := starlark.Iterate(container)
	defer members.Done()
	for member := starlark.Value(nil); members.Next(&member); {
		if equal, err := Compare(syntax.EQL, x, member); err != nil || equal == starlark.True {
			return starlark.Bool(op == syntax.IN), err
		}
	}
	return starlark.Bool(op == syntax.NOT_IN), nil
}
