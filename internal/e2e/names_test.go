package e2e

import (
	"fmt"
	"strings"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
)

// awkward is a table of numbers, whose every name needs quoting. Its first column is the key.
type awkward struct {
	*database
	name    string
	columns []string
}

func (d *database) quoted(name string) string {
	if d.sql == nil {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}

// awkwardName has a $, unless MongoDB would refuse the collection.
func awkwardName(kind, word string) string {
	name := word + " `a`.\"b\" 'c'; -- ? %s \\ größe 表"
	if kind != "mongodb" {
		name += " $1"
	}
	return name
}

func (a awkward) create() {
	if a.sql == nil {
		return
	}
	var columns []string
	for _, column := range a.columns {
		columns = append(columns, a.quoted(column)+" INT")
	}
	a.exec(fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", a.quoted(a.name), strings.Join(columns, ", "), a.quoted(a.columns[0])))
}

func (a awkward) remove(id int) {
	a.change(fmt.Sprintf("DELETE FROM %s WHERE %s = %d", a.quoted(a.name), a.quoted(a.columns[0]), id),
		fmt.Sprintf(`{"delete": %q, "deletes": [{"q": {"_id": %d}, "limit": 1}]}`, a.name, id))
}

// put writes a row whose other values count up from first.
func (a awkward) put(id, first int) {
	values, document := fmt.Sprint(id), bson.D{{Key: "_id", Value: id}, {Key: a.columns[0], Value: id}}
	for i, column := range a.columns[1:] {
		values, document = fmt.Sprint(values, ", ", first+i), append(document, bson.E{Key: column, Value: first + i})
	}
	if a.sql != nil {
		a.exec(fmt.Sprintf("REPLACE INTO %s VALUES (%s)", a.quoted(a.name), values))
		return
	}
	a.remove(id)
	_, err := a.mongo.Collection(a.name).InsertOne(a.t.Context(), document)
	expect.NoError(a.t, err)
}

func TestAwkwardNamesStayNames(t *testing.T) {
	for i, from := range kinds {
		to := kinds[(i+1)%len(kinds)]
		t.Run(from+" to "+to, func(t *testing.T) {
			t.Parallel()
			s, source, target := pair(t, from, to)
			table := awkward{source, awkwardName(from, "in"), []string{
				"$k.`e\"y' ?", "at `\"'? %d", "a.b", "a", "$set", "?", ":x", "@v", "$1", "%s", "{{x}}", `back\`, "x); --", "/* y", "select", " größe 表",
			}}
			table.create()
			for id := 1; id <= 3; id++ {
				table.put(id, 100*id)
			}
			copied, polled := awkwardName(to, "out"), awkwardName(to, "polled")
			expectCopy := func(name string) {
				t.Helper()
				got := target.table(target.quoted(name))
				for _, r := range got {
					delete(r, "_id")
				}
				expectRows(t, got, source.table(source.quoted(table.name)))
			}
			s.eval(fmt.Sprintf(`Flow("f").read_from(Source(%q).enableDDL()).write_to(%q).save().start().wait_synced()
Flow("keyed").read_from(Source(%[1]q, replication_key=%[3]q)).write_to(%q).full_sync().save().start().wait_synced()`,
				"Shop."+table.name, "Views."+copied, table.columns[1], "Views."+polled))
			expectCopy(copied)

			table.put(3, 400)
			s.eval("start keyed\nwait keyed")
			expectCopy(polled)
			table.remove(1)
			table.columns = append(table.columns, "new `c`.\"$?'")
			if source.sql != nil {
				source.exec(fmt.Sprintf("ALTER TABLE %s ADD %s INT", source.quoted(table.name), source.quoted(table.columns[len(table.columns)-1])))
			}
			table.put(2, 500)
			table.put(3, 600)
			s.eval("wait f\nstop f\nreset f")
			expectCopy(copied)

			table.remove(2)
			s.eval("start f\nwait f")
			expectCopy(copied)
		})
	}
}
