package file

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"tap/connectors"
)

// usualDelimiters are recognised without being stated.
const usualDelimiters = ",;\t|"

// The most of a file that its layout is judged by.
const (
	sampleRows  = 200
	sampleBytes = 1 << 20
)

// layout says where in a CSV file the table is.
type layout struct {
	// delimiter is empty for a file of one column.
	delimiter string
	header    record
}

// draft is the start of a file, as one delimiter splits it.
type draft struct {
	delimiter string
	// rows leaves out the blank ones.
	rows []record
	// afterGap has the lines that follow a blank row.
	afterGap []int
	// width is the commonest number of cells above one, or zero.
	width int
	// score is higher the more rows are split, and split alike.
	score int
}

func findLayout(in input) (layout, error) {
	delimiters, firstLine, err := candidates(in)
	if err != nil {
		return layout{}, err
	}
	var drafts []draft
	for _, delimiter := range delimiters {
		d, err := readDraft(in, firstLine, delimiter)
		if err != nil {
			return layout{}, err
		}
		drafts = append(drafts, d)
	}
	rank := func(a, b draft) int { return cmp.Or(cmp.Compare(b.score, a.score), cmp.Compare(b.width, a.width)) }
	slices.SortStableFunc(drafts, rank)
	best := drafts[0]
	switch {
	case len(best.rows) == 0:
		return layout{}, connectors.Transient(errors.New("the file is empty, with no line of column names"))
	case len(drafts) == 1:
	case best.score <= 0, in.headerLine > 0 && !slices.ContainsFunc(drafts, func(d draft) bool { return len(d.rows) > 0 && len(d.rows[0].cells) > 1 }):
		best, err = readDraft(in, firstLine, "")
	case rank(best, drafts[1]) == 0:
		err = connectors.WithRemedy(fmt.Errorf("the cells could be separated by %q or by %q", best.delimiter, drafts[1].delimiter), "set the option delimiter")
	}
	if err != nil {
		return layout{}, err
	}
	header := best.rows[0]
	if name := strings.Join(header.texts(), best.delimiter); strings.ContainsFunc(name, func(r rune) bool { return r < '\t' && string(r) != best.delimiter }) {
		return layout{}, wrongEncoding(atLine(header.line, fmt.Errorf("%s has a control character", clip(name))))
	}
	if in.headerLine == 0 {
		header, err = best.findHeader()
	}
	if err == nil && in.delimiter != "" && len(header.cells) == 1 && !header.cells[0].quoted && strings.ContainsAny(header.cells[0].text, usualDelimiters) {
		err = connectors.WithRemedy(atLine(header.line, fmt.Errorf("the header %s has no %q", clip(header.cells[0].text), in.delimiter)), "correct the option delimiter, or leave it out")
	}
	return layout{best.delimiter, header}, err
}

// candidates honours the options, and Excel's first line "sep=;".
func candidates(in input) (delimiters []string, firstLine int, err error) {
	if in.isWorkbook() {
		return []string{","}, max(in.headerLine, 1), nil
	}
	first, err := in.open().next()
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	stated, firstLine := in.delimiter, max(in.headerLine, 1)
	first = strings.Trim(first, `"`)
	if len(first) == len("sep=;") && strings.EqualFold(first[:4], "sep=") {
		stated, firstLine = cmp.Or(stated, first[4:]), max(firstLine, 2)
	}
	if stated != "" {
		return []string{stated}, firstLine, nil
	}
	return strings.Split(usualDelimiters, ""), firstLine, nil
}

// readDraft counts a malformed row as one cell, since the delimiter may be the
// wrong one, or the row a title.
func readDraft(in input, firstLine int, delimiter string) (draft, error) {
	d := draft{delimiter: delimiter}
	source, err := in.rows(firstLine, delimiter)
	for size, isAfterGap := 0, false; err == nil && len(d.rows) < sampleRows && (size < sampleBytes || len(d.rows) < 2); {
		var row record
		if row, err = source.next(); errors.Is(err, errStrayQuote) || errors.Is(err, errOpenQuote) {
			row.cells, err = []cell{{text: `"`, quoted: true}}, nil
		}
		if err != nil || row.filled() == 0 {
			isAfterGap = true
			continue
		}
		if isAfterGap {
			d.afterGap = append(d.afterGap, row.line)
		}
		d.rows, isAfterGap = append(d.rows, row), false
		for _, c := range row.cells {
			size += len(c.text) + 1
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		return d, err
	}
	d.judge()
	return d, nil
}

func (d *draft) judge() {
	counts := map[int]int{}
	split, strays := 0, 0
	for _, row := range d.rows {
		if n := len(row.cells); n > 1 {
			split, counts[n] = split+1, counts[n]+1
			if counts[n] > counts[d.width] {
				d.width = n
			}
		} else if split > 0 {
			strays++
		}
	}
	switch startsSplit := split > 0 && len(d.rows[0].cells) > 1; {
	case startsSplit:
		d.score = max(1, split+counts[d.width]-2*strays)
	case split > 1 && split > 2*strays:
		d.score = split + counts[d.width] - 2*strays
	}
}

// findHeader passes over titles, and refuses a first row that is plainly data.
func (d draft) findHeader() (record, error) {
	i := 0
	for i < len(d.rows)-1 && d.isTitle(i) {
		i++
	}
	header := d.rows[i]
	if looksLikeData(header) {
		return header, connectors.WithRemedy(atLine(header.line, fmt.Errorf("want column names, got what looks like data: %s", clip(strings.Join(header.texts(), d.delimiter)))),
			"add a line of column names, or set the option header_line to the line that has them")
	}
	// A list of names such as "Smith, Ann" looks like two columns under a title.
	if i == 1 && d.width == 2 && len(d.rows[0].cells) == 1 && d.rows[0].line == header.line-1 && !strings.HasPrefix(d.rows[0].cells[0].text, "#") &&
		!slices.ContainsFunc(d.rows, func(r record) bool { return slices.ContainsFunc(r.cells, isValue) }) {
		return header, connectors.WithRemedy(atLine(d.rows[0].line, fmt.Errorf("%s could be a title, or the name of the only column", clip(d.rows[0].cells[0].text))),
			"set the option header_line to %d for a title, and otherwise to %d", header.line, d.rows[0].line)
	}
	if i > 0 && d.couldBeHeader(i-1) {
		above := d.rows[i-1]
		return header, connectors.WithRemedy(atLine(above.line, fmt.Errorf("%s could be a title, or a header with unnamed columns", clip(strings.Join(above.texts(), d.delimiter)))),
			"set the option header_line to %d for a title, and otherwise to %d", header.line, above.line)
	}
	return header, nil
}

// couldBeHeader reports whether a title has a cell for each column, while
// nothing sets the row below it apart from the data: no blank row above that
// one alone, and no word in it above a number or a date.
func (d draft) couldBeHeader(i int) bool {
	title, header, data := d.rows[i], d.rows[i+1], d.rows[i+2:]
	isSetOff := slices.Contains(d.afterGap, header.line) && (len(data) == 0 || !slices.Contains(d.afterGap, data[0].line))
	if d.width == 0 || len(title.cells) < header.used() || strings.HasPrefix(title.cells[0].text, "# ") || isSetOff {
		return false
	}
	for k, name := range header.cells {
		words, values := 0, 0
		for _, row := range data {
			switch {
			case k >= len(row.cells) || row.cells[k].text == "":
			case isValue(row.cells[k]) && (!isYear(name) || !isYear(row.cells[k])):
				values++
			default:
				words++
			}
		}
		if !isMissing(name) && (!isValue(name) || isYear(name)) && values > words {
			return false
		}
	}
	return true
}

func (d draft) isTitle(i int) bool {
	row, used := d.rows[i], 0
	for _, later := range d.rows[i+1:] {
		if len(later.cells) == d.width {
			used = max(used, later.used())
		}
	}
	// A block of details, such as "Account,1234", ends with a blank row.
	gap := slices.IndexFunc(d.rows[i+1:], func(r record) bool { return slices.Contains(d.afterGap, r.line) })
	isAboveGap := gap >= 0 && d.rows[i+1+gap].used() > row.used() && !slices.ContainsFunc(d.rows[i+1+gap].cells, isValue) &&
		!slices.ContainsFunc(d.rows[i:i+1+gap], func(r record) bool { return r.used() >= used })
	switch filled := row.filled(); {
	case d.width == 0:
		return strings.HasPrefix(row.cells[0].text, "# ")
	case strings.HasPrefix(row.cells[0].text, "#") && len(row.cells) != d.width, isAboveGap:
		return true
	case filled == 1:
		return used > 2 || used == 2 && row.cells[0].text != ""
	default:
		return 2*filled <= used && len(row.cells) >= used
	}
}

// isValue reports whether a cell reads as a number or a date.
func isValue(c cell) bool {
	_, _, isPoint := parseNumber(c.text, ".")
	_, _, isComma := parseNumber(c.text, ",")
	day, _, _ := strings.Cut(strings.Replace(c.text, "T", " ", 1), " ")
	_, _, isDayFirst := parseDay(day, dayFirst)
	_, _, isMonthFirst := parseDay(day, monthFirst)
	return isPoint || isComma || isDayFirst || isMonthFirst
}

// isMissing is true of what stands in a column of numbers or dates for no value.
func isMissing(c cell) bool {
	return slices.Contains([]string{"", "-", "?", "na", "n/a", "#n/a", "nan", "null", "none", `\n`}, strings.ToLower(c.text))
}

func isYear(c cell) bool {
	year := smallNumber(c.text, 4)
	return year >= 1900 && year <= 2100
}

// looksLikeData allows for columns that are named after years.
func looksLikeData(row record) bool {
	values := 0
	for _, c := range row.cells {
		if isValue(c) && !isYear(c) {
			values++
		}
	}
	return isValue(row.cells[0]) && values > 0 || 2*values >= row.filled()
}

// eachRow visits the data rows of a file, which have at least a cell for each
// name in the header, and no value past the header's end.
func (l layout) eachRow(in input, visit func(record) error) error {
	source, err := in.rows(l.header.line, l.delimiter)
	if err != nil {
		return err
	}
	if _, err := source.next(); err != nil {
		return err
	}
	// Rows are held back until it is known that they are not the footer.
	type heldRow struct {
		record
		err error
	}
	var held []heldRow
	for {
		row, err := source.next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		} else if l.isFiller(row) {
			continue
		}
		if err = l.checkWidth(row); err != nil {
			err = source.fault(row.line, err)
		}
		held = append(held, heldRow{row, err})
		if in.footerRows != nil && len(held) <= *in.footerRows {
			continue
		}
		if held[0].err != nil {
			return held[0].err
		} else if err := visit(held[0].record); err != nil {
			return err
		}
		held = slices.Delete(held, 0, 1)
	}
}

// isFiller is true of a blank row, and of the header again, where files were joined.
func (l layout) isFiller(row record) bool {
	isWide := len(l.header.cells) > 1
	if row.filled() == 0 {
		return !slices.ContainsFunc(row.cells, func(c cell) bool { return c.quoted }) || isWide && l.header.isAllQuoted()
	}
	return isWide && slices.EqualFunc(row.cells, l.header.cells, func(a, b cell) bool { return strings.TrimPrefix(a.text, byteOrderMark) == b.text })
}

func (l layout) checkWidth(row record) error {
	if len(row.cells) >= l.header.used() && row.used() <= len(l.header.cells) {
		return nil
	}
	cause := fmt.Errorf("the row has %d cells, and the header on line %d has %d columns: %s", len(row.cells), l.header.line, l.header.used(), clip(strings.Join(row.texts(), l.delimiter)))
	if len(row.cells) > l.header.used() {
		return connectors.WithRemedy(cause, "put quotes around each cell that holds a %q, or set the option header_line if the names are on another line", l.delimiter)
	}
	return connectors.WithRemedy(cause, "complete the row, or set the option footer_rows if it is a note below the table")
}

// names gives the header's names, each once. An unnamed column's is empty.
func (l layout) names(s settings) ([]string, error) {
	names, seen := l.header.texts(), map[string]bool{}
	for i, name := range names {
		if len(name) > maxNameLength {
			cause := fmt.Errorf("the name %s is longer than the limit of %d bytes", clip(name), maxNameLength)
			return nil, connectors.WithRemedy(atLine(l.header.line, cause), "shorten it, or set the option header_line to the line that has the names")
		}
		name = norm.NFC.String(strings.TrimSpace(strings.ReplaceAll(name, "\u00a0", " ")))
		if s.escapesFormulas {
			name = unescapeFormula(name)
		}
		if name != "" && seen[name] {
			return nil, connectors.WithRemedy(atLine(l.header.line, fmt.Errorf("two columns are named %s", clip(name))), "rename one of them")
		}
		names[i], seen[name] = name, true
	}
	s.spellAsStated(names)
	return names, nil
}

// text gives a cell's text, or false for null. An empty cell is null, and ""
// is empty text, except from a program that quotes every cell.
func (l layout) text(row record, i int, s settings) (string, bool) {
	if i >= len(row.cells) {
		return "", false
	}
	switch c := row.cells[i]; {
	case c.text == "":
		return "", c.quoted && (!l.header.isAllQuoted() || !row.isAllQuoted())
	case slices.Contains(s.nulls, c.text):
		return "", false
	default:
		return c.text, true
	}
}

// isTotals reports whether a row is a label such as "Total", and otherwise only numbers.
func isTotals(row record) bool {
	cells := slices.DeleteFunc(slices.Clone(row.cells), func(c cell) bool { return c.text == "" })
	return len(cells) > 1 && !slices.ContainsFunc(cells[1:], func(c cell) bool { return !isValue(c) }) &&
		slices.Contains([]string{"total", "totals", "grand total", "sum"}, strings.ToLower(strings.TrimRight(cells[0].text, ": ")))
}
