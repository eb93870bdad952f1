package e2e

import (
	"fmt"
	"testing"
)

func TestAnArrayOfIDsFindsTheRowsOfAChain(t *testing.T) {
	t.Parallel()
	const tags = "CREATE TABLE tags (_id %s PRIMARY KEY, name VARCHAR(9)); INSERT INTO tags VALUES ('%s', 'a'), ('%s', 'b');"
	const first, second = "6ccd780c-baba-1026-9564-5b8c656024da", "6ccd780c-baba-1026-9564-5b8c656024db"
	const firstID, secondID = `{"$oid": "65000000000000000000000a"}`, `{"$oid": "65000000000000000000000b"}`
	for kind, statements := range map[string]string{
		"postgres": fmt.Sprintf(tags, "uuid", first, second) + fmt.Sprintf("CREATE TABLE posts (_id int PRIMARY KEY, ids uuid[]); INSERT INTO posts VALUES (1, '{%s,NULL,%s}')", second, first),
		"mysql":    fmt.Sprintf(tags, "VARCHAR(9)", "x", "y") + `CREATE TABLE posts (_id INT PRIMARY KEY, ids JSON); INSERT INTO posts VALUES (1, '["y", null, "x"]')`,
		"mongodb":  "",
	} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, kind, "sqlite")
			source.change(statements, `{"insert": "tags", "documents": [{"_id": `+firstID+`, "name": "a"}, {"_id": `+secondID+`, "name": "b"}]}`)
			if kind == "mongodb" {
				source.command(`{"insert": "posts", "documents": [{"_id": 1, "ids": [` + secondID + `, null, ` + firstID + `]}]}`)
			}
			s.eval(`shown = Flow("shown").read_from("Shop.tags").filter("name <> 'hidden'").add_date_field("seen")
Flow("f").read_from("Shop.posts").lookup("Shop.tags", on={"ids": "_id"}, path="tags", type="array", includes="name")
	.lookup(shown, on={"ids": "_id"}, path="best", order_by="name", required=True).write_to("Views.posts").save().start().wait_synced()`)
			const query = "SELECT tags ->> '$[0].name' AS head, tags ->> '$[1].name' AS tail, best ->> 'name' AS best FROM posts"
			expectRows(t, target.query(query), []row{{"head": "b", "tail": "a", "best": "a"}})
			source.change("UPDATE tags SET name = 'hidden' WHERE name = 'a'", `{"update": "tags", "updates": [{"q": {"name": "a"}, "u": {"$set": {"name": "hidden"}}}]}`)
			s.eval("wait f")
			expectRows(t, target.query(query), []row{{"head": "b", "tail": "hidden", "best": "b"}})
			s.eval("verify f")
		})
	}
}
