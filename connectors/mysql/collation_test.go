package mysql

import (
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/connectors/connectortest"
	"tap/internal/testserver"
)

// TAP_TEST_COLLATIONS=all tries all of the server's collations, and not a seeded sample.
func TestFoldedTextIsEqualExactlyWhereTheCollationSaysSo(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *testserver.MySQLDatabase{"MySQL": testserver.MySQL, "MariaDB": testserver.MariaDB} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := open(t)
			f, random := fixtureOn(t, db, "DO 0"), rand.New(rand.NewPCG(1, 2))
			f.ctx = t.Context()
			for _, collation := range f.collationsToTry(random) {
				f.checkCollation(collation, connectortest.Lookalikes(random, 150))
			}
		})
	}
}

func (f *fixture) collationsToTry(random *rand.Rand) []string {
	all := f.column("SELECT " + f.conn.either("COLLATION_NAME", "FULL_COLLATION_NAME") +
		" FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY WHERE CHARACTER_SET_NAME <> 'binary' ORDER BY 1")
	// These repeat the rules of utf8mb4's.
	all = slices.DeleteFunc(all, func(name string) bool {
		return strings.Contains(name, "_uca1400_") && !strings.HasPrefix(name, "utf8mb4_")
	})
	if os.Getenv("TAP_TEST_COLLATIONS") == "all" {
		return all
	}
	usual := strings.Fields(`utf8mb4_0900_ai_ci utf8mb4_0900_as_cs utf8mb4_0900_bin utf8mb4_hu_0900_ai_ci utf8mb4_general_ci utf8mb4_unicode_ci utf8mb4_bin
		utf8mb4_turkish_ci utf8mb4_czech_ci latin1_swedish_ci latin1_german2_ci utf8mb4_uca1400_ai_ci utf8mb4_uca1400_as_cs utf8mb4_general_nopad_ci
		utf8mb4_uca1400_nopad_ai_cs big5_chinese_ci gb18030_chinese_ci`)
	return slices.DeleteFunc(all, func(name string) bool { return !slices.Contains(usual, name) && random.IntN(len(all)) >= 8 })
}

func (f *fixture) column(query string) (values []string) {
	f.Helper()
	rows, err := f.db.DB.Query(query)
	f.must(err)
	defer rows.Close()
	for rows.Next() {
		var value string
		f.must(rows.Scan(&value))
		values = append(values, value)
	}
	f.must(rows.Err())
	return values
}

func (f *fixture) checkCollation(collation string, texts []string) {
	rows := make([]string, len(texts))
	for i, text := range texts {
		rows[i] = fmt.Sprintf("(%d, "+inCollation(collation)+")", i, quoteText(text))
	}
	f.exec(fmt.Sprintf("DROP TABLE IF EXISTS t; CREATE TABLE t (id INT PRIMARY KEY, v VARCHAR(40) COLLATE %s) ENGINE = MyISAM; INSERT IGNORE INTO t VALUES %s",
		collation, strings.Join(rows, ",")))
	collations, err := f.conn.Collations(f.ctx, "t")
	f.must(err)
	operand := connectors.Operand{Column: f.describe("t").Columns[1], Collation: collations["v"]}
	comparison, err := f.conn.Comparison(f.ctx, operand, operand)
	f.must(err)
	var values []connectors.Value
	for _, text := range f.column("SELECT v FROM t ORDER BY id") {
		values = append(values, connectors.Text(text))
	}
	folded, err := comparison.Left.Fold(f.ctx, values)
	f.must(err)
	// STRCMP keeps the server from joining by hashes.
	equal := map[string]bool{}
	for _, pair := range f.column("SELECT CONCAT(a.id, ' ', b.id) FROM t a JOIN t b ON STRCMP(a.v, b.v) = 0") {
		equal[pair] = true
	}
	for i := range folded {
		for j := range i {
			if want := equal[fmt.Sprint(i, j)]; folded[i].Equal(folded[j]) != want {
				f.Errorf("in %s, %+q = %+q is %t, and they fold into %v and %v", collation, values[i], values[j], want, folded[i], folded[j])
				return
			}
		}
	}
}
