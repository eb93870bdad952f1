package file

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/xuri/excelize/v2"

	c "tap/connectors"
	"tap/internal/expect"
)

// formatted is a cell with a number format, which is a built-in one's id or a code.
type formatted struct {
	value any
	id    int
	code  string
}

// workbookOf puts rows on the first sheet, and then lets edit change the workbook.
func workbookOf(t *testing.T, edit func(*excelize.File) error, rows ...[]any) string {
	t.Helper()
	book := excelize.NewFile()
	defer book.Close()
	for y, row := range rows {
		for x, value := range row {
			name, err := excelize.CoordinatesToCellName(x+1, y+1)
			expect.NoError(t, err)
			if f, ok := value.(formatted); ok {
				style := &excelize.Style{NumFmt: f.id}
				if f.code != "" {
					style.CustomNumFmt = &f.code
				}
				id, err := book.NewStyle(style)
				expect.NoError(t, errors.Join(err, book.SetCellStyle("Sheet1", name, name, id)))
				value = f.value
			}
			expect.NoError(t, book.SetCellValue("Sheet1", name, value))
		}
	}
	if edit != nil {
		expect.NoError(t, edit(book))
	}
	content, err := book.WriteToBuffer()
	expect.NoError(t, err)
	return content.String()
}

// rezipped changes the XML of a workbook's first sheet.
func rezipped(t *testing.T, book, old, replacement string) string {
	t.Helper()
	archive, err := zip.NewReader(strings.NewReader(book), int64(len(book)))
	expect.NoError(t, err)
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for _, part := range archive.File {
		r, err := part.Open()
		expect.NoError(t, err)
		text, err := io.ReadAll(r)
		expect.NoError(t, err)
		if part.Name == "xl/worksheets/sheet1.xml" {
			text = bytes.Replace(text, []byte(old), []byte(replacement), 1)
		}
		out, err := w.Create(part.Name)
		expect.NoError(t, err)
		_, err = out.Write(text)
		expect.NoError(t, err)
	}
	expect.NoError(t, w.Close())
	return packed.String()
}

func TestASheetAsPeopleLayItOutReadsLikeTheCleanOne(t *testing.T) {
	const want = `id:int name:text price:decimal note:text [1,"Café",1.234,null] [2,"'=a\n\"b\"",-2,"x"]`
	header, one, two := []any{"id", "name", "price", "note"}, []any{1, "Café", 1.234}, []any{2, "'=a\n\"b\"", -2, "x"}
	shifted := func(row []any) []any { return append([]any{nil}, row...) }
	for name, test := range map[string]struct {
		rows    [][]any
		options c.Options
	}{
		"clean":             {rows: [][]any{header, one, two}},
		"title":             {rows: [][]any{{"Price\nlist"}, header, one, two}},
		"details and gaps":  {rows: [][]any{nil, {"Account", 1234}, nil, header, one, nil, nil, two, {formatted{id: 2}}}},
		"from column B":     {rows: [][]any{shifted(header), shifted(one), shifted(two)}},
		"stated layout":     {[][]any{{"a\nb", "c", "d", "e"}, nil, header, one, two, {"Total", nil, 1}}, c.Options{"header_line": "3", "footer_rows": "1"}},
		"the folder's CSVs": {[][]any{header, one, two}, c.Options{"delimiter": ";", "decimal_mark": ",", "encoding": "gbk", "date_format": "DD/MM/YYYY"}},
	} {
		t.Run(name, func(t *testing.T) {
			expectListed(t, withFiles(t, CSV(), test.options, "t.xlsx", workbookOf(t, nil, test.rows...)), want)
		})
	}
}

func TestACellHasItsStoredValueWhateverItsFormatShows(t *testing.T) {
	tenth := 0.1
	for _, test := range []struct {
		value any
		want  string
	}{
		{"123", `text ["123"]`},
		{"1,234", `text ["1,234"]`},
		{"01/02/2024", `text ["01/02/2024"]`},
		{true, `bool [true]`},
		{int64(1234567890123456789), `int [1234567890123456789]`},
		{tenth + 0.2, `decimal [0.3]`},
		{1e-7, `decimal [0.0000001]`},
		{formatted{value: 1234.5678, id: 3}, `decimal [1234.5678]`},
		{formatted{value: 0.125, id: 9}, `decimal [0.125]`},
		{formatted{value: 5, code: `[Red]0 "days"\h`}, `int [5]`},
		{formatted{value: 1234, code: "00000"}, `text ["01234"]`},
		{formatted{value: 45323, id: 14}, `date ["2024-02-01"]`},
		{formatted{value: 45323, code: `[$-407]DD\.MM\.YY`}, `date ["2024-02-01"]`},
		{time.Date(2024, 2, 1, 8, 30, 59, 250e6, time.UTC), `datetime ["2024-02-01T08:30:59.25"]`},
		{formatted{value: 0.75, id: 18}, `text ["18:00:00"]`},
		{formatted{value: 1.5, code: "[h]:mm"}, `text ["36:00:00"]`},
	} {
		expectTable(t, withFiles(t, CSV(), nil, "t.xlsx", workbookOf(t, nil, []any{"v"}, []any{test.value})), "v:"+test.want)
	}
	stated := c.Options{"types": `{"v": "decimal"}`, "decimal_mark": ","}
	expectTable(t, withFiles(t, CSV(), stated, "t.xlsx", workbookOf(t, nil, []any{"v"}, []any{"1,5"}, []any{1.234})), "v:decimal [1.5] [1.234]")
	from1904 := func(book *excelize.File) error {
		return book.SetWorkbookProps(&excelize.WorkbookPropsOptions{Date1904: new(true)})
	}
	expectTable(t, withFiles(t, CSV(), nil, "t.xlsx", workbookOf(t, from1904, []any{"v"}, []any{formatted{value: 43861, id: 14}})), `v:date ["2024-02-01"]`)
}

func TestTheFirstSheetIsReadUnlessAnotherIsNamed(t *testing.T) {
	book := workbookOf(t, func(book *excelize.File) error {
		_, err := book.NewSheet("Rates")
		_, other := book.NewSheet("Blank")
		return errors.Join(err, other, book.SetSheetCol("Rates", "A1", &[]any{"b", "x"}), book.MoveSheet("Rates", "Sheet1"))
	}, []any{"a"}, []any{1})
	expectTable(t, withFiles(t, CSV(), nil, "t.xlsx", book), `b:text ["x"]`)
	expectTable(t, withFiles(t, CSV(), c.Options{"tables": `{"t": {"sheet": "sheet1"}}`}, "t.xlsx", book), "a:int [1]")
	for sheet, want := range map[string]string{"Ratse": `did you mean "Rates"`, "Blank": `the sheet "Blank" is empty`} {
		_, err := show(t, withFiles(t, CSV(), c.Options{"sheet": sheet}, "t.xlsx", book))
		expect.Error(t, err, "t.xlsx", want)
	}
}

func TestOtherSheetsAndNumbersStoredAsTextAreLogged(t *testing.T) {
	var log strings.Builder
	d := withFiles(t, CSV(), nil, "t.xlsx", workbookOf(t, func(book *excelize.File) error {
		_, err := book.NewSheet("Rates")
		return err
	}, []any{"n"}, []any{1}, []any{"2"}))
	d.log = slog.New(slog.NewTextHandler(&log, nil))
	expectTable(t, d, `n:text ["1"] ["2"]`)
	expect.Error(t, errors.New(log.String()), "several sheets", "sheet=Sheet1", "stores values of it as text", "column=n")
}

func TestABadWorkbookNamesTheCause(t *testing.T) {
	book := workbookOf(t, nil, []any{"a", "b"}, []any{1, 2}, []any{3, 4})
	expectTable(t, withFiles(t, CSV(), nil, "t.xlsx", rezipped(t, book, "<v>4</v>", "<f>A3+2</f><v>5</v>")), "a:int b:int [1,2] [3,5]")
	for want, content := range map[string]string{
		"line 3: the formula in column 2 has no stored result": rezipped(t, book, "<v>4</v>", "<f>A3+1</f><v></v>"),
		"the workbook is damaged: XML syntax error":            rezipped(t, book, `<row r="3"`, `&<row r="3"`),
		"row 1 follows row 2":                                  rezipped(t, book, `<row r="3"`, `<row r="1"`),
		"the limit of 100 times its size":                      rezipped(t, book, "<sheetData>", "<sheetData>"+strings.Repeat(" ", smallWorkbookBytes)),
		"line 1: the row unpacks to more than the limit":       rezipped(t, book, `<row r="1">`, `<row r="1">`+strings.Repeat(" ", maxSheetRowBytes*3/2)),
		"column 3 has values but no name":                      workbookOf(t, nil, []any{"a", "b"}, []any{1, 2, 3}),
	} {
		_, err := show(t, withFiles(t, CSV(), nil, "t.xlsx", content))
		expect.Error(t, err, "t.xlsx", want)
	}
	for _, content := range []string{"", book[:len(book)-1], "a,b\n1,2\n"} {
		_, err := show(t, withFiles(t, CSV(), nil, "t.xlsx", content))
		expect.Error(t, err, "not a whole .xlsx workbook")
		expect.Equal(t, c.IsTransient(err), true)
	}
}

func TestAWorkbookIsRefusedByItsStatedSizeBeforeItIsUnpacked(t *testing.T) {
	for name, want := range map[string]string{"xl/worksheets/sheet1.xml": "the limit of 256 MB", "xl/styles.xml": "the limit of 32 MB"} {
		var packed bytes.Buffer
		w := zip.NewWriter(&packed)
		_, err := w.CreateRaw(&zip.FileHeader{Name: name, Method: zip.Deflate, UncompressedSize64: 1 << 40})
		expect.NoError(t, errors.Join(err, w.Close()))
		_, err = show(t, withFiles(t, CSV(), nil, "t.xlsx", packed.String()))
		expect.Error(t, err, want)
	}
}
