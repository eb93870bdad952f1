package file

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	c "tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/expect"
)

func second(n int) c.Value { return c.Instant(time.Unix(int64(n), 1000)) }

func historySpec() c.TargetSpec {
	spec := specOf(false, "id", "v", c.ValidFromField, c.ValidToField)
	spec.Table.Key = []string{"id", c.ValidFromField}
	spec.Table.Columns[0].Kind = c.KindDecimal
	return spec
}

func changesSpec() c.TargetSpec {
	spec := specOf(false, c.OpField, c.SequenceField, c.CommittedAtField, "v")
	spec.Table.Key = []string{c.SequenceField}
	return spec
}

func versionOf(id, from int, fields ...any) c.Write {
	row := connectortest.Row(slices.Concat([]any{"id", id}, fields, []any{c.ValidFromField, second(from)})...)
	return c.Write{Key: row.Key(historySpec().Table.Key), Row: row, New: true}
}

func closing(id, from, to int) c.Write {
	w := versionOf(id, from, "v", "ignored", c.ValidToField, second(to))
	w.New, w.Only = false, []string{c.ValidToField}
	return w
}

func change(sequence int, v string) c.Write {
	row := connectortest.Row(c.OpField, "insert", c.SequenceField, sequence, c.CommittedAtField, second(sequence), "v", v)
	return c.Write{Key: c.Key{c.Int(int64(sequence))}, Row: row, New: true}
}

func openJournal(t testing.TB, d *folder, spec c.TargetSpec) *journal {
	t.Helper()
	target, err := d.Journal().OpenTarget(t.Context(), spec)
	expect.NoError(t, err)
	return target.(*journal)
}

func oneByOne(target c.Target, writes ...c.Write) c.TableWrites {
	return c.TableWrites{Target: target, Upserts: func(yield func([]c.Write, error) bool) {
		for batch := range slices.Chunk(writes, 1) {
			if !yield(batch, nil) {
				return
			}
		}
	}}
}

func transact(t testing.TB, d *folder, target c.Target, writes ...c.Write) {
	t.Helper()
	refusals, err := d.Journal().(c.Transactor).Transact(t.Context(), []c.TableWrites{oneByOne(target, writes...)}, 10)
	if err != nil || len(refusals) > 0 {
		t.Fatalf("got %v, %v", refusals, err)
	}
}

func contentOf(t testing.TB, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(content)
}

func inBothFormats(t *testing.T, test func(t *testing.T, driver c.Driver)) {
	t.Parallel()
	for _, driver := range []c.Driver{CSV(), JSONL()} {
		t.Run(driver.Name, func(t *testing.T) { test(t, driver) })
	}
}

func TestClosingAVersionChangesNothingElse(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		d := openFolder(t, driver, t.TempDir(), c.Options{"encoding": "shift_jis"})
		j := openJournal(t, d, historySpec())
		transact(t, d, j, versionOf(1, 1, "v", "=表\n\"x\""), versionOf(2, 1, "v", c.Decimal("-1.10")))
		respelled := closing(2, 1, 3)
		respelled.Key[0] = c.Decimal("2.0")
		for range 2 {
			transact(t, d, j, versionOf(1, 2, "v", "", "late", true), closing(1, 1, 2), respelled)
		}
		expectFile(t, d, strings.NewReplacer("表", "\x95\x5c", "@", "1970-01-01T00:00:0", "!", ".000001Z").Replace(map[string]string{
			"csv": "id,v,_valid_from,_valid_to,late\n" + "1,\"'=表\n\"\"x\"\"\",@1!,@2!,\n" + "2,-1.10,@1!,@3!,\n" + "1,\"\",@2!,,true\n",
			"jsonl": `{"id":1,"v":"=表\n\"x\"","_valid_from":"@1!","_valid_to":"@2!"}` + "\n" +
				`{"id":2,"v":-1.10,"_valid_from":"@1!","_valid_to":"@3!"}` + "\n" +
				`{"id":1,"v":"","late":true,"_valid_from":"@2!","_valid_to":null}` + "\n",
		}[driver.Name]))
		shown, err := show(t, d)
		expect.NoError(t, err)
		expect.Equal(t, strings.Count(shown, "1970-01-01T00:00:0"), 5)
	})
}

// A crash may leave any part of an append, with the note from before it.
func TestARepeatedDeliveryIsThereOnceWhereverACrashCutIt(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		for _, test := range []struct {
			spec   c.TargetSpec
			writes []c.Write
		}{
			{changesSpec(), []c.Write{change(1, "a"), change(2, "b\nc"), change(3, "d"), change(4, "e")}},
			{historySpec(), []c.Write{versionOf(1, 5), versionOf(2, 5, "v", "b\nc"), versionOf(3, 4), versionOf(4, 5)}},
		} {
			d := openFolder(t, driver, t.TempDir(), nil)
			j := openJournal(t, d, test.spec)
			transact(t, d, j, test.writes[0])
			before, note := contentOf(t, j.path), contentOf(t, j.notePath())
			transact(t, d, j, test.writes[1:3]...)
			lost := contentOf(t, j.path)
			transact(t, d, j, test.writes[3])
			want := contentOf(t, j.path)
			test.spec.Resume, test.spec.Memo = true, j.Memo()
			for cut := len(lost); cut >= len(before); cut -= 7 {
				put(t, d, lost[:cut])
				expect.NoError(t, os.WriteFile(j.notePath(), []byte(note), 0o600))
				expect.NoError(t, os.WriteFile(j.nextPath(), []byte(before), 0o600))
				expect.NoError(t, j.Keys(t.Context(), func([]c.Key) error { return nil }))
				again := openJournal(t, d, test.spec)
				transact(t, d, again, test.writes[1])
				transact(t, d, again, test.writes[1:]...)
				expectFile(t, d, want)
				entries, err := os.ReadDir(d.path)
				expect.NoError(t, err)
				expect.Equal(t, len(entries), 2)
			}
		}
	})
}

func TestNewRowsNeitherRewriteNorRereadAJournal(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		long := strings.Repeat("x", markBytes)
		for name, test := range map[string]struct {
			spec    c.TargetSpec
			reopens bool
			write   func(n int) c.Write
		}{
			"changes":              {changesSpec(), true, func(n int) c.Write { return change(n, long) }},
			"later versions":       {historySpec(), true, func(n int) c.Write { return versionOf(1, n, "v", long) }},
			"versions of one time": {historySpec(), false, func(n int) c.Write { return versionOf(n, 1, "v", long) }},
		} {
			d := openFolder(t, driver, t.TempDir(), nil)
			j := openJournal(t, d, test.spec)
			transact(t, d, j, test.write(1), test.write(2))
			transact(t, d, j, test.write(3))
			// Whatever read the second line would now fail.
			info, err := os.Stat(j.path)
			expect.NoError(t, err)
			damaged := []byte(contentOf(t, j.path))
			damaged[len(damaged)/2] = '\n'
			put(t, d, string(damaged))
			expect.NoError(t, os.Chtimes(j.path, time.Time{}, info.ModTime()))
			if test.reopens {
				j = openJournal(t, d, test.spec)
			}
			transact(t, d, j, test.write(4))
			transact(t, d, j, test.write(5))
			added, isKept := strings.CutPrefix(contentOf(t, j.path), string(damaged))
			if !isKept || strings.Count(added, "\n") != 2 {
				t.Errorf("%s: two lines were not appended", name)
			}
			expect.Error(t, j.Keys(t.Context(), func([]c.Key) error { return nil }), "correct the file")
		}
	})
}

func TestAJournalReadsBackAsItWasWritten(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		d := openFolder(t, driver, t.TempDir(), c.Options{"decimal_mark": ","})
		_, err := d.Journal().OpenReadBack(t.Context(), historySpec())
		expect.Equal(t, errors.Is(err, c.ErrNoTable), true)
		var writes []c.Write
		for i, v := range []any{nil, "", " a ", "'=1", "-5", -1.5, c.Decimal("1.10"), []byte{0}, second(9), c.Object(connectortest.Row("a", "b,\n"))} {
			writes = append(writes, versionOf(-i, 1, "v", v, c.ValidToField, second(2)))
		}
		j := openJournal(t, d, historySpec())
		stored, err := d.Journal().OpenReadBack(t.Context(), historySpec())
		expect.NoError(t, err)
		for range 2 {
			transact(t, d, j, writes...)
			var again []c.Write
			expect.NoError(t, stored.Rows(t.Context(), nil, func(key c.Key, row c.Record) error {
				written := writes[len(again)]
				want, err := stored.StoredRow(written)
				for _, name := range want.Names {
					if !row.Get(name).Equal(want.Get(name)) {
						t.Errorf("got %s, want %s", row, want)
					}
				}
				expect.Equal(t, key.ID(), stored.StoredKey(written.Key).ID())
				expect.Equal(t, row.Get(c.ValidFromField), second(1))
				expect.Equal(t, row.Get(c.ValidToField), second(2))
				again = append(again, c.Write{Key: key, Row: row})
				return err
			}))
			expect.Equal(t, len(again), len(writes))
			writes = again
		}
	})
}

func TestARefusedRowLeavesEveryJournalAsItWas(t *testing.T) {
	t.Parallel()
	d := openFolder(t, JSONL(), t.TempDir(), c.Options{"encoding": "windows-1252"})
	other := historySpec()
	other.Table.Name = "u"
	j, history := openJournal(t, d, changesSpec()), openJournal(t, d, other)
	writes := []c.Write{change(1, "é"), change(2, "表"), change(3, "c")}
	refusals, err := d.Journal().(c.Transactor).Transact(t.Context(), []c.TableWrites{oneByOne(history, versionOf(1, 1)), oneByOne(j, writes...)}, 10)
	expect.NoError(t, err)
	expect.Equal(t, len(refusals), 1)
	expect.Equal(t, [2]int{refusals[0].Table, refusals[0].Index}, [2]int{1, 1})
	expect.Equal(t, contentOf(t, j.path)+contentOf(t, history.path), "")

	rejections, err := j.Write(t.Context(), writes)
	expect.NoError(t, err)
	expect.Equal(t, len(rejections), 1)
	expect.NoError(t, j.Keys(t.Context(), func(keys []c.Key) error {
		expect.Equal(t, fmt.Sprint(keys), "[[1] [3]]")
		return nil
	}))
}

func TestAnotherKindOfFileIsNoJournal(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		content := map[string]string{"csv": "_op,id\nread,1", "jsonl": `{"_op":"read","id":1}`}[driver.Name]
		for _, spec := range []c.TargetSpec{changesSpec(), historySpec()} {
			d := withFile(t, driver, content, nil)
			_, appends := d.Journal().(c.AppendOnlySink)
			expect.Equal(t, appends, false)
			findings := d.Journal().CheckTarget(t.Context(), spec)
			expect.Error(t, findings.Err(), "without the fields", "clean_table()")
			_, err := d.Journal().OpenTarget(t.Context(), spec)
			expect.Error(t, err, "without the fields", "clean_table()")
			expectFile(t, d, content)
			expect.NoError(t, d.Journal().Clear(t.Context(), "t"))
			expect.Equal(t, containsAll(openJournal(t, d, spec).head.names, spec.Table.Key), d.Tabular())
		}
	})
}

func TestAClearedJournalStartsItsSequenceAgain(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		d := openFolder(t, driver, t.TempDir(), nil)
		j := openJournal(t, d, changesSpec())
		transact(t, d, j, change(1, "a"))
		want := contentOf(t, j.path)
		transact(t, d, j, change(2, "b"))
		expect.NoError(t, d.Journal().Clear(t.Context(), "t"))
		transact(t, d, j, change(1, "a"))
		expectFile(t, d, want)
	})
}

func TestAKeyTableOutgrowsItsMemory(t *testing.T) {
	t.Parallel()
	table := newKeyTable(t.TempDir())
	defer table.close()
	table.memoryKeys = 3
	for _, sign := range []int64{1, -1} {
		for n := range int64(500) {
			expect.NoError(t, table.set(c.Key{c.Int(n)}, sign*n))
		}
	}
	for n := range int64(600) {
		value, found, err := table.get(c.Key{c.Int(n)})
		if err != nil || found != (n < 500) || found && value != -n {
			t.Fatalf("key %d has %d, %v, %v", n, value, found, err)
		}
	}
	expect.Equal(t, len(table.memory), 3)
}

func TestAHistoryTellsANullKeyFromEmptyText(t *testing.T) {
	inBothFormats(t, func(t *testing.T, driver c.Driver) {
		spec := historySpec()
		spec.NullKeys = true
		spec.Table.Columns[0] = c.Widest("id", c.KindText)
		d := openFolder(t, driver, t.TempDir(), nil)
		j := openJournal(t, d, spec)
		keyed := func(id c.Value, write c.Write) c.Write {
			write.Key, write.Row = c.Key{id, write.Key[1]}, write.Row.With("id", id)
			return write
		}
		for range 2 {
			transact(t, d, j, keyed(c.Null(), versionOf(0, 1, "v", "a")))
			transact(t, d, j, keyed(c.Text(""), versionOf(0, 1, "v", "b")))
		}
		transact(t, d, j, keyed(c.Null(), closing(0, 1, 2)))
		var got []string
		expect.NoError(t, j.Rows(t.Context(), nil, func(key c.Key, row c.Record) error {
			got = append(got, fmt.Sprintf("%t %s %t", key[0].IsNull(), row.Get("v"), row.Get(c.ValidToField).IsNull()))
			return nil
		}))
		expect.Equal(t, strings.Join(got, ", "), "true a false, false b true")
	})
}
