package file

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/decode"
)

// entry is a file that holds a table.
type entry struct {
	name, table string
	// extension is in lower case, and leaves out ".gz".
	extension string
	isGzip    bool
	// isWritable files have one of the format's own extensions, and are not compressed.
	isWritable bool
}

// entryOf gives no table for a file of another kind, a hidden one, or the lock file of a spreadsheet.
func entryOf(f format, path string) entry {
	e := entry{name: filepath.Base(path)}
	stem := e.name
	if e.isGzip = strings.EqualFold(filepath.Ext(stem), ".gz"); e.isGzip {
		stem = stem[:len(stem)-len(".gz")]
	}
	e.extension = strings.ToLower(filepath.Ext(stem))
	isOwn := slices.Contains(f.extensions(), e.extension)
	isRead := isOwn || slices.Contains(f.readOnlyExtensions(), e.extension) && (!e.isWorkbook() || !e.isGzip)
	if isRead && !strings.HasPrefix(stem, ".") && !strings.HasPrefix(stem, "~$") {
		e.table, e.isWritable = strings.TrimSuffix(stem, filepath.Ext(stem)), isOwn && !e.isGzip
	}
	return e
}

func (e entry) isWorkbook() bool { return e.extension == ".xlsx" }

// isListed keeps a README.txt or a package.json out of a folder's list of tables.
func (e entry) isListed(folder string) bool {
	if e.extension != ".txt" && e.extension != ".json" {
		return true
	}
	file, err := openWithoutWaiting(filepath.Join(folder, e.name))
	if err != nil {
		return false
	}
	defer file.Close()
	// Unlike Read, ReadAt fails on a named pipe.
	start, _ := io.ReadAll(io.LimitReader(decode.UTF8(e.unpack(io.NewSectionReader(file, 0, headBytes))), 4096))
	if e.extension == ".json" {
		return isArray(start)
	}
	first, _, _ := strings.Cut(string(start), "\n")
	return strings.Contains(strings.TrimSpace(first), "\t")
}

func (e entry) unpack(r io.Reader) io.Reader {
	if e.isGzip {
		return &gunzip{packed: r}
	}
	return r
}

// gunzip words the faults of compressed data for the user.
type gunzip struct {
	packed io.Reader
	reader *gzip.Reader
}

func (g *gunzip) Read(p []byte) (n int, err error) {
	if g.reader == nil {
		g.reader, err = gzip.NewReader(g.packed)
	}
	if err == nil {
		n, err = g.reader.Read(p)
	}
	switch {
	case err == nil, errors.Is(err, io.EOF) && g.reader != nil:
		return n, err
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return n, connectors.Transient(errors.New("the gzip data breaks off before its end"))
	default:
		return n, connectors.WithRemedy(fmt.Errorf("the file is damaged, or not compressed with gzip: %w", err), "make it again, or take .gz off its name if it is plain text")
	}
}
