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

// CurrentFormat is that of a new store. Package migrate brings an earlier one up to it.
const CurrentFormat Format = 2

// versionFile lies beside Pebble's files, since to open Pebble is to rewrite them.
const versionFile = "VERSION"

// prepare makes the folder of a new store, and refuses one of another format untouched.
func prepare(dir string) (Format, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return 0, err
	}
	text, err := os.ReadFile(filepath.Join(dir, versionFile))
	if errors.Is(err, fs.ErrNotExist) {
		return CurrentFormat, markCurrent(dir)
	} else if err != nil {
		return 0, err
	}
	found := strings.TrimSpace(string(text))
	number, err := strconv.Atoi(found)
	if format := Format(number); err == nil && format >= 1 && format <= CurrentFormat {
		return format, nil
	}
	return 0, connectors.WithRemedy(fmt.Errorf("it has format %.20q, and this tap reads formats up to %d", found, CurrentFormat), "use a newer tap, or reset the flow")
}

func markCurrent(dir string) error {
	return renameio.WriteFile(filepath.Join(dir, versionFile), fmt.Appendln(nil, CurrentFormat), 0o600, renameio.WithTempDir(dir))
}

// Format is that of the store's entries.
func (s *Store) Format() Format { return s.format }

// MarkCurrent says that every entry has been brought to [CurrentFormat].
func (s *Store) MarkCurrent() error {
	if err := markCurrent(s.dir); err != nil {
		return fmt.Errorf("write state: %w", err)
	}
	s.format = CurrentFormat
	return nil
}
