package sqlexpr

import (
	"strings"
	"testing"

	"tap/runtime/node"
	"tap/runtime/node/internal/nodetest"
)

func TestBadConditionsAreRefusedWithTheCause(t *testing.T) {
	for condition, want := range map[string]string{
		" /* */ ":                          "the expression is empty",
		"a >":                              "ends too early",
		"a.b.c.d = = w.x.y.z":              `syntax error at "= w.x.y.z"`,
		"a = 'x' \"y\" z":                  `syntax error at "z"`,
		"a = 'open":                        "a ' is never closed",
		"a = 1 /* open":                    "a /* is never closed",
		"(a = 1":                           "a ( is never closed",
		"a = 1) OR (1":                     "a ) closes nothing",
		"a == 1":                           "write =",
		"WHERE a = 1":                      "leave out the word WHERE",
		"a = 1; DROP TABLE t":              "no further statement",
		"a = 1 ORDER BY a":                 "no ORDER clause",
		"a = 1 limit 5":                    "no LIMIT clause",
		"a IS NULL UNION SELECT 1":         "no UNION clause",
		"order > 1":                        "order is a SQL keyword; if it is a field, write `order`",
		"a = 1 AND key = 2":                "write `key`",
		"a = desc":                         "write `desc`",
		"left = 1":                         "write `left`",
		"a IN (SELECT 1)":                  "subquery is not supported",
		"EXISTS (SELECT 1)":                "subquery is not supported",
		"a > ALL (SELECT 1)":               "subquery is not supported",
		"SELECT 1":                         "subquery is not supported",
		"a > NOW() - INTERVAL 1 DAY":       "NOW depends on the clock",
		"a > CURRENT_DATE":                 "CURRENT_DATE depends on the clock",
		"RAND() < 0.5":                     "on chance",
		"LOWR(a) = 'x'":                    `unknown function LOWR; did you mean "LOWER"?`,
		"ABS(a, 1)":                        "takes at most 1",
		"IF(a, 1)":                         "needs at least 3",
		"SUM(a) > 1":                       "SUM(a) sums up many rows",
		"a REGEXP 'x'":                     "use rowFilter",
		"a ILIKE 'x'":                      "is not supported",
		"a & 1":                            "is not supported",
		"a = @b":                           "is not supported",
		"a = ?":                            "is not supported",
		"a = _latin1'x'":                   "is not supported",
		"(a, b) = (1, 2)":                  "is not supported",
		"a COLLATE utf8mb4_bin = 'x'":      "is not supported",
		"TRIM(LEADING 'x' FROM a) = ''":    "is not supported",
		"CAST(a AS SIGNED) = 1":            "type_adjust",
		"a = 1 /*! OR 1 */":                "MySQL would execute",
		"a + INTERVAL 1 QUARTER > b":       "takes an INTERVAL in",
		"DATE(a) > '01/02/2024'":           "'01/02/2024' is not a date: want a real date with the year first",
		"a > DATE '2023-02-29'":            "is not a date",
		"a > TIME 'noon'":                  "is not a time",
		"IF(a, 1, 'x') = b":                "IF gives a number in one case and text in another",
		"ROUND(1.5, 99) = a":               "at most 65 places",
		"a = '\xff'":                       "not valid UTF-8",
		"a = 0." + strings.Repeat("1", 90): "more than 65 digits",
	} {
		if err := CheckSyntax(condition); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v; want an error with %q", condition, err, want)
		}
	}
}

func TestSizeAndNestingHaveLimits(t *testing.T) {
	for want, conditions := range map[string][]string{
		"more than 200 levels": {
			strings.Repeat("(", 201) + "a" + strings.Repeat(")", 201), strings.Repeat("NOT ", 2000) + "a", "a" + strings.Repeat("+1", 2000),
		},
		"was not checked":     {"f" + strings.Join(strings.Split("abcdefghijklmnopqrstuvwxyz", ""), "(1) OR f") + "(1)"},
		"longer than 256 KiB": {"a = '" + strings.Repeat("x", maxLength) + "'"},
		"out of range":        {"a = 1" + strings.Repeat("*"+strings.Repeat("9", 60), 20)},
	} {
		for _, condition := range conditions {
			if err := CheckSyntax(condition); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.30s: got %v; want an error with %q", condition, err, want)
			}
		}
	}
	expectTrue(t, nodetest.Row(t, `{"a":1}`),
		strings.Repeat("(", 200)+"a"+strings.Repeat(")", 200), strings.Repeat("a = 0 OR ", 500)+"a = 1", "a IN ("+strings.Repeat("0,", 2000)+"1)")
}

// Deleting a piece of a valid condition gives the slips that people make.
func TestDamagedConditionsAreRefusedOrRun(t *testing.T) {
	g, refused := newGenerator(2), 0
	row := nodetest.Row(t, `{"a":1,"b":"x","s":"ab","u":[1],"price":1.5,"flag":true}`)
	for range 1000 {
		condition := g.expand("cond", 3)
		start := g.random.IntN(len(condition))
		p := filter(condition[:start]+condition[min(len(condition), start+1+g.random.IntN(6)):], nodetest.Unknown())
		if p.Err() != nil {
			refused++
		} else if out, err := p.Run(t, new(node.Event), row); err != nil && len(out) > 0 {
			t.Errorf("%s gave both a row and %v", condition, err)
		}
	}
	if refused < 300 || refused > 900 {
		t.Errorf("%d of 1000 were refused, so one of the paths is hardly tried", refused)
	}
}
