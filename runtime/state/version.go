package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/renameio/v2"

	"tap/connectors"
)

// Format is the version of everything in a store, the engine's entries included.
type Format int

// The formats. A new store has the last.
const (
	// FormatIndexed has an index entry for every child row and every use of a join key.
	FormatIndexed Format = iota + 1
	// FormatLean leaves out those that follow from a row's own key.
	FormatLean
)

// versionFile lies beside Pebble's files, since to open Pebble is to rewrite them.
const versionFile = "VERSION"

// prepare makes the folder of a new store, and refuses one of another format untouched.
func prepare(dir string) (Format, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	path := filepath.Join(dir, versionFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return FormatLean, renameio.WriteFile(path, fmt.Appendln(nil, FormatLean), 0o600, renameio.WithTempDir(dir))
	} else if err != nil {
		return 0, err
	}
	found := strings.TrimSpace(string(text))
	number, err := strconv.Atoi(found)
	if format := Format(number); err == nil && format >= FormatIndexed && format <= FormatLean {
		return format, nil
	}
	return 0, connectors.WithRemedy(fmt.Errorf("it has format %.20q, and this tap reads formats up to %d", found, FormatLean), "use a newer tap, or reset the flow")
}
