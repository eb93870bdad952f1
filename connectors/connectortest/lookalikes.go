package connectortest

import (
	"math/rand/v2"
	"strings"
)

// Lookalikes makes short texts, many of which some collation takes for equal: by
// case, accents, width, padding, expansions, contractions or ignorable characters.
func Lookalikes(random *rand.Rand, count int) []string {
	families := [][]string{
		{"a", "A", "á", "Ä", "a\u0301", "ａ", "å", "aa"},
		{"ss", "ß", "SS", "s", "ſ"},
		{"ae", "æ", "Æ", "ä", "AE"},
		{"i", "I", "ı", "İ", "y", "ü"},
		{"ch", "Ch", "CH", "cH", "c\u200bh", "č"},
		{"dzs", "Dzs", "ddzs", "ǆ", "dž", "ll", "l·l", "LL"},
		{"", " ", "\u00a0", "\t", "\u200b", "\u00ad", "\x01", "\u3000"},
		{"", "-", "_", "'", `\`, "%", "`", "~", "["},
		{"1", "01", "１", "¹", "½", "1⁄2"},
		{"σ", "ς", "Σ", "й", "и\u0306", "И", "е", "ё"},
		{"か", "カ", "ｶ", "が", "中", "한", "\u1112\u1161\u11ab", "เก", "กเ"},
		{"😀", "😁", "\ufffd", "ﬃ", "ffi", "ﷺ", "㍿", "株式会社"},
	}
	padding := []string{"", "", "", " ", "  ", "\u00a0", " \u200b", "\t"}
	texts := make([]string, count)
	var shape []int
	for i := range texts {
		if i%10 == 0 {
			shape = random.Perm(len(families))[:1+random.IntN(2)]
		}
		var text strings.Builder
		for _, family := range shape {
			// The first few of a family are the most alike.
			text.WriteString(families[family][random.IntN(1+random.IntN(len(families[family])))])
		}
		texts[i] = text.String() + padding[random.IntN(len(padding))]
	}
	return texts
}
