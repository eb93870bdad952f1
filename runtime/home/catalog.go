package home

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"tap/connectors"
	"tap/internal/spell"
)

// ErrNotFound is wrapped by the error for a data source or flow that is not saved.
var ErrNotFound = errors.New("not found")

const maxNameLength = 200

// The kinds of catalog.
const (
	dataSourceKind = "data source"
	flowKind       = "flow"
)

// catalog is one reading of the saved data sources, or of the flows.
type catalog[T any] struct {
	kind string
	// command is the shell command that lists the items.
	command string
	// newest is the latest format that can be read.
	newest   int
	identify func(T) (id, name string)
	items    []T
	// unreadable holds the errors of the files that are missing from items.
	unreadable error
}

// read fills the catalog from the file that fileOf gives for each entry of dir.
func (c catalog[T]) read(h *Home, dir string, fileOf func(entry string) string) catalog[T] {
	entries, err := os.ReadDir(filepath.Join(h.dir, dir))
	if h.draft == nil || !errors.Is(err, fs.ErrNotExist) {
		c.unreadable = err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") {
			continue
		}
		var item T
		err := ReadFile(fileOf(filepath.Join(h.dir, dir, entry.Name())), c.newest, &item)
		if err == nil {
			c.items = append(c.items, item)
		} else if !errors.Is(err, fs.ErrNotExist) {
			c.unreadable = errors.Join(c.unreadable, err)
		}
	}
	if h.draft != nil {
		c.items = c.revised(h.draft)
	}
	slices.SortFunc(c.items, func(a, b T) int {
		_, first := c.identify(a)
		_, second := c.identify(b)
		return cmp.Compare(first, second)
	})
	return c
}

// find looks up a name or an id. An unreadable file matters only when nothing
// else matches, so that it does not hold up the rest of the home.
func (c catalog[T]) find(nameOrID string) (found T, err error) {
	names := make([]string, len(c.items))
	for i, item := range c.items {
		id, name := c.identify(item)
		if nameOrID == name || nameOrID == id {
			return item, nil
		}
		names[i] = name
	}
	if c.unreadable != nil {
		return found, c.unreadable
	}
	missing := fmt.Errorf("%s %q %w%s", c.kind, nameOrID, ErrNotFound, spell.Hint(nameOrID, names))
	return found, connectors.WithRemedy(missing, "%s lists the saved ones", c.command)
}

// idFor gives the id that name is saved under, or else an unused one. No name
// equals an id, so find is never ambiguous.
func (c catalog[T]) idFor(name string) (id string, saved bool, err error) {
	item, err := c.find(name)
	if errors.Is(err, ErrNotFound) {
		return c.unusedID(), false, nil
	} else if err != nil {
		return "", false, err
	}
	id, owner := c.identify(item)
	if owner != name {
		return "", false, fmt.Errorf("%q is the id of the %s %q; choose another name", name, c.kind, owner)
	}
	return id, true, nil
}

func (c catalog[T]) unusedID() string {
	for {
		var random [3]byte
		rand.Read(random[:])
		id := hex.EncodeToString(random[:])
		if _, err := c.find(id); err != nil {
			return id
		}
	}
}

func checkName(kind, name string) error {
	switch {
	case name == "":
		return fmt.Errorf("a %s needs a name", kind)
	case utf8.RuneCountInString(name) > maxNameLength:
		return fmt.Errorf("the name of a %s can have at most %d characters", kind, maxNameLength)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return fmt.Errorf("the %s name %q must be printable UTF-8 text", kind, name)
	case strings.TrimSpace(name) != name:
		return fmt.Errorf("the %s name %q must not start or end with a space", kind, name)
	}
	return nil
}
