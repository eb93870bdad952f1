package file

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"tap/connectors"
)

const (
	noteVersion = 1
	// noteBytes is one disk sector, so that a note is overwritten whole or not at all.
	noteBytes = 512
	// markBytes is how much of a file a mark is recognised by.
	markBytes = 4096
)

// note is kept beside a file that tap writes. It is also the file's lock.
type note struct {
	Version int `json:"version"`
	// ID is new whenever somebody else replaces the file.
	ID string `json:"id"`
	// Adopted means that the header is somebody else's.
	Adopted bool `json:"adopted,omitempty"`
	// Marks has a second entry while the file is being replaced, so that it is
	// recognised on either side of a crash.
	Marks []mark `json:"marks"`
}

// mark is a durable line end. A file that still has it is ours from there on.
type mark struct {
	Length   int64  `json:"length"`
	Checksum uint32 `json:"checksum"`
	// Latest, unless zero, is the greatest sequence number or start of a version in a journal up to here.
	Latest int64 `json:"latest,omitempty"`
}

func markAt(file io.ReaderAt, length int64) (mark, error) {
	before := make([]byte, min(length, markBytes))
	_, err := file.ReadAt(before, length-int64(len(before)))
	return mark{Length: length, Checksum: crc32.ChecksumIEEE(before)}, err
}

// markIn finds the note's mark in a file.
func (n note) markIn(file io.ReaderAt) (mark, bool, error) {
	for _, m := range n.Marks {
		if found, err := markAt(file, m.Length); err != nil && !errors.Is(err, io.EOF) {
			return m, false, err
		} else if err == nil && found.Checksum == m.Checksum {
			return m, true, nil
		}
	}
	return mark{}, false, nil
}

func (o *output) notePath() string {
	return filepath.Join(filepath.Dir(o.path), "."+filepath.Base(o.path)+".tap")
}

// loadNote gives a note with no marks for a file that tap has not written.
func (o *output) loadNote() (note, error) {
	var n note
	text, err := os.ReadFile(o.notePath())
	if err != nil || len(text) == 0 {
		return n, err
	}
	if err := json.Unmarshal(text, &n); err != nil || n.Version != noteVersion {
		return n, connectors.WithRemedy(fmt.Errorf("%s is damaged, or from a newer version of tap", o.notePath()), "upgrade tap, or remove that file and reset the flow")
	}
	return n, nil
}

// saveNote need not be durable to move a mark on, since the older one stays true.
func (o *output) saveNote(n note, durable bool) error {
	n.Version = noteVersion
	text, err := json.Marshal(n)
	if err != nil {
		return err
	}
	file, err := os.OpenFile(o.notePath(), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	if _, err = file.Write(append(text, bytes.Repeat([]byte(" "), noteBytes-len(text))...)); err == nil && durable {
		err = file.Sync()
	}
	return errors.Join(err, file.Close())
}
