package file

import (
	"cmp"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/decode"
	"tap/internal/spell"
)

// folder is an open data source. It holds no file open between calls.
type folder struct {
	path   string
	format *format
	log    *slog.Logger
	// defaults applies to the files that have no entry in byTable.
	defaults settings
	byTable  map[string]settings
	// quiet is how long a file must have been left alone before it is read.
	quiet time.Duration

	mu        sync.Mutex
	surveys   map[string]versionedSurvey
	sightings map[string]sighting
	progress  map[string]progress
	targets   map[string]*target
	// wasWritable has the tables that have been found in a writable file.
	wasWritable map[string]bool
}

var (
	_ connectors.Versioned      = (*folder)(nil)
	_ connectors.Zoned          = (*folder)(nil)
	_ connectors.AppendOnlySink = (*folder)(nil)
	_ connectors.JournalSink    = (*folder)(nil)
	_ connectors.TableManager   = (*folder)(nil)
	_ connectors.TargetChecker  = (*folder)(nil)
	_ connectors.TabularSink    = (*folder)(nil)
)

func connect(driver connectors.Driver, f *format, config connectors.Config) (_ connectors.Conn, err error) {
	d := &folder{format: f, log: config.Log, quiet: quietTime, progress: map[string]progress{}, wasWritable: map[string]bool{}}
	d.surveys, d.sightings, d.targets = map[string]versionedSurvey{}, map[string]sighting{}, map[string]*target{}
	if d.defaults, err = parseSettings(config.Options); err != nil {
		return nil, err
	}
	if d.byTable, err = parseTables(driver, config.Options); err != nil {
		return nil, err
	}
	if d.path, err = locateFolder(config.Options["path"], config.MustExist); err != nil {
		return nil, err
	}
	return d, nil
}

func locateFolder(path string, mustExist bool) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	info, err := os.Stat(path)
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err == nil && !info.IsDir(), missing && (entryOf(csvFormat, path).table != "" || entryOf(jsonlFormat, path).table != ""):
		err = connectors.WithRemedy(fmt.Errorf("%s is not a folder", path), "set path to %s; each file in it is a table, named without its extension", filepath.Dir(path))
	case missing && mustExist:
		err = connectors.WithRemedy(fmt.Errorf("the folder %s does not exist", path), "correct the path, or create the folder")
	case missing:
		err = os.MkdirAll(path, 0o777)
	}
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(path)
}

func (d *folder) settingsOf(table string) settings {
	if s, own := d.byTable[table]; own {
		return s
	}
	return d.defaults
}

func (d *folder) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: filepath.Join(d.path, "*"+d.format.extensions[0])}, nil
}

func (d *folder) Zone() *time.Location { return d.defaults.zone }

func (d *folder) Close() error { return nil }

func (d *folder) Tables(context.Context) ([]string, error) {
	entries, err := d.list()
	return tablesOf(slices.DeleteFunc(entries, func(e entry) bool {
		_, isNamed := d.byTable[e.table]
		return !isNamed && !e.isListed(d.path)
	})), err
}

func tablesOf(entries []entry) []string {
	var tables []string
	for _, e := range entries {
		tables = append(tables, e.table)
	}
	slices.Sort(tables)
	return slices.Compact(tables)
}

func (d *folder) list() (entries []entry, err error) {
	files, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, connectors.Transient(err) // the whole folder may be being replaced
	}
	for _, file := range files {
		if e := entryOf(d.format, file.Name()); e.table != "" && !file.IsDir() {
			entries = append(entries, e)
		}
	}
	return entries, err
}

// locate finds a table among the folder's entries, so no name leads out of it.
// A writable file hides the others of its name, even while it is missing: the
// workbook beside an export, or an old archive, must not stand in for it.
func (d *folder) locate(table string, toWrite bool) (string, error) {
	entries, err := d.list()
	if err != nil {
		return "", err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if slices.ContainsFunc(entries, func(e entry) bool { return e.table == table && e.isWritable }) {
		d.wasWritable[table] = true
	}
	if toWrite || d.wasWritable[table] {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.table == table && !e.isWritable })
	}
	found := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return e.table != table })
	switch len(found) {
	case 0:
		hint := spell.Hint(cmp.Or(entryOf(d.format, table).table, table), tablesOf(entries))
		return "", fmt.Errorf("%w: %s has no file %q%s", connectors.ErrNoTable, d.path, table+d.format.extensions[0], hint)
	case 1:
		return filepath.Join(d.path, found[0].name), nil
	default:
		return "", connectors.WithRemedy(fmt.Errorf("both %s and %s in %s are the table %q", found[0].name, found[1].name, d.path, table), "rename one of them")
	}
}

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
func entryOf(f *format, path string) entry {
	e := entry{name: filepath.Base(path)}
	stem := e.name
	e.isGzip = strings.EqualFold(filepath.Ext(stem), ".gz")
	if e.isGzip {
		stem = stem[:len(stem)-len(".gz")]
	}
	e.extension = strings.ToLower(filepath.Ext(stem))
	isOwn := slices.Contains(f.extensions, e.extension)
	isRead := isOwn || slices.Contains(f.readOnly, e.extension) && (!e.isWorkbook() || !e.isGzip)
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
