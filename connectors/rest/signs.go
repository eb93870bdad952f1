package rest

import (
	"fmt"
	"net/http"
	"regexp"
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
)

func lettersOf(name string) string {
	return strings.NewReplacer("_", "", "-", "", "@", "", ".", "").Replace(strings.ToLower(name))
}

// signs is what a response says of further pages, outside its records.
type signs struct {
	// more names the first place that promises one, and last means that a flag denies it.
	more string
	last bool
}

// signOfMore names what shows that another page follows, or is empty.
func (p *page) signOfMore() string {
	if nextLink(p.header) != "" {
		return `the Link header's rel="next"`
	}
	var found signs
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
		case kind != anObject && kind != anArray:
			s.note(name, "the field "+path+name, string(value.text()))
		}
	}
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
		if s.more == "" && (isFlag || pointerName().MatchString(name)) {
			s.more = place
		}
	}
}
