package rest

import (
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// linkPart matches a Link header's next target, or else its next parameter.
// Commas and semicolons may stand inside both.
var linkPart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`<([^>]*)>|;\s*([^\s=;,]+)\s*=\s*("(?:[^"\\]|\\.)*"|[^;,]*)`)
})

// nextLink is the target of the first link whose relation is next, if any.
func nextLink(header http.Header) string { return findLink(header, "next") }

// linksToPages is false of links that say nothing of paging, such as a notice of deprecation.
func linksToPages(header http.Header) bool {
	return findLink(header, "next", "prev", "previous", "first", "last") != ""
}

func findLink(header http.Header, relations ...string) string {
	isWanted := func(relation string) bool { return slices.Contains(relations, relation) }
	var target string
	for _, part := range linkPart().FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		name, value := part[2], strings.ToLower(strings.Trim(part[3], `"`))
		if name == "" {
			target = strings.TrimSpace(part[1])
		} else if strings.EqualFold(name, "rel") && slices.ContainsFunc(strings.Fields(value), isWanted) {
			return target
		}
	}
	return ""
}
