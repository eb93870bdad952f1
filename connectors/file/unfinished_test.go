package file

import (
	"errors"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	c "tap/connectors"
	"tap/internal/expect"
)

// readAfter gives the rows that a flow would get once the file has been left alone for that many quiet times.
func readAfter(t *testing.T, d *folder, quietTimes int) string {
	t.Helper()
	d.quiet = time.Hour
	then := time.Now().Add(-time.Duration(quietTimes) * d.quiet)
	expect.NoError(t, os.Chtimes(pathOf(d), then, then))
	table, err := d.Describe(t.Context(), "t")
	expect.NoError(t, err)
	var rows []string
	_, err = d.Scan(t.Context(), c.ScanRequest{Table: table, CanWait: true}, func(batch []c.Record) error {
		for _, row := range batch {
			rows = append(rows, row.Get("n").String())
		}
		return nil
	})
	if errors.Is(err, c.ErrUnfinished) {
		return "unfinished"
	}
	expect.NoError(t, err)
	return strings.Join(rows, " ")
}

func TestAFileThatMayGoOnIsNotTakenForFinishedAtOnce(t *testing.T) {
	for content, want := range map[string]string{"n\n1\n12": "1 12", "n\n1\n": "1", "n\n2\n34": "2 34"} {
		d := withFile(t, CSV(), "n\n1\n1250\n", nil)
		expect.Equal(t, readAfter(t, d, 1), "1 1250")
		put(t, d, content)
		expect.Equal(t, readAfter(t, d, writerPause-1), "unfinished")
		expect.Equal(t, readAfter(t, d, writerPause), want)
	}
	d := withFile(t, CSV(), "n\n1\n2\n", nil)
	expect.Equal(t, readAfter(t, d, 1), "1 2")
	put(t, d, "n\n2\n")
	expect.Equal(t, readAfter(t, d, 1), "2")
}

func TestAFileThatIsHeldOpenIsFollowedByWholeLines(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux shows who has a file open")
	}
	d := withFile(t, JSONL(), "", nil)
	writer, err := os.OpenFile(pathOf(d), os.O_WRONLY|os.O_APPEND, 0)
	expect.NoError(t, err)
	add := func(text string) {
		_, err := writer.WriteString(text)
		expect.NoError(t, err)
	}
	add(`{"n":1}` + "\n" + `{"n":12`)
	expect.Equal(t, readAfter(t, d, writerPause-1), "unfinished")
	expect.Equal(t, readAfter(t, d, writerPause), "1")
	add("50}\n")
	expect.Equal(t, readAfter(t, d, 1), "1 1250")

	expect.NoError(t, writer.Truncate(0))
	add(`{"n":3}` + "\n" + `{"n":4}`)
	expect.Equal(t, readAfter(t, d, rewritePause-1), "unfinished")
	expect.Equal(t, readAfter(t, d, rewritePause), "3")
	whileOpen, err := d.Version(t.Context(), "t")
	expect.NoError(t, errors.Join(err, writer.Close()))
	if closed, _ := d.Version(t.Context(), "t"); closed == whileOpen {
		t.Error("the version is the same, though the last line is now finished")
	}
	expect.Equal(t, readAfter(t, d, longQuiet), "3 4")
}
