package file

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"pgregory.net/rapid"

	c "tap/connectors"
	"tap/internal/expect"
)

func specOf(plain bool, names ...string) c.TargetSpec {
	spec := c.TargetSpec{Plain: plain, Table: c.Table{Name: "t", Key: names[:1]}}
	for _, name := range names {
		spec.Table.Columns = append(spec.Table.Columns, c.Column{Name: name})
	}
	return spec
}

func openTarget(t testing.TB, d *folder, spec c.TargetSpec) c.TabularTarget {
	t.Helper()
	target, err := d.OpenTarget(t.Context(), spec)
	expect.NoError(t, err)
	return target.(c.TabularTarget)
}

func insert(t testing.TB, object string) c.Write {
	v, err := c.ParseExactJSON(object)
	expect.NoError(t, err)
	return c.Write{Op: c.OpInsert, Row: v.Object()}
}

func write(t testing.TB, target c.Target, writes ...c.Write) {
	t.Helper()
	if rejections, err := target.Write(t.Context(), writes); err != nil || len(rejections) > 0 {
		t.Errorf("got %v, %v", rejections, err)
	}
}

func TestAChangeLogHasEachOperationAndPlainRowsHaveNone(t *testing.T) {
	for _, test := range []struct {
		driver c.Driver
		plain  bool
		want   string
	}{
		{CSV(), false, "_op,id,v\ninsert,1,\"{\"\"a\"\":[1,2]}\"\nupdate,2,\"\"\ndelete,3,\n"},
		{CSV(), true, "id,v\n1,\"{\"\"a\"\":[1,2]}\"\n2,\"\"\n"},
		{JSONL(), false, `{"_op":"insert","id":1,"v":{"a":[1,2]}}` + "\n" + `{"_op":"update","id":2,"v":""}` + "\n" + `{"_op":"delete","id":3}` + "\n"},
		{JSONL(), true, `{"id":1,"v":{"a":[1,2]}}` + "\n" + `{"id":2,"v":""}` + "\n"},
	} {
		d, update := openFolder(t, test.driver, t.TempDir(), nil), insert(t, `{"id":2,"v":""}`)
		update.Op = c.OpUpdate
		write(t, openTarget(t, d, specOf(test.plain, "id", "v")), insert(t, `{"id":1,"v":{"a":[1,2]}}`), update, c.Write{Delete: true, Key: c.Key{c.Int(3)}})
		expect.NoError(t, d.Flush(t.Context()))
		expectFile(t, d, test.want)
		_, err := d.OpenTarget(t.Context(), specOf(!test.plain, "id", "v"))
		expect.Error(t, err, "a change log, and the flow writes")
	}
}

func TestFormulasStayTextAndNegativeNumbersStayNumbers(t *testing.T) {
	row := insert(t, `{"=h":"=1+1","b":" @x","c":"-2+3","d":"a;=b","e":"'+x","f":-1.5}`)
	for want, options := range map[string]c.Options{
		"'=h,b,c,d,e,f\n'=1+1,' @x,'-2+3,\"a;=b\",''+x,-1.5\n": nil,
		"=h;b;c;d;e;f\n=1+1;\" @x\";-2+3;\"a;=b\";'+x;-1,5\n":  {"escape_formulas": "False", "delimiter": ";", "decimal_mark": ","},
	} {
		d := openFolder(t, CSV(), t.TempDir(), options)
		write(t, openTarget(t, d, specOf(true, row.Row.Names...)), row)
		expectFile(t, d, want)
		expectTable(t, d, `=h:text b:text c:text d:text e:text f:decimal ["=1+1"," @x","-2+3","a;=b","'+x",-1.5]`)
	}
}

func TestAnyTextComesBackAsItWasWritten(t *testing.T) {
	d := openFolder(t, CSV(), t.TempDir(), c.Options{"types": `{"a": "text", "b": "text"}`})
	texts := rapid.StringOfN(rapid.RuneFrom([]rune("x1é,;|\t\"' \r\n=-#\u00a0")), 0, 6, -1)
	var writes []c.Write
	for i := range 2000 {
		values := []c.Value{c.Int(int64(i)), c.Text(texts.Example(i)), c.Text(texts.Example(-i))}
		if i%7 == 0 {
			values[2] = c.Null()
		}
		writes = append(writes, c.Write{Row: c.Record{Names: []string{"id", "a", "b"}, Values: values}})
	}
	write(t, openTarget(t, d, specOf(true, "id", "a", "b")), writes...)
	table, err := d.Describe(t.Context(), "t")
	expect.NoError(t, err)
	rows, err := scan(t, d, table)
	expect.NoError(t, err)
	if len(rows) != len(writes) {
		t.Fatalf("got %d rows", len(rows))
	}
	for i, row := range rows {
		if !row.Equal(writes[i].Row) {
			t.Fatalf("got %v, want %v", row, writes[i].Row)
		}
	}
}

func TestTheHeaderFollowsTheColumns(t *testing.T) {
	d := openFolder(t, CSV(), t.TempDir(), nil)
	target := openTarget(t, d, specOf(true, "id", "a", "gone"))
	write(t, target, insert(t, `{"id":1,"a":"x\ny","gone":"kept"}`))
	for range 2 {
		expect.NoError(t, target.Alter(t.Context(), []c.ColumnChange{{From: "gone"}, {From: "a", To: c.Column{Name: "b"}}, {To: c.Column{Name: "c"}}}))
	}
	write(t, target, insert(t, `{"c":3,"id":2,"b":"z","late":true,"never":null}`))
	expectFile(t, d, "id,b,gone,c,late\n1,\"x\ny\",kept,,\n2,z,,3,true\n")
	if !target.HasColumn("late") || target.HasColumn("a") {
		t.Error("HasColumn does not follow the header")
	}
	expect.NoError(t, d.Clear(t.Context(), "t"))
	if state, err := d.Inspect(t.Context(), "t"); err != nil || state != (c.TableState{Exists: true, Empty: true}) {
		t.Errorf("got %+v, %v", state, err)
	}
	write(t, target, insert(t, `{"id":3}`))
	expectFile(t, d, "id,b,c\n3,,\n")
}

func TestATailTornAtAnyByteIsRepaired(t *testing.T) {
	for _, test := range []struct {
		driver          c.Driver
		before, unsaved string
	}{
		{CSV(), "id,v\n1,a\n", "2,\"é\n\"\"\r\n3,y\"\n"},
		{JSONL(), `{"id":1,"v":"a"}` + "\n", `{"id":2,"v":"é"}` + "\n"},
	} {
		d, spec := openFolder(t, test.driver, t.TempDir(), nil), specOf(true, "id", "v")
		target := openTarget(t, d, spec)
		write(t, target, insert(t, `{"id":1,"v":"a"}`))
		expect.NoError(t, d.Flush(t.Context()))
		spec.Resume, spec.Memo = true, c.Memo(target)
		for cut := range len(test.unsaved) + 1 {
			put(t, d, test.before+test.unsaved+test.unsaved[:cut])
			openTarget(t, openFolder(t, test.driver, d.path, nil), spec)
			want := test.before + test.unsaved
			if cut == len(test.unsaved) || strings.HasSuffix(test.unsaved[:cut], "}") {
				want += test.unsaved
			}
			expectFile(t, d, want)
		}
	}
}

func TestSomebodyElsesFileIsContinuedInItsStyleOrLeftAlone(t *testing.T) {
	d := withFile(t, CSV(), byteOrderMark+"v;id\r\n5\" pipe;1", nil)
	write(t, openTarget(t, d, specOf(true, "id", "v")), insert(t, `{"id":2,"v":"x","w":0}`))
	expectFile(t, d, byteOrderMark+"v;id;w\r\n5\" pipe;1;\r\nx;2;0\r\n")
	for content, driver := range map[string]c.Driver{
		"id,v\n1,\"open": CSV(), "id,v\n1": CSV(), "Title,\nid,v\n": CSV(), "Title\nid,v\n": CSV(), "\xff\xfei\x00": CSV(), `{"id":1}` + "\n" + `{"id`: JSONL(),
	} {
		d := withFile(t, driver, content, nil)
		_, err := d.OpenTarget(t.Context(), specOf(true, "id", "v"))
		expect.Error(t, err, pathOf(d), "rows cannot be added")
		expectFile(t, d, content)
	}
}

func TestAFileThatHasVanishedOrBeenReplacedIsNotResumed(t *testing.T) {
	d, spec := openFolder(t, JSONL(), t.TempDir(), nil), specOf(false, "id")
	target := openTarget(t, d, spec)
	write(t, target, insert(t, `{"id":1}`))
	expect.NoError(t, d.Flush(t.Context()))
	spec.Resume, spec.Memo = true, c.Memo(target)
	expectLost := func() {
		t.Helper()
		_, openErr := d.OpenTarget(t.Context(), spec)
		if _, err := target.Write(t.Context(), []c.Write{insert(t, `{"id":2}`)}); !errors.Is(err, c.ErrNoTable) || !errors.Is(openErr, c.ErrNoTable) {
			t.Errorf("opening gave %v, and writing %v", openErr, err)
		}
	}
	const other = "somebody's long notes, with no line end"
	put(t, d, other)
	expectLost()
	expectFile(t, d, other)
	expect.NoError(t, d.Drop(t.Context(), "t"))
	expectLost()
	if tables, _ := d.Tables(t.Context()); len(tables) > 0 {
		t.Errorf("got the tables %q", tables)
	}
}

func TestTwoWritersNeverShareALine(t *testing.T) {
	const batches = 40
	path, text := t.TempDir(), strings.Repeat("x\n", 3000)
	var writers sync.WaitGroup
	for _, column := range []string{"a", "b"} {
		d, spec := openFolder(t, CSV(), path, nil), specOf(false, "id", column)
		spec.Shared = true
		target := openTarget(t, d, spec)
		writers.Go(func() {
			for i := range batches {
				write(t, target, insert(t, fmt.Sprintf(`{"id":%d,%q:%q,"%[2]s%[4]d":1}`, i, column, text, i/10)))
			}
		})
	}
	writers.Wait()
	file, err := os.Open(filepath.Join(path, "t.csv"))
	expect.NoError(t, err)
	defer file.Close()
	rows, err := csv.NewReader(file).ReadAll()
	expect.NoError(t, err)
	places, counts := placesOf(rows[0]), map[string]int{}
	for _, row := range rows[1:] {
		for _, column := range []string{"a", "b"} {
			if row[places[column]] == text {
				counts[column]++
			}
		}
	}
	if len(rows) != 2*batches+1 || counts["a"] != batches || counts["b"] != batches {
		t.Errorf("got %d rows, with %v", len(rows), counts)
	}
}

func TestRowsThatAFileCannotHoldAreRejected(t *testing.T) {
	d := openFolder(t, CSV(), t.TempDir(), c.Options{"encoding": "windows-1252"})
	rejections, err := openTarget(t, d, specOf(false, "é")).Write(t.Context(), []c.Write{insert(t, `{"é":"日"}`), insert(t, `{"é":"ü"}`), insert(t, `{"_op":1}`)})
	expect.NoError(t, err)
	if len(rejections) != 2 || rejections[0].Index != 0 || rejections[1].Index != 2 {
		t.Fatalf("got %v", rejections)
	}
	expect.Error(t, rejections[0].Cause, "windows-1252 lacks")
	expectFile(t, d, "_op,\xe9\ninsert,\xfc\n")
}

func TestATableNameNeverLeadsOutOfTheFolder(t *testing.T) {
	parent := t.TempDir()
	d := openFolder(t, CSV(), filepath.Join(parent, "out"), nil)
	for _, name := range []string{"../x", parent + "/x", `a\b`, "..", ".x", "", "a\x00", strings.Repeat("x", 300)} {
		spec := specOf(true, "id")
		spec.Table.Name = name
		_, err := d.OpenTarget(t.Context(), spec)
		findings := d.CheckTarget(t.Context(), spec)
		for _, err := range []error{err, findings.Err(), d.Clear(t.Context(), name), d.Drop(t.Context(), name)} {
			expect.Error(t, err, "cannot be the name of a file")
		}
	}
	if entries, _ := os.ReadDir(parent); len(entries) != 1 {
		t.Errorf("got %v", entries)
	}
}
