package rest

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"tap/internal/expect"
)

type handlers = []http.HandlerFunc

func TestEachKindOfPaginationReadsEveryPageAndEnds(t *testing.T) {
	for name, c := range map[string]struct {
		stream     string
		pages      handlers
		ids, asked string
	}{
		"none": {`{}`, handlers{ok(`[{"id":1},{"id":2}]`)}, "1 2", "/items"},
		"page goes past a short page, to an empty one": {
			`{"pagination": {"type": "page", "size": 5}}`, handlers{ok(`[{"id":1},{"id":2}]`), ok(`[{"id":3}]`), ok(`[]`)},
			"1 2 3", "/items?page=1&per_page=5 /items?page=2&per_page=5 /items?page=3&per_page=5",
		},
		"page from zero, ended by a status": {
			`{"pagination": {"type": "page", "param": "p", "start": 0, "end_status": 404}}`, handlers{ok(`[{"id":1}]`), reply(404, "")},
			"1", "/items?p=0 /items?p=1",
		},
		"page with has_more goes past an empty page": {
			`{"records": "d", "pagination": {"type": "page", "has_more": "m.more"}}`,
			handlers{ok(`{"d":[],"m":{"more":true}}`), ok(`{"d":[{"id":1}],"m":{"more":false}}`)}, "1", "/items?page=1 /items?page=2",
		},
		"offset moves by the records that came": {
			`{"records": "a.b", "pagination": {"type": "offset", "size": 50}}`,
			handlers{ok(`{"a":{"b":[{"id":1},{"id":2}]}}`), ok(`{"a":{"b":[{"id":3}]}}`), ok(`{"a":{"b":null}}`)},
			"1 2 3", "/items?limit=50&offset=0 /items?limit=50&offset=2 /items?limit=50&offset=3",
		},
		"cursor goes past empty pages": {
			`{"records": "d", "pagination": {"type": "cursor"}}`,
			handlers{ok(`{"d":[],"next_cursor":"a&b=c"}`), ok(`{"d":[],"next_cursor":90071992547409931}`), ok(`{"next_cursor":"","d":[{"id":1}]}`)},
			"1", "/items /items?cursor=a%26b%3Dc /items?cursor=90071992547409931",
		},
		"cursor that the last page leaves out": {
			`{"records": "d", "pagination": {"type": "cursor", "next": "paging.after", "param": "after"}}`,
			handlers{ok(`{"d":[{"id":1}],"paging":{"after":0}}`), ok(`{"d":[{"id":2}]}`)}, "1 2", "/items /items?after=0",
		},
		"cursor that has_more overrules": {
			`{"records": "d", "pagination": {"type": "cursor", "has_more": "more"}}`, handlers{ok(`{"d":[{"id":1}],"next_cursor":"a","more":false}`)}, "1", "/items",
		},
		"cursor ended by no content": {
			`{"records": "d", "pagination": {"type": "cursor"}}`, handlers{ok(`{"d":[{"id":1}],"next_cursor":"a"}`), reply(204, "")}, "1", "/items /items?cursor=a",
		},
		"link header goes past an empty page": {
			`{"pagination": {"type": "link"}}`,
			handlers{ok(`[{"id":1}]`, "Link", `</more?z=1&a=2>; rel="next"`), ok(`[]`, "Link", `<?a=3>; rel=next`), ok(`[{"id":2}]`, "Link", `</items>; rel="first"`)},
			"1 2", "/items /more?z=1&a=2 /more?a=3",
		},
		"link in the body": {
			`{"records": "d", "pagination": {"type": "link"}}`, handlers{ok(`{"d":[{"id":1}],"next":"/2"}`), ok(`{"d":[{"id":2}],"next":null}`)}, "1 2", "/items /2",
		},
		"link in the body, beside links that are not to the next page": {
			`{"records": "d", "pagination": {"type": "link"}}`,
			handlers{
				ok(`{"d":[{"id":1}],"next":"/2"}`, "Link", `</notice>; rel="deprecation"`),
				ok(`{"d":[{"id":2}],"next":"/3"}`, "Link", `</items>; rel="first"`), ok(`{"d":[{"id":3}]}`, "Link", `</notice>; rel="deprecation"`),
			},
			"1 2 3", "/items /2 /3",
		},
		"link header, with a next in the body that means something else": {
			`{"records": "d", "pagination": {"type": "link"}}`,
			handlers{ok(`{"d":[{"id":1}],"next":{}}`, "Link", `</2>; rel=next`), ok(`{"d":[{"id":2}],"next":{}}`)}, "1 2", "/items /2",
		},
		"link header of the only page": {
			`{"records": "d", "pagination": {"type": "link"}}`, handlers{ok(`{"d":[{"id":1}]}`, "Link", `</items>; rel=last`)}, "1", "/items",
		},
		"link in a header of its own": {
			`{"pagination": {"type": "link", "next_header": "X-Next"}}`, handlers{ok(`[{"id":1}]`, "X-Next", "/2"), ok(`[{"id":2}]`)}, "1 2", "/items /2",
		},
		"cursor in a header": {
			`{"pagination": {"type": "cursor", "next_header": "x-next"}}`,
			handlers{ok(`[{"id":1}]`, "X-Next", "a"), ok(`[]`, "X-Next", "b"), ok(`[{"id":2}]`, "X-Next", "null")}, "1 2", "/items /items?cursor=a /items?cursor=b",
		},
		"cursor that is the last record's id": {
			`{"pagination": {"type": "cursor", "last_record": "id", "param": "after"}}`,
			handlers{ok(`[{"id":1},{"id":90071992547409931}]`), ok(`[{"id":"x"}]`), ok(`[]`)},
			"1 90071992547409931 x", "/items /items?after=90071992547409931 /items?after=x",
		},
		"link in a field with a dot in its name": {
			`{"records": "d", "pagination": {"type": "link", "next": "@odata.nextLink"}}`,
			handlers{ok(`{"d":[{"id":1}],"@odata":1,"@odata.nextLink":"/2?f=a b"}`), ok(`{"d":[{"id":2}]}`)}, "1 2", "/items /2?f=a%20b",
		},
		"link that is relative to a redirect": {
			`{"pagination": {"type": "link"}}`, handlers{reply(307, "", "Location", "/v2/items"), ok(`[{"id":1}]`, "Link", `<rest>; rel=next`), ok(`[]`)},
			"1", "/items /v2/items /v2/rest",
		},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, c.pages...)
			f := open(t, server.URL, c.stream)
			f.expectIDs(c.ids)
			expect.Equal(t, server.asked(), c.asked)
			expect.Equal(t, f.log.String(), "")
		})
	}
}

func TestPagesThatRepeatOrLeadNowhereAreErrors(t *testing.T) {
	const byCursor = `{"records": "d", "pagination": {"type": "cursor"}}`
	for name, c := range map[string]struct {
		stream     string
		pages      handlers
		ids, cause string
	}{
		"the last record has no cursor": {
			`{"pagination": {"type": "cursor", "last_record": "uid"}}`, handlers{ok(`[{"id":1}]`)}, "1", `the last record has no field "uid"`,
		},
		"the last record's cursor is null": {
			`{"pagination": {"type": "cursor", "last_record": "m.at"}}`, handlers{ok(`[{"id":1,"m":{"at":null}}]`)}, "1", "m.at of the last record is empty",
		},
		"the page parameter is ignored": {
			`{"records": "d", "pagination": {"type": "page"}}`, handlers{ok(`{"at":1,"d":[{"id":1}]}`), ok(`{"at":2,"d":[{"id":1}]}`)},
			"1", `stream "items", page 2: its records repeat those of page 1`,
		},
		"cursors in a ring": {
			byCursor, handlers{ok(`{"d":[{"id":1}],"next_cursor":"a"}`), ok(`{"d":[],"next_cursor":"b"}`), ok(`{"d":[],"next_cursor":"a"}`)},
			"1", "page 4: its cursor repeats that of page 2",
		},
		"a link to itself":   {`{"pagination": {"type": "link"}}`, handlers{ok(`[]`, "Link", "</items>; rel=next")}, "", "page 2: its link repeats that of page 1"},
		"a link to a file":   {`{"pagination": {"type": "link"}}`, handlers{ok(`[]`, "Link", "<file:///absent.json>; rel=next")}, "", "the next link is not an http or https address"},
		"a cursor of fields": {byCursor, handlers{ok(`{"d":[],"next_cursor":{}}`)}, "", "next_cursor is an object, which is no cursor"},
		"more with no cursor": {
			`{"records": "d", "pagination": {"type": "cursor", "has_more": "more"}}`, handlers{ok(`{"d":[],"more":true}`)},
			"", "more is true, but the page gives no next cursor",
		},
		"a misspelled has_more": {
			`{"records": "d", "pagination": {"type": "page", "has_more": "hasMore"}}`, handlers{ok(`{"d":[],"has_more":true}`)},
			"", `did you mean "has_more"?`,
		},
		"the end status on the first page": {`{"pagination": {"type": "page", "end_status": 404}}`, handlers{reply(404, "")}, "", "page 1: the server answered 404"},
	} {
		t.Run(name, func(t *testing.T) {
			ids, err := open(t, serve(t, c.pages...).URL, c.stream).ids()
			expect.Error(t, err, c.cause)
			expect.Equal(t, ids, c.ids)
		})
	}
}

func TestEndlessEmptyPagesAreAnError(t *testing.T) {
	server := serve(t, func(w http.ResponseWriter, r *http.Request) {
		n, _ := strconv.Atoi(r.FormValue("cursor"))
		fmt.Fprintf(w, `{"d":[],"next_cursor":%d}`, n+1)
	})
	f := open(t, server.URL, `{"records": "d", "pagination": {"type": "cursor"}}`)
	w := f.startWalk(f.streams["items"], nil, longWait)
	w.emptyPages = maxEmptyPages - 3
	expect.Error(t, w.each(t.Context(), 100, func(*page) error { return nil }), "page 4: more than 10000 pages in a row are empty")
}

func TestALoopOfAnyLengthIsNoticed(t *testing.T) {
	for _, loop := range []int{1, recentPages, recentPages + 1, 2500} {
		const lead = 7
		var seen history
		page, earlier := 0, 0
		for earlier == 0 && page < 4*(lead+loop) {
			page++
			earlier = seen.note(page, fmt.Append(nil, min(page, lead+(page-lead+loop*lead)%loop)))
		}
		if earlier == 0 || (page-earlier)%loop != 0 || loop <= recentPages && page != lead+loop {
			t.Errorf("a loop of %d: page %d is said to repeat page %d", loop, page, earlier)
		}
	}
}

func TestASignOfMorePagesIsFollowedOrStopsTheRead(t *testing.T) {
	const plain, cursor = `{"records": "d"}`, `{"records": "d", "pagination": {"type": "cursor"}}`
	first := func(fields string, header ...string) http.HandlerFunc {
		return ok(`{"d":[{"id":1}]`+fields+`}`, header...)
	}
	for name, c := range map[string]struct {
		stream     string
		first      http.HandlerFunc
		ids, cause string
	}{
		"a link in the header":       {plain, first("", "Link", "</2>; rel=next"), "1 2", ""},
		"a link in the body":         {plain, first(`,"next":"/2"`), "1 2", ""},
		"one page by choice":         {`{"records": "d", "pagination": {"type": "none"}}`, first(`,"next":"/2"`), "1", ""},
		"a flag":                     {plain, first(`,"meta":{"has_more":true}`), "1", "the field meta.has_more says that more pages follow"},
		"a header":                   {plain, first("", "X-Next-Page", "2"), "1", "X-Next-Page says"},
		"a cursor of another name":   {cursor, first(`,"nextCursor":"a"`), "1", `did you mean "nextCursor"?`},
		"a nested cursor":            {cursor, first(`,"paging":{"next":{"after":"a"}}`), "1", "paging.next.after says"},
		"a link for a cursor":        {cursor, first("", "Link", "</2>; rel=next"), "1", "the Link header"},
		"a cursor that is denied":    {plain, first(`,"next_cursor":"a","has_more":false`), "1", ""},
		"a list of links":            {plain, first(`,"links":[7,{"rel":"self"},{"rel":"next","href":"/2"}]`), "1", "the next link in links says"},
		"a last list of links":       {plain, first(`,"links":[{"rel":"self"}]`), "1", ""},
		"a greater total":            {plain, first(`,"meta":{"total_count":2}`), "1", "the field meta.total_count says"},
		"a total in a header":        {plain, first("", "X-Total-Count", "2"), "1", "X-Total-Count says"},
		"a count of pages":           {plain, ok(`{"d":[{"id":1},{"id":2}],"totalPages":2}`), "1 2", "totalPages says"},
		"totals that are reached":    {plain, first(`,"count":1,"total_pages":1,"total":9.5`), "1", ""},
		"a total before a last page": {plain, first(`,"total":2,"next":"/2"`), "1 2", ""},
		"no sign":                    {cursor, first(`,"next_page":null,"nextSyncToken":"a"`), "1", ""},
	} {
		t.Run(name, func(t *testing.T) {
			server := serve(t, func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/2" {
					ok(`{"d":[{"id":2}]}`)(w, r)
				} else {
					c.first(w, r)
				}
			})
			ids, err := open(t, server.URL, c.stream).ids()
			expect.Equal(t, ids, c.ids)
			if c.cause == "" {
				expect.NoError(t, err)
			} else {
				expect.Error(t, err, c.cause)
			}
		})
	}
}

func TestTheNextLinkIsFoundAmongOthers(t *testing.T) {
	for header, want := range map[string]string{
		`</1>; rel="prev", </3?ids=1,2;x>; rel="next"`:             "/3?ids=1,2;x",
		`</1>; title="a, <b>; rel=next"; rel=prev, </3>; REL=Next`: "/3",
		`</3>;rel="last next"`:                                     "/3",
		"</1>; rel=prev\n</3>; rel=next":                           "/3",
		`</3>; rel="next-archive"`:                                 "",
	} {
		expect.Equal(t, nextLink(http.Header{"Link": strings.Split(header, "\n")}), want)
	}
}
