package rowtext

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
)

const (
	// leastFolded is the fewest like messages that are given as one.
	leastFolded = 3
	// Like messages differ in at most maxNames words, and in at most one of every wordsPerName.
	maxNames     = 3
	wordsPerName = 4
)

// wordPattern takes a name in quotes for one word.
var wordPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`"(?:[^"\\\n]|\\.)*"\S*|\S+`) })

// alike is a group of messages that differ only in what they name.
type alike struct {
	messages []string
	words    [][]string
	// places are those of the words in which any differs from the first.
	places []int
}

// foldAlike gives the first of each group of like messages, with a line that names what
// the others are about. It goes by the text, so no check has to know of it.
func foldAlike(messages []string) (folded []string) {
	var groups []*alike
	seen := map[string]bool{}
	for _, message := range messages {
		if seen[message] {
			continue
		}
		seen[message] = true
		words := wordPattern().FindAllString(message, -1)
		if !slices.ContainsFunc(groups, func(g *alike) bool { return g.take(message, words) }) {
			groups = append(groups, &alike{messages: []string{message}, words: [][]string{words}})
		}
	}
	for _, g := range groups {
		if len(g.messages) < leastFolded {
			folded = append(folded, g.messages...)
		} else {
			folded = append(folded, g.String())
		}
	}
	return folded
}

// take adds a message to the group if it is like the others.
func (g *alike) take(message string, words []string) bool {
	if len(words) != len(g.words[0]) {
		return false
	}
	var places []int
	for i, word := range words {
		if word != g.words[0][i] || slices.Contains(g.places, i) {
			places = append(places, i)
		}
	}
	if len(places) > min(maxNames, len(words)/wordsPerName) {
		return false
	}
	g.messages, g.words, g.places = append(g.messages, message), append(g.words, words), places
	return true
}

func (g *alike) String() string {
	var others []string
	for _, words := range g.words[1:] {
		var names []string
		for _, i := range g.places {
			names = append(names, strings.TrimRight(words[i], ":,;"))
		}
		others = append(others, strings.Join(names, " "))
	}
	return fmt.Sprintf("%s\n  the same goes for %d more: %s", g.messages[0], len(others), strings.Join(others, ", "))
}
