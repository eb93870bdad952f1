package mysql

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/connectors/mysql/internal/column"
)

// The range of printable ASCII.
const firstPrintable, lastPrintable = ' ', '~'

// collation folds text by the server's WEIGHT_STRING, which allows for
// expansions, contractions and ignorable characters.
//
// Most keys are printable ASCII, and in most collations each such character has
// one weight wherever it stands. Weights that spell such text are folded into
// it, so that those keys are short and need no query.
type collation struct {
	db   *pool
	name string
	// levels has the expression for each level of weights, and space has a space's at each.
	levels, space []string
	// pads means that trailing spaces do not count, nor whatever weighs the same.
	pads bool
	// letters has the character that stands for each weight of printable ASCII, and
	// folds has that of each such character. Both are nil if context matters.
	letters map[string]byte
	folds   []byte
}

// inCollation is the format that puts an expression into a collation.
func inCollation(name string) string {
	return fmt.Sprintf("CONVERT(%%s USING %s) COLLATE %s", quoteName(column.CharsetOf(name)), quoteName(name))
}

// collate is the comparison of texts in one collation.
func (c *comparer) collate(ctx context.Context, name string) (connectors.Comparison, error) {
	in := inCollation(name)
	rows, err := c.db.rows(ctx, fmt.Sprintf("SELECT "+in+" = "+in, "'a'", "'a '"))
	if err != nil {
		return connectors.Comparison{}, err
	}
	k := &collation{db: c.db, name: name, pads: rows[0][0] == "1"}
	switch binary := strings.HasSuffix(name, "_bin") || name == "binary"; {
	case binary && k.pads:
		return connectors.IgnoringPadding(), nil
	case binary:
		return connectors.Comparison{}, nil
	}
	if err := k.learn(ctx); err != nil {
		return connectors.Comparison{}, fmt.Errorf("read the collation %s: %w", name, err)
	}
	folder := connectors.Folder{Local: k.foldASCII, Remote: k.fold}
	return connectors.Comparison{Name: c.db.either("MySQL ", "MariaDB ") + name, Left: folder, Right: folder}, nil
}

func (k *collation) learn(ctx context.Context) error {
	in := inCollation(k.name)
	k.levels = []string{"WEIGHT_STRING(" + in + ")"}
	// MariaDB pads each level of these by itself, and puts nothing between them.
	if k.db.mariaDB && (strings.Contains(k.name, "_uca1400_") && !strings.HasSuffix(k.name, "_ai_ci") || strings.HasSuffix(k.name, "_w2")) {
		k.levels = []string{"WEIGHT_STRING(" + in + " LEVEL 1)", "WEIGHT_STRING(" + in + " LEVEL 2)", "WEIGHT_STRING(" + in + " LEVEL 3)"}
	}
	var texts []string
	var pairs []byte
	for first := byte(firstPrintable); first <= lastPrintable; first++ {
		texts = append(texts, string(rune(first)))
		for second := byte(firstPrintable); second <= lastPrintable; second++ {
			pairs = append(pairs, first, second)
		}
	}
	var weights []string
	_, err := evaluate(ctx, k.db, append(texts, string(pairs)), k.levels, func(levels []string) connectors.Value {
		weights = append(weights, levels[0])
		if k.space == nil {
			k.space = levels
		}
		return connectors.Null()
	})
	if err == nil && len(k.levels) == 1 {
		k.learnASCII(weights[:len(texts)], pairs, weights[len(texts)])
	}
	return err
}

// learnASCII takes the weights of printable ASCII, unless a text of all their pairs weighs otherwise than its characters.
func (k *collation) learnASCII(weights []string, pairs []byte, ofPairs string) {
	var sum strings.Builder
	for _, character := range pairs {
		sum.WriteString(weights[character-firstPrintable])
	}
	if sum.String() != ofPairs || slices.ContainsFunc(weights, func(weight string) bool { return weight == "" || len(weight) != len(weights[0]) }) {
		return
	}
	k.letters = map[string]byte{}
	for i, weight := range weights {
		k.letters[weight] = byte(firstPrintable + i) // the last is the lower case
	}
	k.letters[weights[0]] = ' '
	for _, weight := range weights {
		k.folds = append(k.folds, k.letters[weight])
	}
}

func (k *collation) foldASCII(v connectors.Value) (connectors.Value, bool) {
	if v.Kind() != connectors.KindText || k.folds == nil {
		return v, v.Kind() != connectors.KindText
	}
	text := []byte(v.Text())
	for i, character := range text {
		if character < firstPrintable || character > lastPrintable {
			return v, false
		}
		text[i] = k.folds[character-firstPrintable]
	}
	v = connectors.Text(string(text))
	if k.pads {
		v = connectors.Unpad(v)
	}
	return v, true
}

func (k *collation) fold(ctx context.Context, texts []string) ([]connectors.Value, error) {
	texts = slices.Clone(texts)
	for i := 0; i < len(texts) && k.pads; i++ {
		texts[i] = strings.TrimRight(texts[i], " ")
	}
	// Weights that are longer than a packet are null.
	expressions := make([]string, len(k.levels))
	for i, level := range k.levels {
		expressions[i] = "CONCAT('w', " + level + ")"
	}
	tooLong := false
	folded, err := evaluate(ctx, k.db, texts, expressions, func(levels []string) connectors.Value {
		tooLong = tooLong || slices.Contains(levels, "")
		return k.form(levels)
	})
	if tooLong {
		return nil, connectors.WithRemedy(fmt.Errorf("a value is too long for the server to weigh it in %s", k.name), "raise max_allowed_packet, or shorten the value")
	}
	for i := range folded {
		if rest := k.unweighed(texts[i]); strings.Trim(rest, ".") != "" {
			folded[i] = connectors.Array([]connectors.Value{folded[i], connectors.Text(rest)})
		}
	}
	return folded, err
}

// unweighed is what two Chinese collations compare and leave out of their weights: which
// characters are ASCII, here a dot each, and in big5 the others themselves.
func (k *collation) unweighed(text string) string {
	isBig5 := strings.HasPrefix(k.name, "big5_")
	if !isBig5 && k.name != "gb18030_chinese_ci" {
		return ""
	}
	return strings.Map(func(r rune) rune {
		switch {
		case r < utf8.RuneSelf:
			return '.'
		case isBig5:
			return r
		default:
			return '?'
		}
	}, text)
}

// form is the folded value of a text's weights.
func (k *collation) form(levels []string) connectors.Value {
	forms := make([]connectors.Value, len(levels))
	for i, weights := range levels {
		weights = strings.TrimPrefix(weights, "w")
		// Even a NO PAD collation pads the levels after the first.
		for (k.pads || i > 0) && k.space[i] != "" && strings.HasSuffix(weights, k.space[i]) {
			weights = strings.TrimSuffix(weights, k.space[i])
		}
		forms[i] = connectors.BytesOf(weights)
	}
	if len(forms) > 1 {
		return connectors.Array(forms)
	}
	if text, ok := k.spell(forms[0].Text()); ok {
		return connectors.Text(text)
	}
	return forms[0]
}

// spell finds the printable ASCII that has these weights.
func (k *collation) spell(weights string) (string, bool) {
	width := len(k.space[0])
	if k.letters == nil || len(weights)%width != 0 {
		return "", false
	}
	text := make([]byte, 0, len(weights)/width)
	for ; weights != ""; weights = weights[width:] {
		letter, ok := k.letters[weights[:width]]
		if !ok {
			return "", false
		}
		text = append(text, letter)
	}
	return string(text), true
}
