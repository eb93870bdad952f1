package connectortest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"tap/connectors"
	"tap/internal/expect"
)

// openShop has customers 1 and 2, of which the first has an order with a line.
func (f *transactionFixture) openShop() {
	f.create(
		[]string{"customers (id INT PRIMARY KEY, email VARCHAR(20) NOT NULL UNIQUE, age INT CHECK (age >= 0))"},
		[]string{"orders (id INT PRIMARY KEY, customer INT NOT NULL)", "(customer) REFERENCES customers (id) ON DELETE CASCADE"},
		[]string{"items (id INT PRIMARY KEY, of_order INT)", "(of_order) REFERENCES orders (id)"},
	)
	f.exec("INSERT INTO customers VALUES (1, 'a', 0), (2, 'b', 0)", "INSERT INTO orders VALUES (1, 1)", "INSERT INTO items VALUES (1, 1)")
	f.open([]string{"customers", "orders", "items"})
}

func (f *transactionFixture) expectShopUnchanged() {
	f.Helper()
	f.expect("customers", "1,a,0 2,b,0")
	f.expect("orders", "1,1")
	f.expect("items", "1,1")
}

// expectConflict wants a remedy too.
func (f *transactionFixture) expectConflict(cause error, words ...string) {
	f.Helper()
	if !errors.Is(cause, connectors.ErrConflict) || slices.ContainsFunc(append(words, "\n  "), func(word string) bool { return !strings.Contains(cause.Error(), word) }) {
		f.Errorf("got %v, want a conflict that says %q", cause, words)
	}
}

func describesConstraints(f *transactionFixture) {
	f.create(
		[]string{"plain (id INT PRIMARY KEY)"},
		[]string{"indexed (id INT PRIMARY KEY, v INT UNIQUE)"},
		[]string{"parent (id INT PRIMARY KEY)"},
		[]string{"child (id INT PRIMARY KEY, a INT, b INT)", "(a) REFERENCES parent (id)", "(id) REFERENCES parent (id)", "(b) REFERENCES child (id)"},
	)
	f.open([]string{"plain", "indexed", "parent", "child"})
	var got []string
	for _, w := range f.targets {
		constraints := connectors.ConstraintsOf(w.Target)
		got = append(got, fmt.Sprint(slices.Sorted(slices.Values(constraints.Parents)), constraints.Interlocked))
	}
	expect.Equal(f, strings.Join(got, ", "), fmt.Sprintf("[] %t, [] true, [] true, [child parent] true", f.isSQLite()))
}

func appliesNothingIfAValueIsRefused(f *transactionFixture) {
	f.openShop()
	f.pageRows = 2
	valid := []change{f.put("customers", 1, "b", 0), f.put("customers", 2, "a", 0), f.put("orders", 2, 2), remove("items", 1)}
	// The connector refuses the first, and only the database the second.
	for _, bad := range [][]any{{nil, 0}, {"c", -1}} {
		causes := f.transact(append(valid, f.put("customers", 3, bad[0], bad[1]), f.put("orders", 3, 3), f.put("customers", 4, bad[0], bad[1])), 4, 6)
		if errors.Is(causes[4], connectors.ErrConflict) {
			f.Errorf("%v is no conflict", causes[4])
		}
		f.expectShopUnchanged()
	}
	failure := errors.New("the disk failed")
	_, err := f.sink.Transact(f.ctx, []connectors.TableWrites{
		{Target: f.target("customers").Target, Upserts: f.pages([]connectors.Write{f.put("customers", 3, "c", 0).Write})},
		{Target: f.target("orders").Target, Upserts: func(yield func([]connectors.Write, error) bool) { yield(nil, failure) }},
	}, 1)
	if !errors.Is(err, failure) {
		f.Errorf("Transact = %v", err)
	}
	f.expectShopUnchanged()
	f.transact(valid)
	f.expect("customers", "1,b,0 2,a,0")
}

func refusesAnOutcomeThatBreaksAConstraint(f *transactionFixture) {
	f.openShop()
	swap := []change{f.put("customers", 1, "b", 0), f.put("customers", 2, "a", 0)}
	f.expectConflict(f.transact(append(swap, f.put("orders", 2, 2), f.put("orders", 3, 9)), 3)[3], "foreign key", "customers")
	f.expectConflict(f.transact(append(swap, remove("orders", 1)), 2)[2], "items")
	f.expectConflict(f.transact(append(swap, f.put("customers", 3, "a", 0)), 2)[2])
	f.transact([]change{f.put("customers", 3, "a", 0), f.put("customers", 1, "a", 5)}, 0)
	// A cascade would take the orders that these leave.
	f.expectConflict(f.transact([]change{remove("items", 1), remove("customers", 1)}, 1)[1], "orders")
	f.transact([]change{f.put("orders", 2, 2), remove("customers", 2)}, 1)
	f.expectConflict(connectors.Clear(f.ctx, f.sink, "orders"), "orders")
	f.expectShopUnchanged()
}

func refusesWhatFailsOnlyAtTheCommit(f *transactionFixture) {
	if f.isMySQL() {
		f.Skip("MySQL defers no constraint")
	}
	const deferred = "(parent) REFERENCES tree (id) DEFERRABLE INITIALLY DEFERRED"
	f.create([]string{"tree (id INT PRIMARY KEY, parent INT)", deferred}, []string{"hidden (parent INT)", deferred})
	f.open([]string{"tree"})
	valid := []change{f.put("tree", 1, 2), f.put("tree", 2, nil)}
	f.expectConflict(f.transact(append(valid, f.put("tree", 3, 9)), 2)[2])
	f.transact(valid)
	f.exec("INSERT INTO hidden VALUES (1)")
	f.expectConflict(f.transact([]change{f.put("tree", 3, 2), remove("tree", 1)}, 1)[1])
	f.expect("tree", "1,2 2,null")
}

// createLinkedUsers makes users who refer to each other in pairs, so that no order of deletes will do, and tables that refer to them.
func (f *transactionFixture) createLinkedUsers() {
	f.create(
		[]string{"users (id INT PRIMARY KEY, email VARCHAR(20) NOT NULL UNIQUE, partner INT)", "(partner) REFERENCES users (id)"},
		[]string{"posts (id INT PRIMARY KEY, author INT)", "(author) REFERENCES users (id) ON DELETE CASCADE"},
		[]string{"likes (post INT, fan INT)", "(post) REFERENCES posts (id) ON DELETE CASCADE", "(fan) REFERENCES users (id) ON DELETE SET NULL"},
		[]string{"debts (debtor INT)", "(debtor) REFERENCES users (id) ON DELETE RESTRICT"},
		[]string{"mail (id INT PRIMARY KEY, email VARCHAR(20))", "(email) REFERENCES users (email) ON UPDATE CASCADE ON DELETE CASCADE"},
	)
	f.exec("INSERT INTO users VALUES (1, 'a', NULL), (2, 'b', 1), (3, 'c', NULL), (4, 'd', 3), (5, 'e', NULL)", "UPDATE users SET partner = id + 1 WHERE id IN (1, 3)",
		"INSERT INTO posts VALUES (1, 1), (3, 3)", "INSERT INTO likes VALUES (1, 3), (3, 1), (3, 4)", "INSERT INTO debts VALUES (5)",
		"INSERT INTO mail VALUES (1, 'a'), (2, 'b'), (3, 'c'), (4, 'd')")
}

func keepsTheActionsOfOtherTables(f *transactionFixture) {
	f.createLinkedUsers()
	f.open([]string{"users"}, "posts", "likes", "debts", "mail")
	f.pageRows = 1
	changes := []change{remove("users", 1), remove("users", 2), f.put("users", 6, "a", 7), f.put("users", 7, "g", 6), f.put("users", 3, "d", 4), f.put("users", 4, "c", 3)}
	f.expectConflict(f.transact(append(changes, remove("users", 5)), 6)[6])
	f.transact(changes)
	f.expect("users", "3,d,4 4,c,3 5,e,null 6,a,7 7,g,6")
	f.expect("posts", "3,3")
	f.expect("likes", "3,4 3,null")
	f.expect("mail", "1,a 3,d 4,c")
	f.transact([]change{f.put("users", 3, "z", 4)})
	f.expect("mail", "1,a 3,z 4,c")
}

func keepsTheActionsOfTablesThatItMayNotRead(f *transactionFixture) {
	f.createLinkedUsers()
	f.open([]string{"users"})
	f.pageRows = 1
	f.transact([]change{remove("users", 1), remove("users", 2), f.put("users", 6, "f", 7), f.put("users", 7, "g", 6), f.put("users", 3, "d", 4), f.put("users", 4, "z", 3)})
	f.expect("users", "3,d,4 4,z,3 5,e,null 6,f,7 7,g,6")
	f.expect("posts", "3,3")
	f.expect("likes", "3,4 3,null")
	f.expect("mail", "3,d 4,z")
	f.expectConflict(f.transact([]change{f.put("users", 8, "h", nil), remove("users", 5)}, 1)[1])
}

func changesAKeyOnlyInLetterCase(f *transactionFixture) {
	caseless := f.Caseless()
	f.create(
		[]string{"lands (code " + caseless + " PRIMARY KEY, name VARCHAR(20) NOT NULL UNIQUE)"},
		[]string{"towns (id INT PRIMARY KEY, land " + caseless + " NOT NULL)", "(land) REFERENCES lands (code) ON DELETE CASCADE ON UPDATE CASCADE"},
		[]string{"roads (id INT PRIMARY KEY, town INT)", "(town) REFERENCES towns (id) ON DELETE CASCADE"},
	)
	f.exec("INSERT INTO lands VALUES ('fr', 'France')", "INSERT INTO towns VALUES (1, 'fr'), (2, 'fr')", "INSERT INTO roads VALUES (1, 1), (2, 2)")
	f.open([]string{"lands", "towns"}, "roads")
	f.expectConflict(f.transact([]change{f.put("lands", "FR", "Other")}, 0)[0])
	f.transact([]change{remove("lands", "fr"), f.put("lands", "FR", "France"), f.put("towns", 1, "FR")})
	f.expect("lands", "FR,France")
	f.expect("towns", "1,FR 2,fr")
	f.expect("roads", "1,1 2,2")
}

func shiftsRanksAndLoadsAChain(f *transactionFixture) {
	const rows = 2000
	f.create([]string{"ranks (id INT PRIMARY KEY, place INT NOT NULL UNIQUE, previous INT)", "(previous) REFERENCES ranks (id) ON DELETE CASCADE"})
	f.exec("CREATE INDEX by_previous ON ranks (previous)")
	f.open([]string{"ranks"})
	f.pageRows = 700
	order := rand.New(rand.NewPCG(1, 1)).Perm(rows)
	// The second is a replay, in which no row is new.
	for shift := range 2 {
		var changes []change
		for _, id := range order {
			c := f.put("ranks", id, id+shift, max(id-1, 0))
			c.New = true
			changes = append(changes, c)
		}
		f.transact(changes)
		f.expect(fmt.Sprintf("(SELECT count(*) AS n FROM ranks WHERE place = id + %d) counted", shift), fmt.Sprint(rows))
	}
	var changes []change
	for _, id := range order {
		changes = append(changes, remove("ranks", id))
	}
	f.transact(changes)
	f.expect("ranks", "")
}

func swapsInPartialAndExpressionIndexes(f *transactionFixture) {
	if f.isMySQL() {
		f.exec("CREATE TABLE cards (id INT PRIMARY KEY, holder INT NOT NULL, main INT NOT NULL, name VARCHAR(20) NOT NULL, note INT AS (IF(main = 1, holder, NULL)) VIRTUAL, UNIQUE (note), UNIQUE (name(3)))")
	} else {
		f.exec("CREATE TABLE cards (id INT PRIMARY KEY, holder INT NOT NULL, main INT NOT NULL CHECK (main < 2), name VARCHAR(20) NOT NULL CHECK (length(name) = 1))",
			"CREATE UNIQUE INDEX one_main ON cards (holder) WHERE main = 1", "CREATE UNIQUE INDEX one_name ON cards (lower(name))")
	}
	f.exec("INSERT INTO cards (id, holder, main, name) VALUES (1, 1, 0, 'a'), (2, 1, 1, 'b')")
	f.open([]string{"cards"})
	f.transact([]change{f.put("cards", 1, 1, 1, "B"), f.put("cards", 2, 1, 0, "A")})
	f.transact([]change{f.put("cards", 3, 1, 0, "c"), f.put("cards", 4, 1, 1, "d")}, 1)
	only := []change{f.put("cards", 1, 9, 0, "a"), f.put("cards", 2, 9, 1, "b")}
	only[0].Only, only[1].Only = []string{"name"}, []string{"name"}
	f.transact(only)
	f.expect("(SELECT id, holder, main, name FROM cards) written", "1,1,1,a 2,1,0,b")
}

func marksDeletedRowsAndAppends(f *transactionFixture) {
	instant := "DATETIME(6)"
	if f.db.Postgres {
		instant = "timestamptz"
	}
	f.create(
		[]string{"users (id INT PRIMARY KEY, email VARCHAR(20) NOT NULL, partner INT, _deleted_at " + instant + ")", "(partner) REFERENCES users (id)"},
		[]string{"visits (visitor INT)", "(visitor) REFERENCES users (id)"},
	)
	if f.isMySQL() {
		f.exec("ALTER TABLE users ADD note VARCHAR(20) AS (IF(_deleted_at IS NULL, email, NULL)) VIRTUAL, ADD UNIQUE (note)")
	} else {
		f.exec("CREATE UNIQUE INDEX live ON users (email) WHERE _deleted_at IS NULL")
	}
	f.exec("INSERT INTO users (id, email) VALUES (1, 'a')")
	f.open([]string{"users", "visits"})
	f.pageRows = 1
	changes := []change{f.put("users", 2, "a", 3), f.put("users", 3, "a", 2), remove("users", 1), remove("users", 3), remove("users", 9), f.put("visits", 3), f.put("visits", 3)}
	f.expectConflict(f.transact(append(changes, f.put("visits", 9)), 7)[7])
	f.transact(changes)
	f.expect("(SELECT id FROM users WHERE _deleted_at IS NULL) live", "2")
	f.expect("(SELECT id, email, partner FROM users) written", "1,a,null 2,a,3 3,a,2")
	f.expect("visits", "3 3")
}

// overlapsWithAnEarlierCall has the later call go first as far as it may, with keys between the earlier's.
func overlapsWithAnEarlierCall(f *transactionFixture) {
	f.create([]string{"items (a INT, b INT, v INT, PRIMARY KEY (a, b))"})
	f.exec("INSERT INTO items VALUES (1, 1, 0), (1, 2, 0), (1, 3, 0), (1, 4, 0)")
	f.open([]string{"items"})
	w := f.targets[0]
	if connectors.ConstraintsOf(w.Target).Interlocked {
		f.Skip("its calls do not overlap")
	}
	waiting, committed := make(chan struct{}, 1), make(chan struct{})
	var later errgroup.Group
	later.Go(func() error {
		defer close(waiting)
		_, err := f.sink.Transact(f.ctx, []connectors.TableWrites{
			{Target: w.Target, Upserts: f.pages([]connectors.Write{f.put("items", 1, 2, 2).Write, f.put("items", 1, 8, 2).Write}), Deletes: f.pages(deletes(keyOf(1, 4), keyOf(1, 6)))},
			{Target: w.Target, Upserts: func(yield func([]connectors.Write, error) bool) {
				waiting <- struct{}{}
				<-committed
				yield([]connectors.Write{f.put("items", 1, 5, 2).Write}, nil)
			}},
		}, 1)
		return err
	})
	<-waiting
	func() {
		defer close(committed)
		changes := []change{f.put("items", 1, 5, 1), f.put("items", 1, 7, 1), f.put("items", 1, 9, 1), remove("items", 1, 1), remove("items", 1, 3)}
		for b := range 900 { // so many that a scan looks cheaper
			changes = append(changes, remove("items", 1, 10+b))
		}
		f.transact(changes)
		f.expect("items", "1,2,0 1,4,0 1,5,1 1,7,1 1,9,1")
	}()
	expect.NoError(f, later.Wait())
	expect.Equal(f, len(waiting), 0) // it did not start again
	f.expect("items", "1,2,2 1,5,2 1,7,1 1,8,2 1,9,1")
}

func rejectsTheConflictsOfAWrite(f *transactionFixture) {
	const rows = 1500
	f.create([]string{"tree (id INT PRIMARY KEY, place INT NOT NULL UNIQUE, parent INT)", "(parent) REFERENCES tree (id)"})
	f.exec("INSERT INTO tree VALUES (1, 1, NULL), (2, 2, NULL), (3, 3, NULL)")
	f.open([]string{"tree"})
	writes := []connectors.Write{f.put("tree", 1, 2, 4).Write, f.put("tree", 2, 1, nil).Write, f.put("tree", 4, 4, 1).Write, f.put("tree", 5, 3, nil).Write}
	// Each of the first half refers to the one before it, and so to the duplicate. The others refer to nothing.
	for id := 6; id < rows+2; id++ {
		writes = append(writes, f.put("tree", id, id, id-1+id/(rows/2)*rows).Write)
	}
	rejections, err := f.targets[0].Write(f.ctx, writes)
	expect.NoError(f, err)
	expect.Equal(f, len(rejections), rows-3)
	for i, rejection := range rejections {
		expect.Equal(f, rejection.Index, i+3)
		f.expectConflict(rejection.Cause)
	}
	f.expect("tree", "1,2,4 2,1,null 3,3,null 4,4,1")
}
