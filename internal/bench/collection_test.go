package bench

import (
	"iter"
	"os/exec"
	"slices"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
)

// collection holds orders, and writes with tap's default write concern.
type collection struct {
	*mongo.Collection
	lab *lab
}

func (l *lab) collection(name string) collection {
	return collection{l.mongodb().DB.Collection(name, options.Collection().SetWriteConcern(writeconcern.Majority())), l}
}

func (l *lab) views() endpoint { return endpoint{"mongodb", l.mongodb().Options} }

// documents gives each row its first column as _id, as tap does.
func (l *lab) documents(rows iter.Seq[bson.D]) iter.Seq[bson.Raw] {
	return func(yield func(bson.Raw) bool) {
		for row := range rows {
			if !yield(l.document(row)) {
				return
			}
		}
	}
}

func (l *lab) document(row bson.D) bson.Raw {
	document, err := bson.Marshal(slices.Concat(bson.D{{Key: "_id", Value: row[0].Value}}, row))
	l.must(err)
	return document
}

// checkpoint has the server write out what it holds, so that no run pays for the one before.
func (c collection) checkpoint() {
	c.lab.must(c.Database().Client().Database("admin").RunCommand(c.lab.Context(), bson.M{"fsync": 1}).Err())
}

func (c collection) drop() {
	c.lab.must(c.Drop(c.lab.Context()))
	c.checkpoint()
}

func (c collection) indexKey() {
	_, err := c.Indexes().CreateOne(c.lab.Context(), mongo.IndexModel{Keys: bson.M{"order_id": 1}})
	c.lab.must(err)
}

func (c collection) importer(args ...string) *exec.Cmd {
	return c.lab.tool("mongodb", "mongoimport", append(args,
		"--uri", c.lab.mongodb().URI, "--collection", c.Name(), "--numInsertionWorkers=2", "--writeConcern=majority", "--quiet")...)
}

// all gives documents that last only until the next.
func (c collection) all() iter.Seq[bson.Raw] {
	return func(yield func(bson.Raw) bool) {
		cursor, err := c.Find(c.lab.Context(), bson.D{})
		c.lab.must(err)
		for cursor.Next(c.lab.Context()) && yield(cursor.Current) {
		}
		c.lab.must(cursor.Err())
	}
}

// expect checks the documents, and that the key is indexed.
func (c collection) expect(want digest, f form) {
	c.lab.must(c.FindOne(c.lab.Context(), bson.D{}, options.FindOne().SetHint("order_id_1")).Err())
	c.lab.expect("the collection "+c.Name(), digestOf(c.all(), f), want)
}

// loadedBy is a first run of the flow, which writes this collection.
func (c collection) loadedBy(name string, f *flow, want digest) *contender {
	return &contender{name: name, run: func() sample { return c.filledBy(f.reload, want, exact) }}
}

// filledBy times work on the dropped collection, and checks what that leaves.
func (c collection) filledBy(work func() sample, want digest, f form) sample {
	c.drop()
	s := work()
	c.expect(want, f)
	return s
}

// pipedFrom is mysql piped into mongoimport, and then the index.
func (c collection) pipedFrom(name string, clientArgs, importArgs []string, want digest) *contender {
	l := c.lab
	load := func() {
		l.pipe(l.mysqlTool("mysql", l.mysql(), append(clientArgs, "--batch", "--quick")...), c.importer(importArgs...))
		c.indexKey()
	}
	return &contender{name: name, run: func() sample { return c.filledBy(func() sample { return l.timed(load) }, want, untyped) }}
}
