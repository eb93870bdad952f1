package file

import (
	"archive/zip"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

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
		if row, err = rows.next(); row.filled() > 0 {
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
