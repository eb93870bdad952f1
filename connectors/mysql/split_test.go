package mysql

import (
	"fmt"
	"slices"
	"testing"

	"tap/connectors"
)

func (f *fixture) split(table connectors.Table, ranges int) []connectors.Cursor {
	f.Helper()
	cuts, err := f.conn.Split(f.ctx, table, ranges)
	f.must(err)
	return cuts
}

// scanRanges reads the rows between each two cuts.
func (f *fixture) scanRanges(table connectors.Table, cuts []connectors.Cursor, chunkRows int) (ranges [][]connectors.Record) {
	f.Helper()
	ends := slices.Concat([]connectors.Cursor{nil}, cuts, []connectors.Cursor{nil})
	for i := range len(cuts) + 1 {
		var rows []connectors.Record
		request := connectors.ScanRequest{Table: table, After: ends[i], Until: ends[i+1], ChunkRows: chunkRows, BatchRows: 100}
		for more := true; more; more = request.After != nil {
			var err error
			request.After, err = f.conn.Scan(f.ctx, request, func(batch []connectors.Record) error {
				rows = append(rows, batch...)
				return nil
			})
			f.must(err)
		}
		ranges = append(ranges, rows)
	}
	return ranges
}

// expectSplitsAnywhere cuts a table after every row.
func (f *fixture) expectSplitsAnywhere(table connectors.Table, rows []connectors.Record) {
	f.Helper()
	f.expect(f.scanRanges(table, f.split(table, len(rows)+1), 2), fmt.Sprint(slices.Collect(slices.Chunk(rows, 1))))
}

func sizesOf(ranges [][]connectors.Record) (sizes []int) {
	for _, rows := range ranges {
		sizes = append(sizes, len(rows))
	}
	return sizes
}

func TestIntegerKeysSplitEvenly(t *testing.T) {
	for _, c := range [][3]string{
		{"INT", "DO 0", "[250 250 250 250]"},
		{"INT", "UPDATE t SET id = id - 2000 ORDER BY id", "[250 250 250 250]"},
		{"BIGINT UNSIGNED", "UPDATE t SET id = id + 18446744073709550615", "[250 250 250 250]"},
		{"BIGINT", "INSERT INTO t VALUES (-9223372036854775808), (9223372036854775807)", "[250 250 250 252]"},
		{"INT", "DELETE FROM t WHERE id > 2", "[1 1]"},
		{"INT", "DELETE FROM t", "[0]"},
	} {
		f := newFixture(t, "CREATE TABLE t (id "+c[0]+" PRIMARY KEY); "+insertMany(1, "")+"; "+c[1])
		table := f.describe("t")
		f.expect(fmt.Sprint(c[1], sizesOf(f.scanRanges(table, f.split(table, 4), 100))), c[1]+c[2])
	}
}

func TestRangesHoldRowsWrittenAfterTheSplit(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (k VARCHAR(3) PRIMARY KEY); INSERT INTO t VALUES ('b'), ('D'), ('f'), ('H')")
	table := f.describe("t")
	cuts := f.split(table, 2)
	f.exec("DELETE FROM t WHERE k = 'D'; INSERT INTO t VALUES ('A'), ('d'), ('E'), ('z')")
	ranges := f.scanRanges(table, cuts, 2)
	f.expect(fmt.Sprint(columnOf(ranges[0], "k"), columnOf(ranges[1], "k")), "[A b d] [E f H z]")
	f.exec("ALTER TABLE t MODIFY k VARCHAR(3) COLLATE utf8mb4_bin")
	f.expect(sizesOf(f.scanRanges(table, cuts, 2)), "[7 7]")
}

func TestARangeReadsOnlyItsOwnRows(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT, s VARCHAR(9), filler INT, PRIMARY KEY (s, id)); "+insertMany(2, ", b.n % 3, 0")+"; ANALYZE TABLE t")
	table := f.describe("t")
	cuts, before := f.split(table, 4), f.rowsRead()
	f.expect(sizesOf(f.scanRanges(table, cuts, 300)), "[500 500 500 500]")
	if read := f.rowsRead() - before; read < 2000 || read > 2100 {
		t.Errorf("the server read %d rows to give 2000", read)
	}
}

func TestATableThatIsReadWholeIsNotSplit(t *testing.T) {
	f := newFixture(t, "CREATE TABLE t (id INT); "+insertMany(1, ""))
	table := f.describe("t")
	f.expect(len(f.split(table, 4)), "0")
	table.Key, table.KeyDeclared = []string{"id"}, true
	f.expect(len(f.split(table, 4)), "0")
}
