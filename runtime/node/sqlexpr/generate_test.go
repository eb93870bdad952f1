package sqlexpr

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
)

// grammar gives each symbol its leaves and its ways to nest. The sample table
// has the columns that the leaves name.
func grammar() map[string][2][]string {
	split := func(text string) []string { return strings.Split(text, " | ") }
	return map[string][2][]string{
		"cond": {
			split("{exact} {op} {exact} | {text} {op} {text} | {date} {op} {date} | flag | {float} {op} {exact}"),
			split("{cond} AND {cond} | {cond} OR {cond} | ({cond}) XOR ({cond}) | NOT ({cond}) | NOT {exact} {op} {exact} | " +
				"{cond} XOR {cond} | NOT {cond} | {cond} && {cond} || {cond} | !a {op} {int} | {int} {op} {int} {op} {int} | {int} {op} {int} IS NULL | " +
				"{int} {op} {int} IN (0, 1) | {int} BETWEEN {int} AND {int} {op} {int} | - a % b * {int} {op} {int} DIV 2 + 1 | {int} {op} {int} IS TRUE | " +
				"({cond} OR {cond}) AND {cond} | ({cond}) IS {not}TRUE | ({cond}) IS {not}FALSE | ({cond}) IS {not}NULL | " +
				"{exact} {op} {exact} | {exact} {op} {exact} | {int} {op} {int} | {float} {op} {float} | {float} {op} {exact} | " +
				"{text} {op} {text} | {text} {op} {text} | {date} {op} {date} | {date} {op} {datetext} | clock {op} {timetext} | " +
				"{exact} / {exact} {op} {exact} | {int} / 3 * 3 {op} {int} | {exact} IS {not}NULL | {text} IS {not}NULL | {exact} | " +
				"{exact} {not}BETWEEN {exact} AND {exact} | {text} {not}BETWEEN {text} AND {text} | {date} {not}BETWEEN {datetext} AND {datetext} | " +
				"{exact} {not}IN ({exact}, {exact}) | {int} {not}IN (1, 2, -3) | {text} {not}IN ('a', 'é', '') | {text} {not}IN ({text}, NULL) | " +
				"{date} {not}IN ({datetext}, {datetext}) | {text} {not}LIKE {pattern} | {text} {not}LIKE {pattern} | " +
				"YEAR({date}) {op} 2024 | {text} LIKE {text} | {text} LIKE {pattern} ESCAPE 'a'"),
		},
		"op":  {split("= | <> | != | < | <= | > | >= | <=>")},
		"not": {{"", "NOT "}},
		"int": {
			split("a | b | a | b | 0 | 1 | 2 | 3 | -1 | -3 | 10 | flag"),
			split("({int} + {int}) | {int} - {int} | {int} * {int} | (- {int}) | ({int} % {int}) | MOD({int}, {int}) | ({int} DIV {int}) | ABS({int}) | " +
				"CHAR_LENGTH({text}) | LENGTH({text}) | MONTH({date}) | DAY({date}) | HOUR(at) | MINUTE(at) | SECOND(at) | " +
				"QUARTER({date}) | WEEK({date}) | LEAST({int}, {int}) | DATEDIFF({date}, {date}) | NULLIF({int}, {int}) | ({cond})"),
		},
		"exact": {
			split("price | price | wide | a | b | 0 | 1 | 1.5 | -2.50 | 0.1 | 0.30 | 9223372036854775807.5 | (huge + 0.0) | NULLIF(price, price)"),
			split("{int} | {int} | ({exact} + {exact}) | ({exact} - {exact}) | (price * {exact}) | (price % {int}) | (price DIV {int}) | (- {exact}) | " +
				"ABS({exact}) | ROUND({exact}, 1) | ROUND(price) | ROUND(price, -1) | FLOOR(price) | CEIL(price) | ROUND(price / {int}, 2) | " +
				"GREATEST({exact}, {exact}, {exact}) | COALESCE({exact}, {exact}) | IFNULL({exact}, {exact}) | IF({cond}, {exact}, {exact}) | " +
				"CASE WHEN {cond} THEN {exact} WHEN {cond} THEN {exact} END | CASE {text} WHEN {text} THEN {exact} ELSE {exact} END"),
		},
		"float": {
			split("ratio | ratio | 1e-1 | 25e-1"),
			split("({float} + {float}) | ({float} * {int}) | ({float} - price) | ({float} / {float}) | ({float} % {float}) | " +
				"ROUND({float}) | ROUND({float}, 1) | FLOOR({float}) | CEILING({float}) | ABS({float})"),
		},
		"text": {
			split(`s | u | s | u | 'a' | 'A' | 'a ' | '' | 'é' | "ab" | 'it''s' | 'a\\b'`),
			split("LOWER({text}) | UPPER({text}) | TRIM({text}) | LTRIM({text}) | RTRIM({text}) | CONCAT({text}, {text}) | " +
				"SUBSTRING({text}, {int}) | SUBSTR({text}, {int}, {int}) | LEFT({text}, {int}) | RIGHT({text}, {int}) | REPLACE({text}, {text}, {text}) | " +
				"GREATEST({text}, {text}) | COALESCE({text}, {text}) | NULLIF({text}, {text}) | IF({cond}, {text}, {text}) | CASE {int} WHEN {int} THEN {text} END"),
		},
		"pattern": {split(`'%' | '_' | 'a%' | '%b' | '%a%b%' | '_b%' | 'a\\%' | 'a\_b' | '%\\\\%' | '__' | '%é' | '' | '% ' | '%_%_'`)},
		"date": {
			split("born | at | stamp | DATE '2024-02-29' | TIMESTAMP '2024-01-31 12:30:45'"),
			split("DATE({date}) | LEAST({date}, {date}) | COALESCE({date}, {date}) | ({date} + INTERVAL {small} {unit}) | DATE_SUB({date}, INTERVAL {small} {unit})"),
		},
		"small":    {split("a | 1 | -1 | 13")},
		"unit":     {split("SECOND | MINUTE | HOUR | DAY | WEEK | MONTH | YEAR")},
		"datetext": {split("'2024-01-31' | '2024-02-29 00:00:00' | '2024-01-31 12:30:45.5' | '2024-3-1' | '2023-12-31T23:59:59'")},
		"timetext": {split("'08:30:00' | '-00:00:00.25' | '100:00:00' | '9:00'")},
	}
}

// generator writes conditions that mean the same to MySQL and to a filter.
type generator struct {
	random  *rand.Rand
	rules   map[string][2][]string
	symbols *regexp.Regexp
}

func newGenerator(seed uint64) generator {
	return generator{rand.New(rand.NewPCG(seed, 0)), grammar(), regexp.MustCompile(`\{\w+\}`)}
}

func (g generator) pick(choices ...string) string { return choices[g.random.IntN(len(choices))] }

func (g generator) expand(symbol string, depth int) string {
	choices := g.rules[symbol][0]
	if nested := g.rules[symbol][1]; nested != nil && depth > 0 && (symbol == "cond" || g.random.IntN(2) == 0) {
		choices = nested
	}
	return g.symbols.ReplaceAllStringFunc(g.pick(choices...), func(inner string) string {
		return g.expand(strings.Trim(inner, "{}"), depth-1)
	})
}

const sampleTable = `CREATE TABLE sample (
	id INT PRIMARY KEY, a INT, b BIGINT, flag TINYINT(1), huge BIGINT UNSIGNED, price DECIMAL(10,2), wide DECIMAL(40,15), ratio DOUBLE,
	s VARCHAR(20), u TEXT, born DATE, at DATETIME(1), stamp TIMESTAMP NULL, clock TIME(2)
) COLLATE utf8mb4_0900_bin`

// row writes the values of one row of the sample table.
func (g generator) row(id int) string {
	const texts = `'a';'A';'a ';' a';'';'ab';'abab';'é';'Éb';'a%';'a_b';'a\\b';'it''s';'订单'`
	values := []string{fmt.Sprint(id)}
	for _, choices := range []string{
		"0;1;2;3;-1;-3;7", "0;1;2;-2;10;100", "0;1", "0;3;9223372036854775808;18446744073709551615",
		"0;0.1;0.3;1;1.5;2.5;-2.5;-0.04;0.05;15;99.99", "0.1;1.000000000000001;-1.5;9223372036854775807.5;0.333333333333333",
		"0;0.1;0.3;0.25;1;1.5;2.5;-2.5;1e10", texts, texts,
		"'2024-01-31';'2024-02-29';'2024-03-01';'1969-12-31'",
		"'2024-01-31';'2024-01-31 12:30:45';'2024-01-31 12:30:45.5';'2023-12-31 23:59:59';'1969-12-31 01:02:03'",
		"'2024-02-29';'2024-01-31 12:30:45';'2024-03-31 23:00:00'", "'08:30:00';'09:00:00';'-00:00:00.25';'-01:00:00';'100:00:00'",
	} {
		values = append(values, g.pick(append(strings.Split(choices, ";"), "NULL")...))
	}
	return "(" + strings.Join(values, ",") + ")"
}
