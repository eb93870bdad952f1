// Package spell suggests the name that a user probably meant.
package spell

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest is the candidate closest to name, or "" if none is close. Letter case
// and underscores do not count as differences, and two neighbours that are swapped count as one.
func Nearest(name string, candidates []string) string {
	name = fold(name)
	nearest, limit := "", max(2, (utf8.RuneCountInString(name)+1)/2)
	for _, candidate := range candidates {
		if distance := distanceBetween(name, fold(candidate)); distance < limit {
			nearest, limit = candidate, distance
		}
	}
	return nearest
}

func distanceBetween(a, b string) int {
	distance := levenshtein.ComputeDistance(a, b)
	for letters, i := []rune(a), 1; distance == 2 && i < len(letters); i++ {
		if string(letters[:i-1])+string(letters[i])+string(letters[i-1])+string(letters[i+1:]) == b {
			return 1
		}
	}
	return distance
}

// Hint ends a message with `; did you mean "x"?`, or is empty if nothing is close.
func Hint(name string, candidates []string) string {
	if nearest := Nearest(name, candidates); nearest != "" {
		return fmt.Sprintf("; did you mean %q?", nearest)
	}
	return ""
}

func fold(name string) string { return strings.ToLower(strings.ReplaceAll(name, "_", "")) }
