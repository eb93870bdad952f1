package e2e

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
)

func manual(page string) string { return filepath.Join("..", "..", "docs", page) }

func readPage(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	expect.NoError(t, err)
	return string(text)
}

// codeBlock matches a fenced block, with its language and its text.
var codeBlock = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func TestTheFirstLessonRunsInTheDemo(t *testing.T) {
	t.Parallel()
	_, lesson, _ := strings.Cut(readPage(t, manual("start/getting-started.md")), "```python\n")
	lesson, _, _ = strings.Cut(lesson, "```")
	demo := exec.Command(binary, "demo")
	demo.Stdin = strings.NewReader(lesson)
	output, err := demo.CombinedOutput()
	if err != nil || !strings.Contains(string(output), `"item_count"`) || !strings.Contains(string(output), "Task stop succeed") {
		t.Errorf("%v\n%s", err, output)
	}
}

// howTos follow each page of docs/how-to, and then judge its target.
var howTos = map[string]func(t *testing.T, w world, page string){
	"document-view.md":  documentViewHowTo,
	"search-index.md":   func(t *testing.T, _ world, _ string) { t.Skip("TestTheSearchIndexHowTo follows it") },
	"copy-database.md":  copyDatabaseHowTo,
	"summary-tables.md": summaryTablesHowTo,
	"masked-staging.md": maskedStagingHowTo,
	"audit-table.md":    auditTableHowTo,
	"rest-to-table.md":  restToTableHowTo,
	"flows-in-ci.md":    flowsInCIHowTo,
	"production.md":     productionHowTo,
}

func TestEveryHowTo(t *testing.T) {
	pages, err := filepath.Glob(manual("how-to/*.md"))
	expect.NoError(t, err)
	expect.Equal(t, len(pages), len(howTos))
	for _, page := range pages {
		t.Run(filepath.Base(page), func(t *testing.T) {
			t.Parallel()
			check := howTos[filepath.Base(page)]
			if check == nil {
				t.Fatal("the page has no test")
			}
			check(t, newWorld(t), page)
		})
	}
}

// follow does what a reader does with each code block of a page, in order:
//
//	sql     runs on the shop's database
//	python  is saved under the name in its first line, a comment
//	sh      runs in the folder of those files
//	text    is what the last sh block printed, or parts of its lines
//
// Other blocks are left alone, such as console for commands that need root.
func (w world) follow(t *testing.T, page string) {
	folder, printed := t.TempDir(), ""
	for _, block := range codeBlock.FindAllStringSubmatch(readPage(t, page), -1) {
		switch language, text := block[1], block[2]; language {
		case "sql":
			w.shop.exec(text)
		case "python":
			name, _, _ := strings.Cut(strings.TrimPrefix(text, "# "), "\n")
			expect.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
		case "sh":
			cmd := exec.Command("sh", "-e", "-c", text)
			cmd.Dir = folder
			cmd.Env = slices.Concat(w.env, []string{"TAP_HOME=" + w.home, "PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH")})
			output, err := cmd.CombinedOutput()
			if err != nil {
				t.Fatalf("%s%v\n%s", text, err, output)
			}
			printed = string(output)
		case "text":
			for line := range strings.Lines(text) {
				if !strings.Contains(printed, strings.TrimSpace(line)) {
					t.Errorf("the page shows %q, and the commands printed\n%s", line, printed)
				}
			}
		}
	}
}

func documentViewHowTo(t *testing.T, w world, page string) {
	w.follow(t, page)
	w.views.expect("orders", `[{"id": 10, "customer_id": 1, "status": "paid", "customer": {"name": "Ada", "city": "Linz"},
		"items": [{"product": "kettle", "qty": 1}, {"product": "teapot", "qty": 2}]}]`)
}

func copyDatabaseHowTo(t *testing.T, w world, page string) {
	target := w.addPostgres(t, "POSTGRES_DATABASE")
	w.follow(t, page)
	for _, table := range []string{"products", "stock", "coupons"} {
		expectRows(t, target.table(table), w.shop.table(table))
	}
	expect.Equal(t, catalogChanges(w.shop, target), nil)
	expectRows(t, target.query("INSERT INTO products (title) VALUES ('Mug') RETURNING id, color"), []row{{"id": "3", "color": "white"}})
}

func maskedStagingHowTo(t *testing.T, w world, page string) {
	staging := w.addPostgres(t, "STAGING_DATABASE")
	w.follow(t, page)
	expectRows(t, staging.query(`SELECT c.id, length(c.email) AS email, c.name, c.phone, count(t.id) AS tickets
		FROM customers c JOIN tickets t ON t.customer_email = c.email GROUP BY c.id`), []row{
		{"id": "1", "email": "64", "name": "Customer", "phone": "***********0142", "tickets": "2"},
		{"id": "2", "email": "64", "name": "Customer", "phone": nil, "tickets": "1"},
	})
	staging.expect("staff", `[{"id": 1, "login": "grace", "password": null, "phone": "****0199"}]`)
	expectRows(t, staging.query("SELECT to_regclass('sessions') IS NULL AS absent"), []row{{"absent": "true"}})
}

func auditTableHowTo(t *testing.T, w world, page string) {
	w.follow(t, page)
	expectHistory(t, w.shop.table("price_history"), "price", "1: 39.9, 34.9, 36.9", "2: 4.5, gone")
	expectChanges(t, w.shop.table("price_changes"), "price", "read 1 39.9", "read 2 4.5", "update 1 39.9>34.9", "update 1 34.9>36.9", "delete 2 4.5>")
}

func restToTableHowTo(t *testing.T, w world, page string) {
	target := w.addPostgres(t, "POSTGRES_DATABASE")
	api := newDesk(t, map[string][]row{"tickets": tickets(1, 2, 3)})
	api.change(func() { api.reliable = true })
	w.env = append(w.env, "DESK_URL="+api.url, "DESK_KEY="+deskKey)
	w.follow(t, page)
	expectRows(t, target.query("SELECT pg_typeof(id)::text AS id FROM tickets WHERE id = 1"), []row{{"id": "bigint"}})

	api.change(func() { api.streams["tickets"] = tickets(2, 3, 4) })
	w.eval("wait tickets")
	target.expect("tickets", `[
		{"id": 2, "agent_id": 0, "changed_at": "2025-03-02 08:00:00"},
		{"id": 3, "agent_id": 1, "changed_at": "2025-03-03 08:00:00"},
		{"id": 4, "agent_id": 0, "changed_at": "2025-03-04 08:00:00"}]`)
	api.change(func() {
		if !slices.Contains(api.since, ticketTime(3)) {
			t.Errorf("the API was sent the bookmarks %q, want %s among them", api.since, ticketTime(3))
		}
	})
}

// productionHowTo runs tap serve in place of systemd.
func productionHowTo(t *testing.T, w world, page string) {
	served := w.serve(t)
	w.follow(t, page)
	served.await("next_run_timestamp_seconds", "nightly", 1)
	served.await("healthy", "orders", 1)

	expect.NoError(t, syscall.Kill(w.status("orders").PID, syscall.SIGTERM))
	served.await("restarts_total", "orders", 1)
	w.shop.exec("INSERT INTO orders VALUES (3, 120)")
	poll.Until(t, "the new order", func() bool { return len(w.views.table("orders")) == 3 })
	expectRows(t, w.views.table("orders"), w.shop.table("orders"))

	w.eval("start nightly\nwait nightly")
	w.views.expect("large_orders", `[{"id": 2, "total": 250}, {"id": 3, "total": 120}]`)
}

func manualPages(t *testing.T) (pages []string) {
	expect.NoError(t, filepath.WalkDir(manual("."), func(path string, _ fs.DirEntry, err error) error {
		if filepath.Ext(path) == ".md" {
			pages = append(pages, path)
		}
		return err
	}))
	return pages
}

// destination is where a link leads: a file, and a heading's anchor or none.
type destination struct{ file, anchor string }

// prose gives a page without its code blocks.
func prose(t *testing.T, page string) string {
	return codeBlock.ReplaceAllString(readPage(t, page), "")
}

// linksOf leaves out links to other sites.
func linksOf(t *testing.T, page string) (links []destination) {
	for _, match := range regexp.MustCompile(`\]\(([^):\s]+)\)`).FindAllStringSubmatch(prose(t, page), -1) {
		file, anchor, _ := strings.Cut(match[1], "#")
		if file == "" {
			file = filepath.Base(page)
		}
		links = append(links, destination{filepath.Join(filepath.Dir(page), file), anchor})
	}
	return links
}

// anchorsOf spells each heading as GitHub does.
func anchorsOf(t *testing.T, page string) (anchors []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)$`).FindAllStringSubmatch(prose(t, page), -1) {
		words := punctuation.ReplaceAllString(strings.ToLower(heading[1]), "")
		anchors = append(anchors, strings.ReplaceAll(words, " ", "-"))
	}
	return anchors
}

func TestTheManualsLinksLeadSomewhere(t *testing.T) {
	beside, err := filepath.Glob(manual("../*.md"))
	expect.NoError(t, err)
	for _, page := range slices.Concat(manualPages(t), beside, []string{example("README.md")}) {
		for _, to := range linksOf(t, page) {
			if _, err := os.Stat(to.file); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if to.anchor != "" && !slices.Contains(anchorsOf(t, to.file), to.anchor) {
				t.Errorf("%s: %s has no heading #%s", page, to.file, to.anchor)
			}
		}
	}
}

func TestTheIndexListsEveryPage(t *testing.T) {
	index := manual("README.md")
	listed := linksOf(t, index)
	for _, page := range manualPages(t) {
		if page != index && !slices.Contains(listed, destination{file: page}) {
			t.Errorf("%s has no link to %s", index, page)
		}
	}
}
