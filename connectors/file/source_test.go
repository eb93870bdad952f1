package file

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	c "tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

func TestEachVisibleFileOfTheFormatIsATable(t *testing.T) {
	d := openFolder(t, CSV(), filepath.Join(t.TempDir(), "new"), nil)
	for _, name := range []string{"b.CSV", "a b.2024.csv", "c.tsv", "c.csv", ".hidden.csv", "~$b.csv", "d.jsonl", "../outside.csv"} {
		expect.NoError(t, os.WriteFile(filepath.Join(d.path, name), []byte("x\n1\n"), 0o600))
	}
	if tables, err := d.Tables(t.Context()); err != nil || !slices.Equal(tables, []string{"a b.2024", "b", "c"}) {
		t.Errorf("got %q, %v", tables, err)
	}
	if count, err := d.Count(t.Context(), "b", true); count != 1 || err != nil {
		t.Errorf("got %d rows, %v", count, err)
	}
	_, err := d.Describe(t.Context(), "c")
	expect.Error(t, err, "both c.csv and c.tsv")
	if _, err := d.Describe(t.Context(), "../outside"); !errors.Is(err, c.ErrNoTable) {
		t.Errorf("got %v for a file outside the folder", err)
	}
}

func TestVersionChangesEvenIfSizeAndTimeAreKept(t *testing.T) {
	d, then := withFile(t, CSV(), "a\n1\n", nil), time.Now().Add(-time.Hour)
	versionOf := func(content string) string {
		put(t, d, content)
		expect.NoError(t, os.Chtimes(pathOf(d), then, then))
		v, err := d.Version(t.Context(), "t")
		expect.NoError(t, err)
		return v
	}
	first := versionOf("a\n1\n")
	expectTable(t, d, "a:int [1]")
	if again, _ := d.Version(t.Context(), "t"); again != first {
		t.Error("reading changed the version")
	}
	poll.Until(t, "a new version", func() bool { return versionOf("a\n2\n") != first })
	expectTable(t, d, "a:int [2]")
	last := versionOf("a\n3\n")
	expect.NoError(t, os.Remove(pathOf(d)))
	if missing, err := d.Version(t.Context(), "t"); err != nil || missing != last {
		t.Errorf("a missing file has the version %q, %v; want %q", missing, err, last)
	}
}

func TestAFileThatChangesDuringAReadNeverGivesMixedRows(t *testing.T) {
	old, next := "a,b\n"+strings.Repeat("old,1\n", 20_000), "a,b\n"+strings.Repeat("new,22\n", 20_000)
	for _, byRename := range []bool{false, true} {
		d, rows := withFile(t, CSV(), old, nil), 0
		table, err := d.Describe(t.Context(), "t")
		expect.NoError(t, err)
		_, err = d.Scan(t.Context(), c.ScanRequest{Table: table, BatchRows: 1000}, func(batch []c.Record) error {
			if rows == 0 && byRename {
				expect.NoError(t, os.WriteFile(pathOf(d)+".new", []byte(next), 0o600))
				expect.NoError(t, os.Rename(pathOf(d)+".new", pathOf(d)))
			} else if rows == 0 {
				put(t, d, next)
			}
			rows += len(batch)
			if batch[len(batch)-1].Get("a").Text() != "old" {
				t.Errorf("got %v", batch[len(batch)-1])
			}
			return nil
		})
		if byRename && (err != nil || rows != 20_000) || !byRename && (!c.IsTransient(err) || rows != 1000) {
			t.Errorf("by rename %t: got %d rows, %v", byRename, rows, err)
		}
	}
}

func TestOnlyAFileThatBreaksOffIsWorthAnotherTry(t *testing.T) {
	for content, want := range map[string]bool{"": true, "a,b\n1,2\n3": true, "a,b\n1,\"x\n": true, "a,b\n1,\xc3": true, "a,b\n1,2\n3\n": false} {
		if _, err := show(t, withFile(t, CSV(), content, nil)); err == nil || c.IsTransient(err) != want {
			t.Errorf("%q: got %v, want transient to be %t", content, err, want)
		}
	}
	if _, err := show(t, withFile(t, JSONL(), `{"a":1}`+"\n"+`{"a`, nil)); !c.IsTransient(err) {
		t.Errorf("got %v", err)
	}
}

func TestAReadWaitsForAFileThatIsBeingReplaced(t *testing.T) {
	d := openFolder(t, CSV(), t.TempDir(), nil)
	d.quiet = quietTime
	done := make(chan struct{})
	go func() {
		defer close(done)
		expectTable(t, d, "a:int [1] [2]")
	}()
	for _, content := range []string{"", "a\n1\n", "a\n1\n2\n"} {
		put(t, d, content)
	}
	<-done
}

// endless repeats a text for ever.
type endless string

func (e endless) Read(p []byte) (int, error) {
	return copy(p, strings.Repeat(string(e), len(p)/len(e)+1)), nil
}

func TestRowsAreReadUpToTheLimitAndNoFurther(t *testing.T) {
	source := rawLines(t.Context(), io.MultiReader(io.LimitReader(endless("x"), maxLineBytes), strings.NewReader("\r\n"), endless("x")))
	if line, err := source.next(); err != nil || len(line) != maxLineBytes {
		t.Fatalf("got %d bytes, %v", len(line), err)
	}
	_, err := source.next()
	expect.Error(t, err, "line 2: the row is longer than the limit of 64 MB")
	rows := &records{delimiter: ",", lines: rawLines(t.Context(), io.MultiReader(strings.NewReader(`a,"`), endless(strings.Repeat("x", 4095)+"\n")))}
	_, err = rows.next()
	expect.Error(t, err, "line 1: the row is longer", "never closed")
}
