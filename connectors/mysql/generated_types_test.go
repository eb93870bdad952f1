package mysql

import (
	"fmt"
	"math"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
)

// columnType is a declaration with a source of SQL literals. A literal may be
// out of range, and the server then stores the nearest value.
type columnType struct {
	native  string
	literal func() string
	// unreadable gives values that are read with a loss, such as zero dates. Keys do not get them.
	unreadable func() string
	notAKey    bool
}

type generator struct{ *rand.Rand }

func (g generator) oneOf(choices ...string) string { return choices[g.IntN(len(choices))] }

func (g generator) repeat(most int, separator string, item func() string) string {
	items := make([]string, g.IntN(most+1))
	for i := range items {
		items[i] = item()
	}
	return strings.Join(items, separator)
}

func (g generator) digits(most int) string {
	return g.repeat(most, "", func() string { return g.oneOf("0", "0", "9", "9", "1", "4", "5", "7") })
}

// integer lies next to a power of two, where widths and signs go wrong.
func (g generator) integer(bits int) *big.Int {
	n := new(big.Int).Lsh(big.NewInt(1), uint(max(g.IntN(bits+1), bits-g.IntN(bits+1)/4)))
	return n.Add(n, big.NewInt(g.Int64N(5)-2))
}

func (g generator) numberTypes() (types []columnType) {
	add := func(native string, literal func() string) {
		types = append(types, columnType{native: native, literal: func() string { return g.oneOf("", "", "-") + literal() }})
	}
	for i, name := range []string{"TINYINT", "SMALLINT", "MEDIUMINT", "INT", "BIGINT"} {
		for _, sign := range []string{"", g.oneOf(" UNSIGNED", " ZEROFILL")} {
			add(name+sign, func() string { return g.integer([]int{8, 16, 24, 32, 64}[i]).String() })
		}
	}
	for _, precision := range []int{1 + g.IntN(9), 10 + g.IntN(25), 35 + g.IntN(30), 65} {
		scale := g.IntN(min(precision, 30) + 1)
		add(fmt.Sprintf("DECIMAL(%d,%d)", precision, scale), func() string { return "0" + g.digits(precision-scale) + "." + g.digits(scale) })
	}
	add("FLOAT", func() string { return fmt.Sprintf("%e", math.Ldexp(g.Float64(), g.IntN(280)-150)) })
	add("DOUBLE", func() string { return fmt.Sprintf("%.17e", math.Ldexp(g.Float64(), g.IntN(2090)-1070)) })
	for _, name := range []string{"FLOAT", "DOUBLE"} {
		add(fmt.Sprintf("%s(14,%d)", name, g.IntN(7)), func() string { return "0" + g.digits(8) + "." + g.digits(6) })
	}
	for _, bits := range []int{1, 2 + g.IntN(30), 32 + g.IntN(32), 64} {
		types = append(types, columnType{native: fmt.Sprintf("BIT(%d)", bits), literal: func() string { return g.integer(bits).String() }})
	}
	return types
}

func (g generator) timeTypes() []columnType {
	day := func(years ...string) string {
		return g.oneOf(years...) + g.oneOf("-01-01", "-01-18", "-02-28", "-03-31", "-10-27", "-12-31")
	}
	clock := func(hours ...string) string {
		return g.oneOf(hours...) + g.oneOf(":00:00", ":30:00", ":00:01", ":59:58") + ".0"[:1+g.IntN(2)] + g.digits(5) + "0"
	}
	anyDay := func() string { return day("0001", "0999", "1582", "1893", "1969", "2024", "9999") }
	noDay := func() string { return g.oneOf("0", "'2024-00-07'", "'2023-02-30'", "'0000-01-01'") }
	types := []columnType{
		{native: "YEAR", literal: func() string { return fmt.Sprint(1890 + g.IntN(270)) }},
		{native: "DATE", literal: func() string { return "'" + anyDay() + "'" }, unreadable: noDay},
	}
	for digits := range 7 {
		types = append(types,
			columnType{native: fmt.Sprintf("TIME(%d)", digits), literal: func() string { return "'" + g.oneOf("", "-") + clock("00", "09", "24", "838") + "'" }},
			columnType{native: fmt.Sprintf("DATETIME(%d)", digits), unreadable: noDay,
				literal: func() string { return "'" + anyDay() + " " + clock("00", "02", "03", "23") + "'" }},
			columnType{native: fmt.Sprintf("TIMESTAMP(%d)", digits), unreadable: noDay,
				literal: func() string { return "'" + day("1971", "2024", "2037") + " " + clock("00", "01", "23") + "'" }})
	}
	return types
}

func (g generator) bytes() string {
	return "x'" + g.repeat(5, "", func() string { return g.oneOf("00", "20", "27", "5C", "FF", fmt.Sprintf("%02X", g.IntN(256))) }) + "'"
}

// text has characters that collations ignore, expand, contract or take for equal.
func (g generator) text() string {
	return quoteText(g.repeat(4, "", func() string {
		return g.oneOf("a", "A", "á", "ä", "b", "ch", "ss", "ß", "I", "ı", " ", "\t", "\x00", "'", `\`, "%", "~", "€", "я", "Ω", "ש", "ก", "中", "表", "ｱ", "한", "😀")
	}))
}

func (g generator) textType(declaration, collation string) columnType {
	charset, _, _ := strings.Cut(collation, "_")
	return columnType{
		native:     declaration + " COLLATE " + collation,
		literal:    func() string { return "CONVERT(" + g.text() + " USING " + charset + ")" },
		unreadable: func() string { return "CONVERT(" + g.bytes() + " USING " + charset + ")" },
		notAKey:    strings.HasSuffix(declaration, "TEXT"),
	}
}

func (g generator) labelType(name string, count int, number func() string) columnType {
	labels := make([]string, count)
	for i, n := range g.Perm(count) {
		labels[i] = quoteText(fmt.Sprint(g.oneOf("", "é", "'", `\`, ") ", "Z"), n))
	}
	return columnType{native: name + "(" + strings.Join(labels, ",") + ") CHARSET " + g.oneOf("utf8mb4", "latin1"), literal: number}
}

func (g generator) json(depth int) string {
	nested := func() string { return g.json(depth - 1) }
	switch choice := g.IntN(6); {
	case depth > 0 && choice < 2:
		return "JSON_ARRAY(" + g.repeat(4, ", ", nested) + ")"
	case depth > 0 && choice < 4:
		return "JSON_OBJECT(" + g.repeat(4, ", ", func() string { return g.text() + ", " + nested() }) + ")"
	}
	return g.oneOf("NULL", "TRUE", g.text(), g.bytes(), g.oneOf("", "-")+g.integer(64).String(), "0"+g.digits(25)+"."+g.digits(9)+"0",
		fmt.Sprintf("%.17e", math.Ldexp(g.Float64(), g.IntN(200)-100)), "3e0", "DATE'2001-02-03'", "TIME'-100:00:00.5'", "TIMESTAMP'2001-02-03 04:05:06.007'")
}

func (g generator) mariaDBTypes() []columnType {
	packed := func(size int) func() string {
		return func() string {
			literal := "x'"
			for range size / 2 {
				literal += g.oneOf("0000", "0000", "0000", "ffff", "2020", fmt.Sprintf("%04x", g.IntN(1<<16)))
			}
			return literal + "'"
		}
	}
	uuid := func() string {
		return fmt.Sprintf("'%08x-0000-%d000-%x000-%010x00'", g.Uint32(), g.IntN(8), g.IntN(16), g.IntN(3))
	}
	repeated := func(item func() string) func() string {
		return func() string { return "REPEAT(" + item() + ", " + g.oneOf("1", "60") + ")" }
	}
	return []columnType{
		{native: "UUID", literal: uuid}, {native: "INET4", literal: packed(4)}, {native: "INET6", literal: packed(16)},
		{native: "VARCHAR(250) COMPRESSED", literal: repeated(g.text), notAKey: true},
		{native: "TEXT COMPRESSED CHARSET utf16", literal: repeated(g.text), notAKey: true},
		{native: "VARBINARY(255) COMPRESSED", literal: repeated(g.bytes), notAKey: true},
		{native: "LONGBLOB COMPRESSED", literal: repeated(g.bytes), notAKey: true},
	}
}

// columnTypes has every family of type, and a text type in each of the collations.
func (g generator) columnTypes(collations []string) []columnType {
	types := slices.Concat(g.numberTypes(), g.timeTypes())
	if tested().mariaDB {
		types = append(types, g.mariaDBTypes()...)
	}
	for _, collation := range collations {
		types = append(types, g.textType(g.oneOf("CHAR(8)", "CHAR(130)", "VARCHAR(8)", "VARCHAR(300)"), collation))
	}
	for _, size := range []string{"TINY", "", "MEDIUM", "LONG"} {
		types = append(types, g.textType(size+"TEXT", g.oneOf(collations...)), columnType{native: size + "BLOB", literal: g.bytes, notAKey: true})
	}
	for _, native := range []string{"BINARY(5)", "VARBINARY(5)", "VARBINARY(300)"} {
		types = append(types, columnType{native: native, literal: g.bytes})
	}
	for _, count := range []int{4, 300} {
		types = append(types, g.labelType("ENUM", count, func() string { return fmt.Sprint(g.IntN(count + 1)) }))
	}
	for _, count := range []int{3, 9 + g.IntN(50), 64} {
		types = append(types, g.labelType("SET", count, func() string { return fmt.Sprint(g.Uint64() >> (64 - count)) }))
	}
	for _, shape := range [][2]string{
		{"POINT", "POINT(%d 1)"}, {"GEOMETRY", "POINT(%d 1)"}, {"LINESTRING", "LINESTRING(%d 1, 2 3)"}, {"POLYGON", "POLYGON((0 0, %d 1, 0 2, 0 0))"},
		{"MULTIPOINT", "MULTIPOINT(%d 1)"}, {"MULTILINESTRING", "MULTILINESTRING((%d 1, 2 3))"},
		{"MULTIPOLYGON", "MULTIPOLYGON(((0 0, %d 1, 0 2, 0 0)))"}, {"GEOMETRYCOLLECTION", "GEOMETRYCOLLECTION(POINT(%d 1))"},
	} {
		types = append(types, columnType{native: shape[0], notAKey: true, literal: func() string { return fmt.Sprintf("ST_GeomFromText('"+shape[1]+"')", g.IntN(99)) }})
	}
	return append(types, columnType{native: "JSON", notAKey: true, literal: func() string { return "JSON_EXTRACT(JSON_ARRAY(" + g.json(3) + "), '$[0]')" }})
}
