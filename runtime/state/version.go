package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/renameio/v2"

	"tap/connectors"
)

// version is the format of everything in a store, the engine's entries included.
const version = "1"

// versionFile lies beside Pebble's files, since to open Pebble is to rewrite them.
const versionFile = "VERSION"

// prepare makes the folder of a new store, and refuses one of another format untouched.
func prepare(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, versionFile)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return renameio.WriteFile(path, []byte(version+"\n"), 0o600, renameio.WithTempDir(dir))
	} else if err != nil {
		return err
	}
	if found := strings.TrimSpace(string(text)); found != version {
		return connectors.WithRemedy(fmt.Errorf("it has format %.20q, and this tap reads format %q", found, version), "use a newer tap, or reset the flow")
	}
	return nil
}
