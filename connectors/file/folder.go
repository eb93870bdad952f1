package file

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"tap/connectors"
	"tap/internal/spell"
)

// folder is an open data source. It holds no file open between calls.
type folder struct {
	path   string
	format format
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
}

var (
	_ connectors.Versioned      = (*folder)(nil)
	_ connectors.Zoned          = (*folder)(nil)
	_ connectors.AppendOnlySink = (*folder)(nil)
)

func connect(driver connectors.Driver, f format, config connectors.Config) (_ connectors.Conn, err error) {
	d := &folder{format: f, log: config.Log, quiet: quietTime, progress: map[string]progress{}}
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
	case err == nil && !info.IsDir(), missing && (tableOf(csvFormat{}, path) != "" || tableOf(jsonlFormat{}, path) != ""):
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

// tableOf names the table that a file holds. It is empty for a file of another
// kind, a hidden one, or the lock file of a spreadsheet.
func tableOf(f format, path string) string {
	name, extension := filepath.Base(path), filepath.Ext(path)
	if !slices.Contains(f.extensions(), strings.ToLower(extension)) || strings.HasPrefix(name, ".") || strings.HasPrefix(name, "~$") {
		return ""
	}
	return strings.TrimSuffix(name, extension)
}

func (d *folder) settingsOf(table string) settings {
	if s, own := d.byTable[table]; own {
		return s
	}
	return d.defaults
}

func (d *folder) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: filepath.Join(d.path, "*"+d.format.extensions()[0])}, nil
}

func (d *folder) Zone() *time.Location { return d.defaults.zone }

func (d *folder) Close() error { return nil }

func (d *folder) Tables(context.Context) ([]string, error) {
	_, tables, err := d.list()
	slices.Sort(tables)
	return slices.Compact(tables), err
}

// list gives the files' names, and the table of each.
func (d *folder) list() (files, tables []string, err error) {
	entries, err := os.ReadDir(d.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, connectors.Transient(err) // the whole folder may be being replaced
	}
	for _, entry := range entries {
		if table := tableOf(d.format, entry.Name()); table != "" && !entry.IsDir() {
			files, tables = append(files, entry.Name()), append(tables, table)
		}
	}
	return files, tables, err
}

// locate finds a table among the folder's entries, so no name leads out of it.
func (d *folder) locate(table string) (string, error) {
	files, tables, err := d.list()
	if err != nil {
		return "", err
	}
	i := slices.Index(tables, table)
	if i < 0 {
		hint := spell.Hint(strings.TrimSuffix(table, d.format.extensions()[0]), tables)
		return "", fmt.Errorf("%w: %s has no file %q%s", connectors.ErrNoTable, d.path, table+d.format.extensions()[0], hint)
	}
	if j := slices.Index(tables[i+1:], table); j >= 0 {
		return "", connectors.WithRemedy(fmt.Errorf("both %s and %s in %s are the table %q", files[i], files[i+1+j], d.path, table), "rename one of them")
	}
	return filepath.Join(d.path, files[i]), nil
}
