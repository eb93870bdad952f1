package file

import (
	"cmp"
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/xuri/excelize/v2"

	"tap/connectors"
)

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
