package file

import (
	"archive/zip"
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"tap/connectors"
	"tap/internal/spell"
)

// The limits of a workbook. Ordinary ones unpack to 5 to 20 times their size.
const (
	maxWorkbookBytes = 256 << 20
	// maxPartBytes bounds what excelize holds in memory whole, such as the styles.
	maxPartBytes = 32 << 20
	// maxRatio applies to a workbook that unpacks to more than smallWorkbookBytes.
	maxRatio           = 100
	smallWorkbookBytes = 8 << 20
	maxSheetRowBytes   = 4 << 20
	// maxSheetCells counts the empty cells too.
	maxSheetCells = 50_000_000
)

// workbook is an open .xlsx file, and the sheet that holds its table.
type workbook struct {
	*excelize.File
	sheet string
	part  *zip.File
	// width is the number of columns that the sheet's first rows use.
	width       int
	is1904      bool
	decimalMark string
	formats     map[int]numberFormat
	cursors     []*excelize.Rows
}

func openWorkbook(ctx context.Context, file *io.SectionReader, s settings) (*workbook, error) {
	archive, err := zip.NewReader(file, file.Size())
	if err != nil {
		return nil, connectors.Transient(connectors.WithRemedy(errors.New("the file is not a whole .xlsx workbook"),
			"if it is not still being written, save it again as .xlsx, with no password"))
	}
	if err := checkUnpackedSize(archive, uint64(file.Size())); err != nil {
		return nil, connectors.WithRemedy(err, "save the sheet as CSV, which may have any size")
	}
	opened, err := excelize.OpenReader(file, excelize.Options{RawCellValue: true, UnzipSizeLimit: maxWorkbookBytes})
	if opened == nil {
		return nil, damaged(err)
	}
	b := &workbook{File: opened, decimalMark: s.decimalMark, formats: map[int]numberFormat{}}
	if err != nil {
		err = damaged(err)
	} else if err = b.chooseSheet(archive, s.sheet); err == nil {
		err = b.measure(ctx)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func damaged(cause error) error { return fmt.Errorf("the workbook is damaged: %w", cause) }

// checkUnpackedSize can trust the stated sizes, since archive/zip reads no further than them.
func checkUnpackedSize(archive *zip.Reader, packed uint64) error {
	var total uint64
	for _, part := range archive.File {
		name := strings.ToLower(part.Name)
		isStreamed := strings.HasPrefix(name, "xl/worksheets/sheet") || name == "xl/sharedstrings.xml"
		if part.UncompressedSize64 > maxPartBytes && !isStreamed {
			return fmt.Errorf("the part %s of the workbook unpacks to more than the limit of %d MB", clip(part.Name), maxPartBytes>>20)
		}
		total += min(part.UncompressedSize64, maxWorkbookBytes+1)
	}
	if max(total, packed) > maxWorkbookBytes {
		return fmt.Errorf("the workbook unpacks to more than the limit of %d MB", maxWorkbookBytes>>20)
	}
	if total > smallWorkbookBytes && total/packed > maxRatio {
		return fmt.Errorf("the workbook unpacks to more than the limit of %d times its size", maxRatio)
	}
	return nil
}

// chooseSheet takes the first sheet if name is empty.
func (b *workbook) chooseSheet(archive *zip.Reader, name string) error {
	names, i := b.GetSheetList(), 0
	if len(names) == 0 {
		return damaged(errors.New("it has no sheet"))
	}
	if name != "" {
		i = findName(names, name)
	}
	if i < 0 {
		return connectors.WithRemedy(fmt.Errorf("there is no sheet %q%s", name, spell.Hint(name, names)),
			`the sheets are %.300s; for one file alone, set sheet under "tables"`, strings.Join(names, ", "))
	}
	properties, err := b.GetWorkbookProps()
	b.sheet, b.is1904 = names[i], properties.Date1904 != nil && *properties.Date1904
	var links struct {
		Relationship []struct {
			ID     string `xml:"Id,attr"`
			Target string `xml:"Target,attr"`
		}
	}
	stored, _ := b.Pkg.Load("xl/_rels/workbook.xml.rels")
	text, _ := stored.([]byte)
	if err := errors.Join(err, xml.Unmarshal(text, &links)); err != nil {
		return damaged(err)
	}
	for _, link := range links.Relationship {
		if link.ID != b.WorkBook.Sheets.Sheet[i].ID {
			continue
		}
		k := slices.IndexFunc(archive.File, func(part *zip.File) bool {
			name := strings.ReplaceAll(part.Name, `\`, "/")
			return "/"+name == link.Target || name == path.Join("xl", link.Target)
		})
		if k < 0 {
			break
		}
		b.part = archive.File[k]
		return nil
	}
	return damaged(fmt.Errorf("the sheet %q is missing", b.sheet))
}

// measure finds the width to pad rows to, since a sheet leaves out empty cells.
func (b *workbook) measure(ctx context.Context) error {
	rows, err := b.rowsFrom(ctx, 1)
	for seen := 0; err == nil && seen < sampleRows; {
		var row record
		row, err = rows.next()
		if row.filled() > 0 {
			b.width = max(b.width, row.used())
			seen++
		}
	}
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case b.width == 0:
		return connectors.WithRemedy(fmt.Errorf("the sheet %q is empty", b.sheet), "set the option sheet to one of %.300s", strings.Join(b.GetSheetList(), ", "))
	default:
		return nil
	}
}

// close removes the temporary files that large parts were unpacked to.
func (b *workbook) close() {
	if b == nil {
		return
	}
	for _, cursor := range b.cursors {
		_ = cursor.Close() // it was only read
	}
	_ = b.Close()
}

// sheetRows gives a sheet's rows as records, whose quoted cells are the text.
// excelize's cursor has the values, but not their types, and takes broken XML
// for the end of the sheet. So the XML is read in step with it.
type sheetRows struct {
	*workbook
	ended  func() error
	values *excelize.Rows
	markup *xml.Decoder
	// budget bounds the XML of one row.
	budget *io.LimitedReader
	// ahead is the next row of the XML, which leaves out blank ones.
	ahead       rowMarkup
	line, cells int
}

type rowMarkup struct {
	Line  int          `xml:"r,attr"`
	Cells []cellMarkup `xml:"c"`
}

type cellMarkup struct {
	Name    string    `xml:"r,attr"`
	Style   int       `xml:"s,attr"`
	Type    string    `xml:"t,attr"`
	Formula *struct{} `xml:"f"`
}

func (b *workbook) rowsFrom(ctx context.Context, line int) (*sheetRows, error) {
	values, err := b.Rows(b.sheet)
	if err != nil {
		return nil, damaged(err)
	}
	b.cursors = append(b.cursors, values)
	part, err := b.part.Open() // which holds only memory
	if err != nil {
		return nil, damaged(err)
	}
	r := &sheetRows{workbook: b, ended: ctx.Err, values: values, budget: &io.LimitedReader{R: part}}
	r.markup = xml.NewDecoder(r.budget)
	for err == nil && r.line < line-1 {
		_, _, err = r.advance()
	}
	if errors.Is(err, io.EOF) {
		return r, nil
	}
	return r, err
}

func (*sheetRows) fault(line int, cause error) error { return atLine(line, cause) }

// advance moves both readers to the next row.
func (r *sheetRows) advance() (texts []string, cells []cellMarkup, err error) {
	for r.ahead.Line <= r.line {
		r.budget.N = maxSheetRowBytes
		token, err := r.markup.Token()
		if start, ok := token.(xml.StartElement); ok && start.Name.Local == "row" {
			r.ahead = rowMarkup{Line: r.line + 1}
			if err = r.markup.DecodeElement(&r.ahead, &start); err == nil && (r.ahead.Line <= r.line || r.ahead.Line > excelize.TotalRows) {
				err = fmt.Errorf("row %d follows row %d", r.ahead.Line, r.line)
			}
		}
		switch {
		case r.budget.N == 0:
			return nil, nil, atLine(r.line+1, fmt.Errorf("the row unpacks to more than the limit of %d MB", maxSheetRowBytes>>20))
		case errors.Is(err, io.EOF):
			return nil, nil, err
		case err != nil:
			return nil, nil, damaged(err)
		}
	}
	r.line++
	r.values.Next()
	if texts, err = r.values.Columns(); err != nil {
		return nil, nil, damaged(err)
	}
	r.cells += len(texts)
	if r.cells > maxSheetCells {
		return nil, nil, atLine(r.line, fmt.Errorf("the sheet has more than the limit of %d cells", maxSheetCells))
	}
	if r.ahead.Line == r.line {
		cells = r.ahead.Cells
	}
	return texts, cells, r.ended()
}

func (r *sheetRows) next() (record, error) {
	texts, cells, err := r.advance()
	row, column := record{line: r.line}, 0
	if err != nil || len(texts) == 0 {
		return row, err
	}
	row.cells = make([]cell, max(len(texts), r.width))
	r.cells += len(row.cells) - len(texts)
	for _, c := range cells {
		column++
		if c.Name != "" {
			column, _, _ = excelize.CellNameToCoordinates(c.Name) // the cursor has checked it
		}
		switch {
		case column < 1 || column > len(texts):
		case texts[column-1] != "":
			row.cells[column-1] = r.cellOf(c, texts[column-1])
		case c.Formula != nil && c.Type != "str":
			return row, connectors.WithRemedy(atLine(r.line, fmt.Errorf("the formula in column %d has no stored result", column)),
				"open the workbook in a spreadsheet program, and save it")
		}
	}
	return row, nil
}

// cellOf writes a value as a clean CSV file would have it.
func (b *workbook) cellOf(c cellMarkup, raw string) cell {
	n, err := strconv.ParseFloat(raw, 64)
	switch {
	case c.Type == "b":
		return cell{text: strconv.FormatBool(raw == "1" || raw == "true")}
	case c.Type == "d":
		return cell{text: raw}
	case cmp.Or(c.Type, "n") != "n" || err != nil:
		return cell{text: raw, quoted: true}
	}
	const day, lastDay = 24 * time.Hour, 2_958_466 // the year 10000
	switch format := b.formatOf(c.Style); {
	case format.isTime && n >= 0 && n < lastDay:
		days, fraction := math.Modf(n)
		clock := time.Duration(fraction * float64(day)).Round(time.Millisecond)
		if format.isElapsed || days == 0 {
			return cell{text: fmt.Sprintf("%02d:%s", int(days)*24+int(clock.Hours()), time.Time{}.Add(clock).Format("04:05.999")), quoted: true}
		}
		date, _ := excelize.ExcelDateToTime(days, b.is1904) // which fails only below zero
		return cell{text: strings.TrimSuffix(date.Add(clock).Format("2006-01-02 15:04:05.999"), " 00:00:00")}
	case isDigits(strings.TrimPrefix(raw, "-")) && (n < 0 || len(raw) >= format.digits):
		return cell{text: raw}
	case isDigits(raw):
		return cell{text: strings.Repeat("0", format.digits-len(raw)) + raw}
	}
	// A spreadsheet shows 15 digits, and stores 0.1 + 0.2 with 17.
	n, _ = strconv.ParseFloat(strconv.FormatFloat(n, 'g', 15, 64), 64)
	return cell{text: strings.Replace(strconv.FormatFloat(n, 'f', -1, 64), ".", cmp.Or(b.decimalMark, "."), 1)}
}

// numberFormat is what a cell's style says that its number means.
type numberFormat struct {
	isTime, isElapsed bool
	// digits is the length of a format of zeros, as for a postal code.
	digits int
}

var (
	// formatLiterals matches text, padding, colours and locales in a number format.
	formatLiterals = regexp.MustCompile(`"[^"]*"|[\\_*].|\[[^\]]*\]`)
	elapsedFormat  = regexp.MustCompile(`\[(h+|m+|s+)\]`)
)

func (b *workbook) formatOf(style int) numberFormat {
	f, known := b.formats[style]
	if known || b.Styles == nil || b.Styles.CellXfs == nil || style < 0 || style >= len(b.Styles.CellXfs.Xf) {
		return f
	}
	id := 0
	if stated := b.Styles.CellXfs.Xf[style].NumFmtID; stated != nil {
		id = *stated
	}
	// These are the built-in formats of dates and times, with the East Asian and Thai ones.
	f.isTime = 14 <= id && id <= 22 || 27 <= id && id <= 36 || 45 <= id && id <= 47 || 50 <= id && id <= 58 || 71 <= id && id <= 81
	f.isElapsed = id == 46 || id == 79
	if custom := b.Styles.NumFmts; custom != nil {
		for _, format := range custom.NumFmt {
			if format.NumFmtID != id {
				continue
			}
			code := strings.ToLower(format.FormatCode)
			f.isElapsed = elapsedFormat.MatchString(code)
			f.isTime = f.isElapsed || strings.ContainsAny(formatLiterals.ReplaceAllString(code, ""), "ymdhs")
			if strings.Trim(code, "0") == "" && len(code) <= maxNumberBytes {
				f.digits = len(code)
			}
		}
	}
	b.formats[style] = f
	return f
}
