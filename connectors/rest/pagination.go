package rest

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"tap/connectors"
)

// The types of pagination.
const (
	byPage   = "page"
	byOffset = "offset"
	byCursor = "cursor"
	byLink   = "link"
	onePage  = "none"
)

// pagination says how to get from a page to the next. The zero value follows the links that pages have.
type pagination struct {
	kind             string
	param, sizeParam string
	start, size      int
	// next, lastRecord and hasMore are dotted paths, as the user gave them.
	next, lastRecord, hasMore string
	nextHeader                string
	endStatus                 int
}

func parsePagination(stream *settings) pagination {
	if stream.values["pagination"] == "" {
		return pagination{}
	}
	given := readSettings("pagination", stream.values["pagination"], paginationOptions())
	p := pagination{
		kind: given.values["type"], next: given.values["next"], hasMore: given.values["has_more"],
		nextHeader: given.values["next_header"], lastRecord: given.values["last_record"],
		size: given.number("size", 1, math.MaxInt32, 0), endStatus: given.number("end_status", 400, 499, 0),
	}
	sizeParam, unused := "per_page", []string(nil)
	switch p.kind {
	case byPage:
		p.start, unused = 1, []string{"next", "next_header", "last_record"}
	case byOffset:
		sizeParam, unused = "limit", []string{"next", "next_header", "last_record"}
	case byCursor:
		sizeParam, unused = "limit", []string{"start", "end_status"}
	case byLink:
		unused = []string{"param", "start", "end_status", "last_record"}
	case onePage:
		unused = []string{"param", "start", "end_status", "next", "next_header", "last_record", "has_more"}
	}
	for _, name := range unused {
		if given.values[name] != "" {
			given.Refuse(fmt.Errorf("pagination by %s does not use the option %q", p.kind, name))
		}
	}
	p.start = given.number("start", 0, math.MaxInt32, p.start)
	if p.kind != byLink {
		p.param = cmp.Or(given.values["param"], p.kind)
	}
	if p.size > 0 {
		p.sizeParam = cmp.Or(given.values["size_param"], sizeParam)
	} else if given.values["size_param"] != "" {
		given.Refuse(errors.New("pagination has a size_param, and needs a size to send in it"))
	}
	places := slices.DeleteFunc([]string{p.next, p.nextHeader, p.lastRecord}, func(place string) bool { return place == "" })
	if len(places) > 1 {
		given.Refuse(errors.New("pagination takes only one of next, next_header and last_record"))
	}
	if stream.values["records"] == "" && (p.kind == byCursor && len(places) == 0 || p.next != "" || p.hasMore != "") {
		given.Refuse(errors.New("pagination reads a field of the response, so the stream needs records, the path of its array"))
	}
	if slices.Contains([]int{401, 408, 429}, p.endStatus) {
		given.Refuse(fmt.Errorf("end_status is %d, which means a failure and never the end", p.endStatus))
	}
	stream.Problems = append(stream.Problems, given.Problems...)
	return p
}

// begin adds the parameters of the first page.
func (p pagination) begin(query url.Values) {
	if p.size > 0 {
		query.Set(p.sizeParam, strconv.Itoa(p.size))
	}
	if p.kind == byPage || p.kind == byOffset {
		query.Set(p.param, strconv.Itoa(p.start))
	}
}

// nextAddress gives the address of the page after current, or nil at the end.
func (w *walk) nextAddress(current *page) (next *url.URL, err error) {
	p := w.stream.pagination
	promised := false
	if p.hasMore != "" && !current.noContent {
		if promised, err = current.flag(p.hasMore); err != nil || !promised {
			return nil, err
		}
	}
	switch p.kind {
	case byPage:
		if current.count > 0 || promised {
			next = withParam(w.address, p.param, strconv.Itoa(p.start+w.pages))
		}
	case byOffset:
		if current.count > 0 {
			next = withParam(w.address, p.param, strconv.Itoa(p.start+w.records))
		}
	case byCursor:
		next, err = w.nextByCursor(current)
	case byLink:
		next, err = w.nextByLink(current)
	case onePage:
	default:
		next, err = w.nextUnasked(current)
	}
	if promised && next == nil && err == nil {
		err = connectors.WithRemedy(fmt.Errorf("%s is true, but the page gives no next %s", p.hasMore, p.kind), "check the stream's pagination")
	}
	return next, err
}

// nextUnasked is for a stream with no pagination. A link needs no settings, but any other way to go on does.
func (w *walk) nextUnasked(current *page) (*url.URL, error) {
	link := nextLink(current.header)
	if link == "" && !current.noContent {
		if found, err := current.find("next"); err == nil && found.kind() == someText {
			v, _ := found.value() // text that is no link is a sign like any other
			if text := v.Text(); strings.HasPrefix(text, "/") || strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://") {
				link = text
			}
		}
	}
	if link != "" {
		return w.follow(current, link)
	}
	if sign := current.signOfMore(w.pages == 1); sign != "" && current.count > 0 {
		return nil, connectors.WithRemedy(fmt.Errorf("%s says that more pages follow, and the stream has no pagination", sign),
			`set its pagination; {"type": "none"} reads only the first page`)
	}
	return nil, nil
}

func (w *walk) nextByCursor(current *page) (_ *url.URL, err error) {
	p := w.stream.pagination
	var cursor string
	switch {
	case p.nextHeader != "":
		cursor, err = w.headerPointer(current)
	case p.lastRecord != "":
		cursor, err = current.lastRecordCursor(p.lastRecord)
	default:
		cursor, err = w.pointer(current, cmp.Or(p.next, "next_cursor"))
	}
	if cursor == "" || err != nil {
		return nil, err
	}
	return withParam(w.address, p.param, cursor), nil
}

func (w *walk) nextByLink(current *page) (_ *url.URL, err error) {
	var link string
	switch path := w.stream.pagination.next; {
	case path != "":
		link, err = w.pointer(current, path)
	case w.stream.pagination.nextHeader != "":
		link, err = w.headerPointer(current)
	case w.linkedByHeader || nextLink(current.header) != "":
		link, w.linkedByHeader = nextLink(current.header), true
	case w.stream.records != "":
		link, err = w.pointer(current, "next")
	case !linksToPages(current.header):
		err = w.checkOnlyPage(current, `the response has no Link header with rel="next"`, "next_header")
	}
	if link == "" || err != nil {
		return nil, err
	}
	return w.follow(current, link)
}

func (w *walk) follow(current *page, link string) (*url.URL, error) {
	next, err := w.client.resolve(w.stream, current.address, link)
	if err != nil {
		return nil, fmt.Errorf("the next link %w", err)
	}
	return next, nil
}

// pointer reads a cursor or a link, which is empty on the last page. Many APIs leave the field out there.
func (w *walk) pointer(current *page, path string) (string, error) {
	if current.noContent {
		return "", nil
	}
	found, err := current.find(path)
	if err != nil {
		if w.stream.pagination.next != "" || w.stream.pagination.kind != byLink || !linksToPages(current.header) {
			return "", w.checkOnlyPage(current, err.Error(), "next")
		}
		return "", nil
	}
	switch found.kind() {
	case null:
		return "", nil
	case aNumber:
		return string(found.text()), nil
	case someText:
		v, err := found.value()
		return v.Text(), err
	}
	if string(found.text()) == "false" {
		return "", nil
	}
	return "", connectors.WithRemedy(found.errorf("%s is %s, which is no %s", path, found.kind(), w.stream.pagination.kind), "correct next in pagination")
}

// headerPointer is like pointer. Some APIs spell the end as the word null.
func (w *walk) headerPointer(current *page) (string, error) {
	name := w.stream.pagination.nextHeader
	if current.header.Values(name) == nil {
		return "", w.checkOnlyPage(current, fmt.Sprintf("the response has no header %q", name), "next_header")
	}
	if value := current.header.Get(name); value != "null" {
		return value, nil
	}
	return "", nil
}

// checkOnlyPage judges a first page that lacks the pointer to the next. Either it is the only one, or the settings are wrong.
func (w *walk) checkOnlyPage(current *page, cause, option string) error {
	if w.pages > 1 || w.stream.pagination.hasMore != "" {
		return nil
	}
	if sign := current.signOfMore(false); sign != "" {
		return connectors.WithRemedy(fmt.Errorf("%s says that more pages follow, but %s", sign, cause), "correct type or %s in pagination", option)
	}
	if current.count > 0 {
		w.warnOnce(fmt.Sprintf("the first page is taken as the last, because %s; if there are more, correct %s in pagination", cause, option))
	}
	return nil
}

// lastRecordCursor is empty only for a page with no records.
func (p *page) lastRecordCursor(path string) (string, error) {
	if p.count == 0 {
		return "", nil
	}
	found, err := p.findIn(p.last, "the last record", path)
	switch {
	case err != nil:
	case found.kind() == aNumber:
		return string(found.text()), nil
	case found.kind() == someText && string(found.text()) != `""`:
		v, err := found.value()
		return v.Text(), err
	default:
		err = found.errorf("%s of the last record is empty, or neither text nor a number", path)
	}
	return "", connectors.WithRemedy(err, "correct last_record in pagination")
}

func withParam(address *url.URL, name, value string) *url.URL {
	changed, query := *address, address.Query()
	query.Set(name, value)
	changed.RawQuery = query.Encode()
	return &changed
}
