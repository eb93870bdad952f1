package rest

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
)

// signDepth is how far into a body's objects a sign of more pages is looked for.
const signDepth = 4

// The usual names, in any case and with any separators, of a pointer to the next page and of a flag that one follows.
var (
	pointerName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(x|odata)?(next(page|records)?(cursor|token|url|uri|link|href|offset)?|continuationtoken)$`)
	})
	flagName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^x?has(more|next|nextpage)$`) })
	// totalName is that of a count of all records, or with the first group, of pages.
	totalName = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^(?:x|xwp|odata)?(?:(totalpages|pagecount|lastpage)|count|total(?:count|size|items|results|records|elements|entries)?)$`)
	})
)

func lettersOf(name string) string {
	return strings.NewReplacer("_", "", "-", "", "@", "", ".", "").Replace(strings.ToLower(name))
}

// signs is what a response says of further pages, outside its records.
type signs struct {
	// more names the first place that promises one, and last means that a flag denies it.
	more string
	last bool
	// records is how many the page has, or zero where totals are not looked at.
	records int
}

// signOfMore names what shows that another page follows, or is empty. A total
// may count something else, so it is a sign only with useTotals.
func (p *page) signOfMore(useTotals bool) string {
	if nextLink(p.header) != "" {
		return `the Link header's rel="next"`
	}
	var found signs
	if useTotals {
		found.records = p.count
	}
	if !p.noContent && p.whole.kind() == anObject {
		found.inObject(p.whole, "", signDepth)
	}
	found.inHeader(p.header)
	if found.last {
		return ""
	}
	return p.credentials.excerpt(found.more)
}

func (s *signs) inObject(object span, path string, depth int) {
	for name, value := range object.children() {
		switch kind := value.kind(); {
		case kind == anObject && pointerName().MatchString(lettersOf(name)):
			for inner, part := range value.children() {
				if part.kind() == someText {
					s.note(name, "the field "+path+name+"."+inner, string(part.text()))
				}
			}
		case kind == anObject && depth > 1:
			s.inObject(value, path+name+".", depth-1)
		case kind == anArray && lettersOf(name) == "links":
			s.inLinks(value, path+name)
		case kind != anObject && kind != anArray:
			s.note(name, "the field "+path+name, string(value.text()))
		}
	}
}

// inLinks reads a list such as [{"rel": "next", "href": "/2"}].
func (s *signs) inLinks(list span, path string) {
	for _, link := range list.children() {
		if link.kind() != anObject {
			continue
		}
		for name, value := range link.children() {
			if (name == "rel" || name == "relation") && isOneOf(value, "next") {
				s.more = cmp.Or(s.more, "the next link in "+path)
			}
		}
	}
}

// exceedsPage reports whether a field is a total that one page does not reach.
func (s *signs) exceedsPage(name, value string) bool {
	total, err := strconv.Atoi(value)
	if err != nil || s.records == 0 {
		return false
	}
	match := totalName().FindStringSubmatch(name)
	return match != nil && (total > s.records || match[1] != "" && total > 1)
}

func (s *signs) inHeader(header http.Header) {
	for name := range header {
		s.note(name, fmt.Sprintf("the header %s", name), header.Get(name))
	}
}

func (s *signs) note(name, place, value string) {
	name, value = lettersOf(name), strings.Trim(value, `"`)
	isFlag := flagName().MatchString(name)
	switch value {
	case "false":
		s.last = s.last || isFlag
	case "", "null", "0", "-1":
	default:
		if s.more == "" && (isFlag || pointerName().MatchString(name) || s.exceedsPage(name, value)) {
			s.more = place
		}
	}
}
