package unwind

import (
	"fmt"

	"tap/connectors"
)

// Each of these is found when planning if the layout shows it, and else on a row.

const remedyKey = "name the fields that tell the rows apart with write_to(..., pk=[...])"

func errNotArray(path string, kind connectors.Kind) error {
	err := fmt.Errorf("%q is of type %s, not an array", path, kind)
	if kind == connectors.KindText {
		return connectors.WithRemedy(err, `if it holds JSON, put type_adjust([(%q, "Array")]) first`, path)
	}
	return err
}

func errWithinArray(path, parent string) error {
	return connectors.WithRemedy(fmt.Errorf("%q lies inside the array %q", path, parent), "unwind %q first, with embedded_unwind", parent)
}

func errSpreadClash(name string) error {
	return connectors.WithRemedy(fmt.Errorf("an element's field would be named %q, which the row already has", name),
		"choose another joiner, or rename that field first")
}

func errIndexClash(name string) error {
	return connectors.WithRemedy(fmt.Errorf("the index would be named %q, which the row already has", name), "choose another index_name")
}
