package lookup

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
)

// maxFormBytes is about the most that [forms] carries from one batch to the next.
const maxFormBytes = 16 << 20

// errUnfolded means that a call has changed nothing, because it needs text that
// only the source can fold. The caller has [forms.resolve] fetch it, and calls again.
var errUnfolded = errors.New("a join key has not been folded yet")

// forms turns values into the form in which their database compares them. It
// notes those that need the server, and remembers its answers. The zero value is ready for use.
type forms struct {
	known  map[foldedText]connectors.Value
	bytes  int
	wanted map[*connectors.Folder]map[string]bool
	// misses counts the times that a value has been wanted.
	misses int
}

type foldedText struct {
	folder *connectors.Folder
	text   string
}

// fold gives the folded form of a key, or false if it matches nothing or a part of it is wanted.
func (f *forms) fold(folders []connectors.Folder, key connectors.Key) (connectors.Key, bool) {
	if folders == nil || key.HasNull() {
		return key, !key.HasNull()
	}
	folded := make(connectors.Key, len(key))
	for i, v := range key {
		var done bool
		if folded[i], done = folders[i].Try(v); !done {
			folded[i] = f.recall(foldedText{&folders[i], v.Text()})
		}
	}
	return folded, !folded.HasNull()
}

// recall gives null for text that is not known yet.
func (f *forms) recall(of foldedText) connectors.Value {
	v, known := f.known[of]
	if known {
		return v
	}
	if f.wanted == nil {
		f.wanted = map[*connectors.Folder]map[string]bool{}
	}
	if f.wanted[of.folder] == nil {
		f.wanted[of.folder] = map[string]bool{}
	}
	f.wanted[of.folder][of.text] = true
	f.misses++
	return v
}

// resolve asks the sources for all that is wanted. It is this package's only I/O.
func (f *forms) resolve(ctx context.Context) error {
	if f.known == nil {
		f.known = map[foldedText]connectors.Value{}
	}
	for folder, wanted := range f.wanted {
		texts := slices.Collect(maps.Keys(wanted))
		folded, err := folder.Remote(ctx, texts)
		if err != nil {
			return err
		}
		for i, text := range texts {
			// A row's text may share its memory with many others.
			f.known[foldedText{folder, strings.Clone(text)}] = folded[i]
			f.bytes += entryOverhead + len(text) + folded[i].Size()
		}
		delete(f.wanted, folder)
	}
	return nil
}

// trim bounds what is remembered. It is called between batches.
func (f *forms) trim() {
	if f.bytes > maxFormBytes {
		f.known, f.bytes = nil, 0
	}
}
