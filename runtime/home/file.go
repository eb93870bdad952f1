package home

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"

	"tap/connectors"
)

type versioned struct {
	Version int `json:"version"`
}

// ReadFile decodes a JSON file whose "version" is at most newest. It refuses a
// field that it does not know, since ignoring one could change what a flow writes.
func ReadFile(path string, newest int, into any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var header versioned
	if err := json.Unmarshal(data, &header); err != nil {
		return damaged(path, err)
	}
	if header.Version > newest {
		newer := fmt.Errorf("%s has format version %d, and this tap reads up to %d", path, header.Version, newest)
		return connectors.WithRemedy(newer, "upgrade tap, or use another --home")
	}
	if header.Version < 1 {
		return damaged(path, errors.New("it has no format version"))
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(into); err != nil {
		return damaged(path, err)
	}
	return nil
}

func damaged(path string, cause error) error {
	return connectors.WithRemedy(fmt.Errorf("%s is damaged: %w", path, cause), "restore the file from a backup, or remove it")
}

// WriteFile stores value as JSON, through [Replace].
func WriteFile(path string, value any) error {
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("encode %s: %w", path, err)
	}
	return Replace(path, data.Bytes())
}

// Replace gives a private file new contents, atomically and durably.
func Replace(path string, data []byte) error {
	dir := filepath.Dir(path)
	if err := renameio.WriteFile(path, data, FileMode, renameio.WithTempDir(dir)); err != nil {
		return err
	}
	return syncDir(dir)
}

// File is the path of a file that is read and replaced whole.
type File string

// Load gives nil for a missing file.
func (f File) Load() ([]byte, error) {
	data, err := os.ReadFile(string(f))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

// Save is [Replace].
func (f File) Save(data []byte) error { return Replace(string(f), data) }

// RemoveDir removes a folder in one step, so that a crash never leaves half of
// it in place. It accepts a missing one.
func RemoveDir(dir string) error {
	parent := filepath.Dir(dir)
	trash := filepath.Join(parent, ".removed-"+filepath.Base(dir))
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(dir, trash); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return errors.Join(syncDir(parent), os.RemoveAll(trash))
}

func syncDir(dir string) error {
	folder, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
