package file

import (
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"golang.org/x/text/encoding/unicode"

	c "tap/connectors"
	"tap/internal/expect"
)

// withFiles opens a new folder, given each file's name and then its content.
func withFiles(t *testing.T, driver c.Driver, options c.Options, files ...string) *folder {
	t.Helper()
	d := openFolder(t, driver, t.TempDir(), options)
	for i := 0; i < len(files); i += 2 {
		expect.NoError(t, os.WriteFile(filepath.Join(d.path, files[i]), []byte(files[i+1]), 0o600))
	}
	return d
}

func gzipped(t *testing.T, text string) string {
	t.Helper()
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err := io.WriteString(w, text)
	expect.NoError(t, errors.Join(err, w.Close()))
	return packed.String()
}

func inUTF16(t *testing.T, order unicode.Endianness, text string) string {
	t.Helper()
	encoded, err := unicode.UTF16(order, unicode.UseBOM).NewEncoder().String(text)
	expect.NoError(t, err)
	return encoded
}

func TestEveryKindOfFileReadsLikeThePlainOne(t *testing.T) {
	const (
		want  = `id:int name:text [1,"Café"] [2,"a\\\"],{"]`
		csv   = "id,name\n1,Café\n2,\"a\\\"\"],{\"\n"
		tabs  = "id\tname\r\n1\tCafé\r\n2\ta\\\"],{\r\n"
		one   = `{"id":1,"name":"Café"}`
		two   = `{"id":2,"name":"a\\\"],{"}`
		array = "[" + one + "," + two + "]"
	)
	for name, content := range map[string]string{
		"t.csv.gz": gzipped(t, csv), "t.CSV.GZ": gzipped(t, csv[:10]) + gzipped(t, csv[10:]), "t.tsv.gz": gzipped(t, byteOrderMark+tabs),
		"t.txt": tabs, "t.TXT": inUTF16(t, unicode.LittleEndian, tabs), "t.txt.gz": gzipped(t, tabs),
	} {
		t.Run(name, func(t *testing.T) { expectListed(t, withFiles(t, CSV(), nil, name, content), want) })
	}
	for name, content := range map[string]string{
		"t.jsonl.gz": gzipped(t, one+"\n"+two), "t.json": array, "t.json.gz": gzipped(t, array), "t.jsonl": array,
		"t.JSON": inUTF16(t, unicode.BigEndian, "\r\n[\r\n  "+strings.ReplaceAll(one, ",", ",\r\n")+" ,\r\n  "+two+"\r\n]\r\n"),
	} {
		t.Run(name, func(t *testing.T) { expectListed(t, withFiles(t, JSONL(), nil, name, content), want) })
	}
	expectTable(t, withFiles(t, JSONL(), nil, "t.json", one+"\n"+two+"\n"), want)
}

func expectListed(t *testing.T, d *folder, want string) {
	t.Helper()
	tables, err := d.Tables(t.Context())
	expect.Printed(t, []any{tables, err}, "[[t] <nil>]")
	expectTable(t, d, want)
}

func TestOtherTextAndJSONFilesAreNotListed(t *testing.T) {
	files := []string{"README.txt", "Prices\n\tby month\n", "package.json", `{"name": "x"}`, "named.txt", "a,b\n", "old.xlsx.gz", "", "~$t.xlsx", ""}
	d := withFiles(t, CSV(), c.Options{"tables": `{"named": {}}`}, files...)
	expect.NoError(t, unix.Mkfifo(filepath.Join(d.path, "pipe.txt"), 0o600))
	tables, err := d.Tables(t.Context())
	expect.Printed(t, []any{tables, err}, "[[named] <nil>]")
	tables, err = withFiles(t, JSONL(), nil, files...).Tables(t.Context())
	expect.Printed(t, []any{tables, err}, "[[] <nil>]")
}

func TestAPlainFileHidesOthersOfItsNameEvenWhileItIsMissing(t *testing.T) {
	others := []string{"t.csv.gz", gzipped(t, "a\n2\n"), "t.txt", "a\tb\n3\t4\n"}
	d := withFiles(t, CSV(), nil, append(others, "t.csv", "a\n1\n")...)
	expectListed(t, d, "a:int [1]")
	expect.NoError(t, os.Remove(pathOf(d)))
	if got, err := show(t, d); !errors.Is(err, c.ErrNoTable) {
		t.Errorf("got %s, %v", got, err)
	}
	_, err := show(t, withFiles(t, CSV(), nil, others...))
	expect.Error(t, err, "both t.csv.gz and t.txt")
}

func TestATargetLeavesAFileThatIsOnlyReadAlone(t *testing.T) {
	packed := gzipped(t, "id\n1\n")
	d := withFiles(t, CSV(), nil, "t.csv.gz", packed)
	write(t, openTarget(t, d, specOf(true, "id")), insert(t, `{"id":2}`))
	expectFile(t, d, "id\n2\n")
	expect.NoError(t, d.Drop(t.Context(), "t"))
	kept, err := os.ReadFile(pathOf(d) + ".gz")
	expect.NoError(t, err)
	expect.Equal(t, string(kept), packed)
}

func TestAGzipFileThatIsNotWholeGivesNoRows(t *testing.T) {
	packed := gzipped(t, `{"a":1}`+"\n"+`{"a":2}`+"\n")
	for size := range len(packed) {
		if got, err := show(t, withFiles(t, JSONL(), nil, "t.jsonl.gz", packed[:size])); !c.IsTransient(err) {
			t.Errorf("%d of %d bytes: got %s, %v", size, len(packed), got, err)
		}
	}
	for content, want := range map[string]string{`{"a":1,"b":2}` + "\n": "not compressed with gzip", packed[:len(packed)-1] + "x": "invalid checksum"} {
		_, err := show(t, withFiles(t, JSONL(), nil, "t.jsonl.gz", content))
		expect.Error(t, err, "t.jsonl.gz", want)
	}
}

func TestAGzipBombIsRefusedAtTheLimitOfARow(t *testing.T) {
	gigabytes := strings.Repeat(gzipped(t, strings.Repeat("x", 1<<20)), 4<<10)
	for _, start := range []string{`{"a":"`, `[{"a":"`} {
		_, err := show(t, withFiles(t, JSONL(), nil, "t.json.gz", gzipped(t, start)+gigabytes))
		expect.Error(t, err, "line 1: the row is longer than the limit of 64 MB")
	}
}

func TestAnArrayIsReadOneElementAtATime(t *testing.T) {
	in := input{open: func() *lines {
		return rawLines(t.Context(), io.MultiReader(strings.NewReader("["), endless(`{"a":1},`)))
	}}
	rows, enough := 0, errors.New("enough")
	err := eachObject(in, func(int, c.Record) error {
		rows++
		if rows == 100 {
			return enough
		}
		return nil
	})
	if !errors.Is(err, enough) {
		t.Errorf("got %v after %d rows", err, rows)
	}
}

func TestABadArrayNamesTheElementAndTheLine(t *testing.T) {
	for rest, want := range map[string]string{
		`7]`:               `element 2: line 2: want a JSON object, got "7"`,
		`]`:                "element 2: line 1: invalid JSON: invalid character ','",
		`[1]]`:             "element 2: line 2: want a JSON object, got an array",
		`{"a":1} {"a":2}]`: "element 3: line 2: invalid JSON: invalid character '{' after array element",
		"{\n\"a\":\n\nx}]": "element 2: line 5: invalid JSON: invalid character 'x'",
		strings.Repeat("{\n},\n", 5000) + "{\"n\":\n[]}]": `element 5002: line 10002: "[]" in column "n"`,
		`{"n":"x"}]`:        `line 2: "x" in column "n" is not a valid int`,
		"{\"a\":\"\xe9\"}]": "element 2: line 2: the text is not valid utf-8",
		"{}]\n[]":           "line 3: more text follows the array",
	} {
		_, err := show(t, withFiles(t, JSONL(), c.Options{"types": `{"n": "int"}`}, "t.json", "[{\"n\":1},\n"+rest))
		expect.Error(t, err, "t.json", want)
	}
	const whole = `[{"a":"]"}, {"a":[2]}]`
	for size := range len(whole) {
		if got, err := show(t, withFiles(t, JSONL(), nil, "t.json", whole[:size])); !c.IsTransient(err) {
			t.Errorf("%q: got %s, %v", whole[:size], got, err)
		}
	}
}

func TestJSONWithNoRowsIsAnEmptyTableOfTheStatedColumns(t *testing.T) {
	for name, content := range map[string]string{"t.jsonl": "", "t.ndjson": "\n", "t.json": " [\n]", "t.jsonl.gz": gzipped(t, "")} {
		expectListed(t, withFiles(t, JSONL(), nil, name, content), "")
		expectTable(t, withFiles(t, JSONL(), c.Options{"key_properties": `["id"]`, "types": `{"at": "date", "id": "int"}`}, name, content), "id:int at:date")
	}
	// The folder's types may be those of another file.
	expectTable(t, withFiles(t, JSONL(), c.Options{"types": `{"at": "date"}`}, "t.jsonl", "", "u.jsonl", ""), "")
}

func TestTheLineEndOfAUTF16FileIsSeen(t *testing.T) {
	for _, order := range []unicode.Endianness{unicode.LittleEndian, unicode.BigEndian} {
		expect.Equal(t, readAfter(t, withFile(t, CSV(), inUTF16(t, order, "n\n1\n"), nil), 1), "1")
		expect.Equal(t, readAfter(t, withFile(t, CSV(), inUTF16(t, order, "n\n1"), nil), 1), "unfinished")
	}
}
