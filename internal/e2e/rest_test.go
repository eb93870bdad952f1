package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"tap/internal/poll"
)

const deskKey = "desk-key-7f3a"

// desk is an API on loopback with two records to a page, by number or by cursor.
// It rate-limits or fails two requests in five, and every other cursor leads to an empty page.
type desk struct {
	url string
	// reliable turns the failures off, for a flow with the default wait between retries.
	reliable bool

	mu       sync.Mutex
	streams  map[string][]row
	requests int
	// since has the changed_since of each page that was served, where there was one.
	since []string
	// trouble, unless nil, answers for the pages from the record at troubleFrom on.
	trouble     http.HandlerFunc
	troubleFrom int
}

func newDesk(t *testing.T, streams map[string][]row) *desk {
	d := &desk{streams: streams}
	server := httptest.NewServer(d)
	t.Cleanup(server.Close)
	d.url = server.URL
	return d
}

func (d *desk) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if trouble := d.answer(w, r); trouble != nil {
		trouble(w, r)
	}
}

func (d *desk) answer(w http.ResponseWriter, r *http.Request) http.HandlerFunc {
	d.mu.Lock()
	defer d.mu.Unlock()
	cursor, _ := strconv.Atoi(r.FormValue("cursor"))
	page, _ := strconv.Atoi(r.FormValue("page"))
	first := max(cursor, 2*(page-1))
	d.requests++
	switch {
	case r.Header.Get("X-Api-Key") != deskKey:
		http.Error(w, "unknown key "+r.Header.Get("X-Api-Key"), http.StatusUnauthorized)
	case !d.reliable && d.requests%5 == 3:
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	case !d.reliable && d.requests%5 == 0:
		w.WriteHeader(http.StatusBadGateway)
	case d.trouble != nil && first >= d.troubleFrom:
		return d.trouble
	default:
		records := d.changedSince(r)
		items, paging := records[min(first, len(records)):min(first+2, len(records))], row{}
		if cursor%2 == 1 {
			items = nil
		}
		if first+1 < len(records) {
			paging["after"] = cursor + 1
		}
		_ = json.NewEncoder(w).Encode(row{"items": items, "paging": paging})
	}
	return nil
}

func (d *desk) changedSince(r *http.Request) []row {
	records := slices.Clone(d.streams[r.URL.Path[1:]])
	since, err := time.Parse(time.RFC3339, r.FormValue("changed_since"))
	if err != nil {
		return records
	}
	d.since = append(d.since, r.FormValue("changed_since"))
	return slices.DeleteFunc(records, func(record row) bool { return record["changed_at"].(string) < since.UTC().Format(time.RFC3339) })
}

func (d *desk) change(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// expectSince checks the bookmarks that have been sent since the last call.
func (d *desk) expectSince(t *testing.T, want ...string) {
	t.Helper()
	d.change(func() {
		if got := slices.Compact(d.since); !slices.Equal(got, want) {
			t.Errorf("the API was sent the bookmarks %q, want %q", got, want)
		}
		d.since = nil
	})
}

func ticketTime(day int) string { return fmt.Sprintf("2025-03-%02dT08:00:00Z", day) }

// tickets has one for each day, whose id is that day. Their scalars are spelled as a database's rows are.
func tickets(days ...int) (records []row) {
	for _, day := range days {
		records = append(records, row{"id": strconv.Itoa(day), "changed_at": ticketTime(day), "agent_id": strconv.Itoa(day % 2)})
	}
	return records
}

// withDesk saves a desk as Desk, and an empty SQLite file as Views.
func withDesk(t *testing.T, streams map[string][]row, ticketSettings string) (*shell, *desk, *database) {
	t.Parallel()
	d, target, s := newDesk(t, streams), newDatabase(t, "sqlite"), newShell(t)
	s.env = append(s.env, "DESK_KEY="+deskKey)
	s.eval(declare("sqlite", "Views", target.options) + fmt.Sprintf(`
DataSource("rest", "Desk", {"url": %q, "headers": {"X-Api-Key": env("DESK_KEY")}, "retry_wait": "1ms", "retries": 8, "streams": {
    "tickets": {"records": "items", "key_properties": ["id"], "pagination": {"type": "cursor", "next": "paging.after"}, %s},
    "agents": {"records": "items", "key_properties": ["id"], "pagination": {"type": "page"}}}}).save()`, d.url, ticketSettings))
	return s, d, target
}

const (
	unsortedTickets = `"replication_key": "changed_at", "start_param": "changed_since"`
	sortedTickets   = unsortedTickets + `, "is_sorted": True`
	copyTickets     = `Flow("f").read_from("Desk.tickets").write_to("Views.tickets").save()`
)

func expectBookmark(s *shell, want string) {
	s.t.Helper()
	if state := s.eval("state f"); !strings.Contains(state, want) {
		s.t.Errorf("the state is %s; want the bookmark %s", state, want)
	}
}

// failure starts the flow f, and gives the error that stops it.
func failure(s *shell) string {
	s.t.Helper()
	_, _, _ = s.try("-e", "start f") // the flow may fail before or after start returns
	poll.Until(s.t, "the flow to fail", func() bool { return s.status("f").Status == "error" })
	return s.status("f").Error
}

func TestASortedRESTStreamResumesAfterAFailure(t *testing.T) {
	s, d, target := withDesk(t, map[string][]row{"tickets": tickets(1, 2, 3, 4, 5, 6, 7)}, sortedTickets)
	d.change(func() {
		d.troubleFrom, d.trouble = 4, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "{\"items\": [\n{]}") }
	})
	s.eval(copyTickets)
	if cause := failure(s); !strings.Contains(cause, `stream "tickets", page 5: line 2, column 2`) {
		t.Errorf("the flow stopped with %s", cause)
	}
	expectRows(t, target.table("tickets"), tickets(1, 2, 3, 4))
	expectBookmark(s, ticketTime(4))

	d.change(func() { d.trouble = nil })
	s.eval("start f\nwait f")
	expectRows(t, target.table("tickets"), tickets(1, 2, 3, 4, 5, 6, 7))
	d.change(func() { d.since = d.since[:1] })
	d.expectSince(t, ticketTime(4))
	if log := s.eval("logs f -n 1000"); !strings.Contains(log, "429") || strings.Contains(log, deskKey) {
		t.Errorf("want retries and no key in the log:\n%s", log)
	}
}

func TestAnUnsortedRESTStreamRestartsFromItsOldBookmark(t *testing.T) {
	s, d, target := withDesk(t, map[string][]row{"tickets": tickets(2, 1)}, unsortedTickets)
	s.eval(`Flow("f").read_from("Desk.tickets").write_to("Views.tickets").full_sync().save()` + "\nstart f\nwait f")
	poll.Until(t, "the pass to complete", func() bool { return s.status("f").Status == "complete" })
	d.change(func() {
		d.streams["tickets"] = tickets(9, 8, 3, 2, 1, 4)
		d.troubleFrom, d.trouble = 2, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }
	})
	s.eval("start f")
	poll.Until(t, "the first page", func() bool { return len(target.table("tickets")) == 4 })
	s.kill("f")
	expectBookmark(s, ticketTime(2))

	d.change(func() { d.trouble = nil })
	s.eval("start f\nwait f")
	expectRows(t, target.table("tickets"), tickets(1, 2, 3, 4, 8, 9))
	d.expectSince(t, ticketTime(2))
	expectBookmark(s, ticketTime(9))
}

func TestARESTRecordOutOfOrderStopsTheFlowAndIsNotWritten(t *testing.T) {
	s, _, target := withDesk(t, map[string][]row{"tickets": tickets(1, 5, 3, 6)}, sortedTickets)
	s.eval(copyTickets)
	if cause := failure(s); !strings.Contains(cause, ticketTime(3)) || !strings.Contains(cause, ticketTime(5)) {
		t.Errorf("the flow stopped with %s", cause)
	}
	expectRows(t, target.table("tickets"), tickets(1, 5))
}

func TestAFlowOutlastsAnAPIThatIsDownAndDeletesNothingMeanwhile(t *testing.T) {
	s, d, target := withDesk(t, map[string][]row{"tickets": tickets(1, 2, 3, 4, 5)}, "")
	s.eval(`Flow("f").read_from(Source("Desk", table="tickets", poll_interval="100ms")).write_to("Views.tickets").save()` + "\nstart f\nwait f")
	d.change(func() {
		d.troubleFrom, d.trouble = 2, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }
	})
	poll.Until(t, "the retries to be used up", func() bool { return strings.Contains(s.eval("logs f -n 1000"), "attempt 9 of 9") })
	expectRows(t, target.table("tickets"), tickets(1, 2, 3, 4, 5))
	d.change(func() { d.trouble, d.streams["tickets"] = nil, tickets(1, 2, 4, 6) })
	s.eval("wait f")
	expectRows(t, target.table("tickets"), tickets(1, 2, 4, 6))
}

func TestARESTStreamIsALookupsChild(t *testing.T) {
	s, d, target := withDesk(t, map[string][]row{"tickets": tickets(1, 2, 3)}, sortedTickets)
	shop := newDatabase(t, "sqlite")
	shop.exec("CREATE TABLE desks (agent TEXT PRIMARY KEY); INSERT INTO desks VALUES ('0'), ('1')")
	s.eval(declare("sqlite", "Shop", shop.options) + `
Flow("f").read_from("Shop.desks").lookup("Desk.tickets", path="open", type="array", relation=[["agent", "agent_id"]], includes="id").write_to("Views.desks").save()
start f
wait f`)
	target.expect("desks", `[{"agent": "0", "open": [{"id": "2"}]}, {"agent": "1", "open": [{"id": "1"}, {"id": "3"}]}]`)
	d.change(func() {
		d.streams["tickets"] = append(tickets(2, 3), row{"id": "1", "changed_at": ticketTime(4), "agent_id": "0"})
	})
	s.eval("wait f")
	target.expect("desks", `[{"agent": "0", "open": [{"id": "1"}, {"id": "2"}]}, {"agent": "1", "open": [{"id": "3"}]}]`)
}

func TestAnEmptyRESTStreamFillsLater(t *testing.T) {
	s, d, target := withDesk(t, map[string][]row{}, sortedTickets)
	s.eval(copyTickets + "\nstart f\nwait f")
	d.change(func() { d.streams["tickets"] = tickets(1, 2, 3) })
	s.eval("wait f")
	expectRows(t, target.table("tickets"), tickets(1, 2, 3))
}

func TestExactNumbersAndFieldsPastTheFirstRESTPageReachMySQL(t *testing.T) {
	const fine = "0.12345678901234567891"
	s, _, _ := withDesk(t, map[string][]row{"tickets": {
		{"id": 1, "hours": 1, "cost": 1}, {"id": 2, "hours": 2, "cost": 2.5},
		{"id": 9007199254740993, "hours": 1.5, "cost": json.Number(fine), "note": "late"},
	}}, "")
	target := newDatabase(t, "mysql")
	s.eval(declare("mysql", "Views", target.options) + `
Flow("f").read_from("Desk.tickets").type_adjust([("hours", "Double"), ("cost", "BigDecimal")]).write_to("Views.tickets").save()
start f
wait f`)
	target.expect("tickets", `[{"id": 1, "hours": 1, "cost": 1, "note": null}, {"id": 2, "hours": 2, "cost": 2.5, "note": null},
		{"id": "9007199254740993", "hours": 1.5, "cost": "`+fine+`", "note": "late"}]`)
}

func TestTheShellLooksAtARESTSourceAndRefusesAWrongKey(t *testing.T) {
	s, d, _ := withDesk(t, map[string][]row{"tickets": tickets(1, 2, 3, 4, 5)}, "")
	output := s.eval("use Desk\nshow tables\ndesc tickets\ncount tickets\npeek tickets -n 3\nh rest")
	for _, part := range []string{"agents", `"changed_at": "text"`, "table tickets has 5 records", ticketTime(3), "start_param", "has_more"} {
		if !strings.Contains(output, part) {
			t.Errorf("no %q in\n%s", part, output)
		}
	}
	wrong := fmt.Sprintf(`DataSource("rest", "Other", {"url": %q, "headers": {"X-Api-Key": "mistyped"}, "streams": {"agents": {}}}).save()`, d.url)
	if message := s.fails(wrong, "401 Unauthorized"); strings.Contains(message, "mistyped") {
		t.Errorf("the key is in %s", message)
	}
	s.fails(`Flow("g").read_from("Desk.agents").write_to("Desk.tickets").save()`, "Desk")
}

func helpDeskExample(t *testing.T, w world) {
	agents := []row{{"id": "0", "name": "night shift"}, {"id": "1", "name": "day shift"}}
	d := newDesk(t, map[string][]row{"tickets": tickets(1), "agents": agents})
	w.env = append(w.env, "DESK_URL="+d.url, "DESK_KEY="+deskKey)
	w.run(example("help_desk.star"))
	expectRows(t, w.views.table("tickets"), []row{{"id": "1", "changed_at": ticketTime(1), "agent_id": "1", "agent": agents[1]}})
	d.change(func() { d.streams["tickets"], d.streams["agents"] = tickets(1, 2), agents[:1] })
	w.eval("wait tickets")
	expectRows(t, w.views.table("tickets"), []row{
		{"id": "1", "changed_at": ticketTime(1), "agent_id": "1", "agent": nil},
		{"id": "2", "changed_at": ticketTime(2), "agent_id": "0", "agent": agents[0]},
	})
	d.expectSince(t, "2025-01-01T00:00:00Z", ticketTime(1))
}
