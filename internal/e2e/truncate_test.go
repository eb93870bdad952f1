package e2e

import (
	"fmt"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func TestATruncationReloadsItsTableAndLeavesTheOthersOpen(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"mysql", "postgres"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			source, target := newDatabase(t, kind), newDatabase(t, "postgres")
			source.exec(`CREATE TABLE staged (id int PRIMARY KEY); CREATE TABLE other (id int PRIMARY KEY);
				INSERT INTO staged VALUES (1), (2); INSERT INTO other VALUES (1), (2)`)
			s := newShell(t)
			s.eval(declare(kind, "Shop", source.options) + "\n" + declare("postgres", "Views", target.options))
			s.eval(`Flow("f").read_from(Source("Shop", table=["staged", "other"])).write_to("Views").start()` + "\nwait f")
			for id := 3; id <= 5; id++ {
				source.exec(fmt.Sprintf("BEGIN; INSERT INTO staged VALUES (-%d); TRUNCATE staged; INSERT INTO staged VALUES (%[1]d); INSERT INTO other VALUES (%[1]d); COMMIT", id))
				poll.Until(t, "the table to be reloaded", func() bool {
					return len(target.query(fmt.Sprintf("SELECT 1 FROM staged HAVING count(*) = 1 AND min(id) = %d", id))) == 1
				})
			}
			s.eval("wait f")
			expectRows(t, target.table("other"), source.table("other"))
			expect.Equal(t, strings.Count(s.eval("logs f -n 1000"), `ready for changes" table=Views.other`), 1)

			s.eval("stop f")
			source.exec("INSERT INTO staged VALUES (6)")
			s.eval("start f\nwait f")
			expectRows(t, target.table("staged"), source.table("staged"))
			expect.Equal(t, strings.Count(s.eval("logs f -n 1000"), "has been truncated"), 3)
			expect.Equal(t, strings.Count(s.eval("logs f -n 1000"), "the table has changed"), 0)
		})
	}
}
