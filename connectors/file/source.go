package file

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"tap/connectors"
	"tap/internal/spell"
)

// input is one version of a file, which can be read from the start any number of times.
type input struct {
	settings
	entry
	log *slog.Logger
	// open is for a file of text, and openSheet for a workbook.
	open      func() *lines
	openSheet func(line int) (rowSource, error)
}

// rowSource gives the rows of a CSV file or a sheet.
type rowSource interface {
	// next gives the next row, which may be blank, or io.EOF.
	next() (record, error)
	// fault places a cause in the row that was just read.
	fault(line int, cause error) error
}

// rows starts at a line, whatever those before it hold.
func (in input) rows(line int, delimiter string) (rowSource, error) {
	if in.isWorkbook() {
		return in.openSheet(line)
	}
	return recordsFrom(in.open(), line, delimiter)
}

type versionedSurvey struct {
	survey
	version string
}

// sighting is the last version of a file that was seen.
type sighting struct {
	version   string
	isMissing bool
}

// Version stays the same while a file that it has seen is missing, so that a
// flow keeps its rows and goes on when the next file comes.
func (d *folder) Version(ctx context.Context, table string) (string, error) {
	path, _, err := d.find(ctx, table)
	var present string
	if err == nil {
		present, err = d.versionOf(table, path)
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	last, seen := d.sightings[table]
	switch {
	case err == nil:
		d.sightings[table] = sighting{version: present}
	case seen && (errors.Is(err, connectors.ErrNoTable) || errors.Is(err, fs.ErrNotExist)):
		if !last.isMissing {
			d.log.Warn("the file is missing, so its rows are kept until it is back", "folder", d.path, "table", table)
		}
		d.sightings[table] = sighting{last.version, true}
		return last.version, nil
	}
	return present, err
}

// versionOf also changes when a writer closes a file, and so finishes its last line.
func (d *folder) versionOf(table, path string) (string, error) {
	present, err := version(path)
	if err != nil {
		return "", err
	}
	found, err := d.shapeOf(table, path, present)
	return found.rowsVersion(), err
}

// withSurvey opens a table's file for the time of use. If canWait is set, it refuses one that may be unfinished.
func (d *folder) withSurvey(ctx context.Context, table string, canWait bool, use func(*steadyFile, input, survey) error) error {
	file, err := d.openSteady(ctx, table)
	if err != nil {
		return err
	}
	defer file.Close()
	if file.shape, err = d.shapeOf(table, file.Name(), file.version); err != nil {
		return file.explain(connectors.Transient(err))
	}
	if canWait {
		if err := d.admit(table, file); err != nil {
			return err
		}
	}
	s := d.settingsOf(table)
	in := input{settings: s, entry: entryOf(d.format, file.Name()), log: d.log.With("file", file.Name())}
	content := func() *io.SectionReader { return io.NewSectionReader(file, 0, file.info.Size()) }
	in.open = func() *lines {
		l := decodedLines(ctx, in.unpack(content()), s)
		l.dropsTail = file.shape.isTorn()
		return l
	}
	var book *workbook
	defer func() { book.close() }()
	in.openSheet = func(line int) (_ rowSource, err error) {
		if book == nil {
			if book, err = openWorkbook(ctx, content(), s); err != nil {
				return nil, err
			}
		}
		return book.rowsFrom(ctx, line)
	}
	if in.isWorkbook() {
		in.delimiter, in.escapesFormulas = "", false
	}
	d.mu.Lock()
	known := d.surveys[table]
	d.mu.Unlock()
	if known.version != file.shape.rowsVersion() {
		found, err := d.format.survey(in)
		if err := file.explain(err); err != nil {
			return err
		}
		if book != nil && book.SheetCount > 1 && s.sheet == "" {
			in.log.Warn("the workbook has several sheets, and the first is read; the option sheet chooses one", "sheet", book.sheet)
		}
		known = versionedSurvey{found, file.shape.rowsVersion()}
		d.mu.Lock()
		d.surveys[table] = known
		d.mu.Unlock()
	}
	return use(file, in, known.survey)
}

func (d *folder) Describe(ctx context.Context, name string) (connectors.Table, error) {
	table := connectors.Table{Name: name, Sequential: true, Open: !d.Tabular()}
	err := d.withSurvey(ctx, name, false, func(file *steadyFile, in input, found survey) (err error) {
		if table.Columns, err = found.columns(); err == nil && len(table.Columns) > 0 {
			err = d.checkStatedNames(in.settings, connectors.ColumnNames(table.Columns))
		} else if err == nil && found.count() == 0 {
			table.Columns = d.statedColumns(in.settings)
		}
		table.Key, table.KeyDeclared = in.key, len(in.key) > 0
		return file.explain(err)
	})
	for i := range table.Columns {
		table.Columns[i].Driver = d.format.name
		table.Columns[i].Nullable = !slices.Contains(table.Key, table.Columns[i].Name)
	}
	return table, err
}

// ownTypes lists the columns that are given a type for this very file. A type
// for the whole folder may be meant for another.
func (d *folder) ownTypes(s settings) []string {
	if entries, _ := d.list(); s.ownTypes || len(tablesOf(entries)) == 1 {
		return slices.Sorted(maps.Keys(s.types))
	}
	return nil
}

// statedColumns is what the options say of a file that has no row to show its fields.
func (d *folder) statedColumns(s settings) (columns []connectors.Column) {
	for _, name := range slices.Concat(s.key, d.ownTypes(s)) {
		if kind, isStated := s.types[name]; isStated && connectors.ColumnIndex(columns, name) < 0 {
			columns = append(columns, newColumn(name, kind))
		}
	}
	return columns
}

// checkStatedNames refuses an option that names no column.
func (d *folder) checkStatedNames(s settings, names []string) error {
	var findings connectors.Findings
	check := func(option string, stated []string) {
		for _, name := range stated {
			if !slices.Contains(names, name) {
				findings.Refuse(connectors.WithRemedy(fmt.Errorf("there is no column %q, which %s names%s", name, option, spell.Hint(name, names)),
					`the columns are %.300s; for one file alone, set %s under "tables"`, strings.Join(names, ", "), option))
			}
		}
	}
	check("key_properties", s.key)
	check("types", d.ownTypes(s))
	return findings.Err()
}

func (d *folder) Count(ctx context.Context, table string, _ bool) (count int64, err error) {
	err = d.withSurvey(ctx, table, false, func(_ *steadyFile, _ input, found survey) error {
		count = found.count()
		return nil
	})
	return count, err
}

func (d *folder) Fetch(context.Context, connectors.Table, []connectors.Key) ([]connectors.Record, error) {
	return nil, errors.New("a file cannot be read by key")
}

// Scan sends a batch only once it has seen that the file is still the one it surveyed.
func (d *folder) Scan(ctx context.Context, request connectors.ScanRequest, emit func([]connectors.Record) error) (connectors.Cursor, error) {
	return nil, d.withSurvey(ctx, request.Table.Name, request.CanWait, func(file *steadyFile, in input, found survey) error {
		var batch []connectors.Record
		var size int
		var sendErr error
		send := func() error {
			if sendErr = file.check(); sendErr == nil && len(batch) > 0 {
				sendErr = emit(batch)
			}
			batch, size = nil, 0
			return sendErr
		}
		err := found.read(in, request.Table, func(row connectors.Record) error {
			batch, size = append(batch, row), size+row.Size()
			if len(batch) == request.BatchRows || size >= connectors.MaxBatchBytes {
				return send()
			}
			return nil
		})
		if sendErr != nil {
			return sendErr
		} else if err != nil {
			return file.explain(err)
		}
		return send()
	})
}
