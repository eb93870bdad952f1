package incremental_test

import (
	"encoding/json"
	"errors"
	"log/slog"
	"strings"
	"testing"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/incremental"
)

func TestAPassSendsRowsAndMovesItsBookmark(t *testing.T) {
	const zoned = `["2024-01-02T09:00:00+09:00", "2024-01-01T19:30:00.5-05:00", "2024-01-02T00:30:00.500000999Z", "2024-01-02 01:00"]`
	for name, c := range map[string]struct {
		scenario
		want string
	}{
		"a database is sorted":            {scenario{source: "database", values: "[1, 2, 2, 2, 3]"}, "0 1 <2> 2 3 4 <3>"},
		"unless the user says not":        {scenario{source: "database", values: "[1, 2, 3]", stream: sorted(false)}, "0 1 2 <3>"},
		"a feed is unsorted":              {scenario{values: "[3, 9, 1, 4, 5]"}, "0 1 2 3 4 <9>"},
		"and is filtered here":            {scenario{values: "[3, 9, 1, 4, 5]", bookmark: "4"}, "1 3 4 <9>"},
		"nothing new":                     {scenario{values: "[3, 4]", bookmark: "4"}, "1"},
		"a bookmark of 0 counts":          {scenario{values: "[-1, 0]", bookmark: "0"}, "1"},
		"and is stored":                   {scenario{values: "[-1, 0]"}, "0 1 <0>"},
		"integers are exact":              {scenario{values: "[9007199254740992, 18446744073709551615]", bookmark: "9007199254740993"}, "1 <18446744073709551615>"},
		"decimals are exact":              {scenario{kind: connectors.KindDecimal, values: `["0.1", "0.10000000000000000002"]`, bookmark: "0.10000000000000000001"}, "1 <0.10000000000000000002>"},
		"a quoted number":                 {scenario{kind: connectors.KindInt, values: "[9, 10]", bookmark: `"10"`}, "1"},
		"digits in text":                  {scenario{values: `["8", "9", "10"]`, bookmark: `"9"`, stream: sorted(true)}, "1 2 <10>"},
		"ISO text goes by instant":        {scenario{values: zoned, bookmark: `"2024-01-02T00:30:00.5Z"`, stream: sorted(true)}, "1 2 3 <2024-01-02 01:00>"},
		"microseconds count":              {scenario{values: zoned, bookmark: `"2024-01-02T00:30:00.500001Z"`}, "3 <2024-01-02 01:00>"},
		"no zone means the source's":      {scenario{zone: "Asia/Tokyo", values: zoned, bookmark: `"2024-01-02T09:30:00"`}, "1 2 <2024-01-01T19:30:00.5-05:00>"},
		"a day is wholly in or out":       {scenario{values: `["2024-01-01", "2024-01-02"]`, stream: graph.Stream{StartDate: "2024-01-02T12:00:00Z"}}, "1 <2024-01-02>"},
		"a collation is trusted":          {scenario{source: "database", kind: connectors.KindText, values: `["a", "B", "é", "F"]`, bookmark: `"a"`}, "0 1 <B> 2 3 <F>"},
		"a lookback never moves it back":  {scenario{values: zoned, bookmark: `"2024-01-02T02:00:00Z"`, stream: graph.Stream{Lookback: time.Hour}}, "3"},
		"nor in a database":               {scenario{source: "database", kind: connectors.KindInstant, values: `["2024-01-01T00:00:00Z"]`, bookmark: `"2024-01-01T00:00:01Z"`}, "0"},
		"nor does the cap":                {scenario{values: `["2999-01-02T00:00:00Z"]`, bookmark: `"2999-01-01T00:00:00Z"`}, "0"},
		"sorted dates have no cap":        {scenario{values: `["2999-01-02T00:00:00Z"]`, stream: sorted(true)}, "0 <2999-01-02T00:00:00Z>"},
		"a changed key starts over":       {scenario{values: "[1, 2]", bookmark: `{"replication_key": "old", "replication_key_value": "x"}`}, "0 1 <2>"},
		"another tap's bookmark":          {scenario{values: "[1, 2]", bookmark: `{"version": 7, "replication_key_value": 2}`}, "1"},
		"an empty bookmark":               {scenario{values: "[1]", bookmark: "null"}, "0 <1>"},
		"null keys are sent":              {scenario{values: "[null, 1, null, 5]", bookmark: "5", stream: sorted(true)}, "0 2 3"},
		"and so are other types":          {scenario{values: `[true, "2024-01-01", 7, "", "n/a"]`, bookmark: `"2024-01-02"`}, "0 2 3 4"},
		"dates take over from them":       {scenario{values: `["n/a", "2024-01-01", "zzz"]`}, "0 1 2 <2024-01-01>"},
		"seconds in a loose date column":  {scenario{source: "loose", kind: connectors.KindDateTime, values: "[1700000000]", bookmark: "5"}, "0 <1700000000>"},
		"UTC in a loose TIMESTAMP":        {scenario{source: "loose", zone: "Asia/Tokyo", kind: connectors.KindInstant, values: `["2024-01-01T00:00:00Z"]`}, "0 <2024-01-01T00:00:00Z>"},
		"a date-time gets its offset":     {scenario{source: "database", zone: "Asia/Tokyo", kind: connectors.KindDateTime, values: `["2024-01-01 08:00:00.000001"]`}, "0 <2024-01-01T08:00:00.000001+09:00>"},
		"unless the clocks skip the time": {scenario{source: "database", zone: "Europe/Berlin", kind: connectors.KindDateTime, values: `["2024-03-31 02:30:00"]`}, "0 <2024-03-31T02:30:00>"},
	} {
		t.Run(name, func(t *testing.T) {
			if got := c.run(t); got.err != nil || got.emitted != c.want {
				t.Errorf("got %s, %v\nwant %s", got.emitted, got.err, c.want)
			}
		})
	}
}

func TestAPassAsksForTheRightStart(t *testing.T) {
	const noon = `"2024-10-27T12:00:00Z"`
	for _, c := range []struct {
		kind            connectors.Kind
		bookmark, start string
		lookback        time.Duration
		want            string
	}{
		{connectors.KindInstant, "", "", time.Hour, "null"},
		{connectors.KindInstant, "", "2024-01-01", time.Hour, "2023-12-31T23:00:00Z"},
		{connectors.KindInstant, noon, "2024-01-01", 0, "2024-10-27T12:00:00Z"},
		{connectors.KindInstant, noon, "2025-01-01T00:00:00Z", 0, "2025-01-01T00:00:00Z"},
		{connectors.KindInstant, noon, "", time.Hour, "2024-10-27T11:00:00Z"},
		{connectors.KindInstant, noon, "2024-10-27T11:30:00Z", time.Hour, "2024-10-27T11:30:00Z"},
		{connectors.KindInstant, `"2024-10-27T12:00:00.000001"`, "", 0, "2024-10-27T11:00:00.000001Z"},
		{connectors.KindDateTime, noon, "", 0, "2024-10-27T13:00:00"},
		{connectors.KindDateTime, `"2024-10-27T03:10:00"`, "", 90 * time.Minute, "2024-10-27T01:40:00"},
		{connectors.KindDateTime, `"2024-03-31T03:10:00"`, "", 30 * time.Minute, "2024-03-31T01:40:00"},
		{connectors.KindDateTime, `"2024-10-27T02:59:00"`, "", 0, "2024-10-27T02:00:00"},
		{connectors.KindDateTime, `"2024-10-27T03:00:00"`, "", 0, "2024-10-27T03:00:00"},
		{connectors.KindDateTime, `"2024-03-31T03:10:00"`, "", 0, "2024-03-31T03:10:00"},
		{connectors.KindDate, `"2024-10-26T23:00:00Z"`, "", 0, "2024-10-27"},
		{connectors.KindDate, `"2024-10-27"`, "", time.Minute, "2024-10-26"},
	} {
		stream := graph.Stream{StartDate: c.start, Lookback: c.lookback}
		got := scenario{source: "database", zone: "Europe/Berlin", kind: c.kind, bookmark: c.bookmark, stream: stream}.run(t)
		if got.err != nil || got.from.String() != c.want {
			t.Errorf("%+v: started from %v, %v", c, got.from, got.err)
		}
	}
}

func TestABookmarkReadsBackAsTheValueThatMadeIt(t *testing.T) {
	for _, s := range []scenario{
		{values: `["2024-01-01T00:00:00Z"]`},
		{values: `["65e000000000000000000001"]`},
		{values: `["\"<\u0000é"]`},
		{values: "[0.3]"},
		{values: "[1e300]"},
		{kind: connectors.KindDecimal, values: `["0.30"]`},
		{kind: connectors.KindDecimal, values: `["0.3"]`},
		{kind: connectors.KindDateTime, zone: "Europe/Berlin", values: `["2024-10-27 03:30:00.000001"]`},
		{kind: connectors.KindDateTime, zone: "America/New_York", values: `["2024-03-10 02:30:00"]`},
		{kind: connectors.KindDateTime, zone: "Europe/Berlin", values: `["1000-01-01 00:00:00"]`},
		{kind: connectors.KindDate, zone: "America/New_York", values: `["2024-03-10"]`},
	} {
		s.source = "database"
		s.bookmark = string(s.run(t).last)
		f, _, _, _ := s.open(t)
		if got := s.run(t); !got.from.Equal(f.values[0]) || got.last != nil {
			t.Errorf("%s read back as the %s %v, and then moved to %s", s.bookmark, got.from.Kind(), got.from, got.last)
		}
	}
	for _, kind := range []connectors.Kind{connectors.KindObjectID, connectors.KindNull} {
		if got := (scenario{source: "database", kind: kind, bookmark: `"65e000000000000000000001"`}).run(t); got.from.Kind() != connectors.KindObjectID {
			t.Errorf("an ObjectId read back as %s", got.from.Kind())
		}
	}
}

func TestAnUnsortedBookmarkStopsAtTheStartOfThePass(t *testing.T) {
	before := time.Now().Truncate(time.Microsecond)
	got := scenario{values: `["2999-01-01T00:00:00Z", "2024-01-01T00:00:00Z"]`}.run(t)
	var bookmark struct {
		Key   string    `json:"replication_key"`
		Value time.Time `json:"replication_key_value"`
	}
	if err := json.Unmarshal(got.last, &bookmark); err != nil || bookmark.Key != "k" || bookmark.Value.Before(before) || bookmark.Value.After(time.Now()) {
		t.Errorf("the bookmark is %s, %v", got.last, err)
	}
}

func TestARowOutOfOrderEndsASortedPass(t *testing.T) {
	got := scenario{values: `["2024-01-01", "2024-01-02", "2024-01-05", "2024-01-03T00:00:00+01:00", "2024-01-09"]`, stream: sorted(true)}.run(t)
	expectMention(t, got.err, "t is not sorted by k: 2024-01-03T00:00:00+01:00 comes after 2024-01-05", "is_sorted")
	if got.emitted != "0 1 <2024-01-02> 2" {
		t.Errorf("emitted %s", got.emitted)
	}
	expectMention(t, scenario{values: "[1, 2, 3, 9, 4]", bookmark: "9", stream: sorted(true)}.run(t).err, "4 comes after 9")
}

func TestATableSaysWhetherAFeedIsSorted(t *testing.T) {
	_, source, table, stream := scenario{values: "[2, 1]"}.open(t)
	table.Sorted = true
	pass, err := incremental.Begin(source, table, stream, nil, slog.New(slog.DiscardHandler))
	if err == nil {
		_, err = pass.Next(t.Context(), 9, 9, func([]connectors.Record, json.RawMessage) error { return nil })
	}
	expectMention(t, err, "1 comes after 2")
}

func TestAnErrorFromEmitEndsThePass(t *testing.T) {
	_, source, table, stream := scenario{values: "[1, 2]"}.open(t)
	pass, err := incremental.Begin(source, table, stream, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	full, calls := errors.New("full"), 0
	if done, err := pass.Next(t.Context(), 9, 1, func([]connectors.Record, json.RawMessage) error { calls++; return full }); done || !errors.Is(err, full) || calls != 1 {
		t.Errorf("Next = %t, %v after %d calls", done, err, calls)
	}
}

func TestAPassWarnsOnceOfEachOddity(t *testing.T) {
	got := scenario{values: "[null, 1, null, true, null, [], 2]", bookmark: `{"replication_key": "old", "replication_key_value": 1}`}.run(t)
	for _, phrase := range []string{"t.k is null in some rows", "cannot be compared with the others", "changed from old to k"} {
		if strings.Count(got.logged, phrase) != 1 {
			t.Errorf("want %q once in\n%s", phrase, got.logged)
		}
	}
}

func TestAMalformedBookmarkIsRefused(t *testing.T) {
	for _, c := range []struct {
		kind           connectors.Kind
		bookmark, want string
	}{
		{connectors.KindInt, "[1]", `want {"replication_key"`},
		{connectors.KindInt, `{"replication_key": 5}`, `want {"replication_key"`},
		{connectors.KindInt, `{"replication_key_value"`, `want {"replication_key"`},
		{connectors.KindInt, `"soon"`, `the bookmark of t is "soon": want a number`},
		{connectors.KindInt, "1e999999", "want a number"},
		{connectors.KindFloat, `"NaN"`, "want a number"},
		{connectors.KindDateTime, `"2024-02-30"`, "want an ISO 8601"},
		{connectors.KindDateTime, "5", "want an ISO 8601"},
		{connectors.KindText, "5", "want text"},
		{connectors.KindObjectID, `"65e0"`, "ObjectId"},
		{connectors.KindNull, "true", "want a number, a date or text"},
		{connectors.KindNull, `{"replication_key_value": {}}`, "want a number, a date or text"},
	} {
		expectMention(t, scenario{source: "database", kind: c.kind, values: "[]", bookmark: c.bookmark}.run(t).err, c.want, "\n  ")
	}
}

func TestDateOptionsFailOnAKeyThatTurnsOutToBeNoDate(t *testing.T) {
	lookback := graph.Stream{Lookback: time.Minute}
	got := scenario{values: "[1, 2]", stream: lookback}.run(t)
	expectMention(t, got.err, "lookback needs a replication key that is a date")
	if got.last != nil {
		t.Errorf("the bookmark moved to %s", got.last)
	}
	expectMention(t, scenario{bookmark: "5", stream: lookback}.run(t).err, "has the bookmark 5")
}
