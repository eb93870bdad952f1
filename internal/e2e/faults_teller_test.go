package e2e

import (
	"context"
	"crypto/rand"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"strings"

	"go.mongodb.org/mongo-driver/v2/bson"

	"tap/internal/expect"
)

const (
	// Each teller has a range of ids to itself, so that only the counter orders their transactions.
	tellers, idsPerTeller = 3, 100_000
	// dormantAccounts are savings accounts of the first teller's, which all get their interest in one transaction.
	dormantAccounts, firstDormant = 2000, tellers*idsPerTeller + 1

	bankTables = `CREATE TABLE counter (id BIGINT PRIMARY KEY, n BIGINT, digest BIGINT);
	CREATE TABLE customers (id BIGINT PRIMARY KEY);
	CREATE TABLE branches (id BIGINT PRIMARY KEY, rate BIGINT, accounts BIGINT);
	CREATE TABLE checking (note TEXT, ` + accountColumns + `);
	CREATE TABLE savings (` + accountColumns + `)`
	accountColumns = `id BIGINT PRIMARY KEY, customer_id BIGINT, branch_id BIGINT, balance BIGINT,
	FOREIGN KEY (customer_id) REFERENCES customers (id) ON DELETE CASCADE,
	FOREIGN KEY (branch_id) REFERENCES branches (id) ON DELETE SET NULL`
)

// account has the branch 0 if it has none.
type account struct {
	table               string
	id, branch, balance int64
}

// digest sums, over all accounts, to a number that each transaction stores with the counter.
func (a account) digest() int64 { return a.id * (1 + a.balance + a.branch) }

// accountChange is one of a savings account, by the transaction that set the counter to this.
type accountChange struct {
	account
	op      string
	counter int64
}

func (c accountChange) version() string {
	switch {
	case c.op == "delete":
		return "gone"
	case c.branch == 0:
		return fmt.Sprint(c.balance, "/")
	}
	return fmt.Sprint(c.balance, "/", c.branch)
}

// customer has one account of each kind, with the same id and branch.
type customer struct{ checking, savings *account }

// teller is one writer, which knows what its own rows must hold.
type teller struct {
	source    *database
	random    *mathrand.Rand
	lastID    int64
	steps     int
	branches  []int64
	customers []customer
	dormant   []*account
	committed []accountChange

	// The rest is the transaction that is being put together.
	statements []string
	changes    []accountChange
	digest     int64
}

// foundBank fills an empty database.
func foundBank(source *database, seed uint64) (all []*teller, total int64) {
	source.change(bankTables+"; INSERT INTO counter VALUES (1, 0, 0)", `{"insert": "counter", "documents": [{"_id": 1, "id": 1, "n": 0, "digest": 0}]}`)
	if source.kind == "postgres" {
		source.exec("ALTER TABLE checking ALTER note SET STORAGE EXTERNAL")
	}
	for i := range int64(tellers) {
		t := &teller{source: source, random: mathrand.New(mathrand.NewPCG(seed, uint64(i))), lastID: i * idsPerTeller}
		t.openBranch()
		t.openBranch()
		for range 12 {
			t.add(t.openAccounts().checking, 1000)
			total += 1000
		}
		if i == 0 {
			t.openDormantAccounts()
		}
		for _, a := range t.savings() {
			t.committed = append(t.committed, accountChange{account: *a, op: "read"})
		}
		t.changes = nil
		expect.NoError(source.t, t.commit(source.t.Context(), 0))
		all = append(all, t)
	}
	return all, total
}

func (t *teller) savings() []*account {
	accounts := slices.Clone(t.dormant)
	for _, c := range t.customers {
		accounts = append(accounts, c.savings)
	}
	return accounts
}

// work commits one transaction.
func (t *teller) work(ctx context.Context) error {
	t.steps++
	switch {
	case t.steps%200 == 15 && t.dormant != nil:
		t.payInterest()
	case t.steps%10 == 2:
		t.move(t.anyCustomer().checking, t.openAccounts().savings)
	case t.steps%10 == 7:
		t.closeAccounts()
	case t.steps%10 == 4:
		t.increase("branches", "rate", t.branches[0], t.branches[len(t.branches)-1], 1)
		t.move(t.anyCustomer().checking, t.anyCustomer().savings)
	case t.steps%20 == 9:
		t.replaceBranch()
	case t.steps%3 == 0:
		twice := t.anyCustomer().savings
		t.move(t.anyCustomer().checking, twice)
		t.move(t.anyCustomer().checking, twice)
	default:
		for range 1 + t.random.IntN(4) {
			t.move(t.anyCustomer().checking, t.anyCustomer().savings)
		}
	}
	return t.commit(ctx, 1)
}

func (t *teller) anyCustomer() customer { return t.customers[t.random.IntN(len(t.customers))] }

func (t *teller) move(from, to *account) {
	amount := 1 + t.random.Int64N(9)
	t.add(from, -amount)
	t.add(to, amount)
}

func (t *teller) add(a *account, amount int64) {
	t.increase(a.table, "balance", a.id, a.id, amount)
	t.update(a, a.branch, a.balance+amount)
}

func (t *teller) payInterest() {
	t.increase("savings", "balance", firstDormant, firstDormant+dormantAccounts-1, 1)
	for _, a := range t.dormant {
		t.update(a, a.branch, a.balance+1)
	}
	t.add(t.anyCustomer().checking, -dormantAccounts)
}

func (t *teller) openBranch() {
	t.lastID++
	t.branches = append(t.branches, t.lastID)
	t.insert("branches", "id, rate, accounts", []any{t.lastID, 1, 0})
}

// replaceBranch leaves the accounts of the newest branch with none.
func (t *teller) replaceBranch() {
	closed := t.branches[1]
	t.branches = t.branches[:1]
	t.move(t.anyCustomer().checking, t.anyCustomer().savings)
	t.remove("branches", closed)
	for _, table := range []string{"checking", "savings"} {
		if !t.hasCascades() {
			t.run(fmt.Sprintf("UPDATE %s SET branch_id = NULL WHERE branch_id = %d", table, closed),
				fmt.Sprintf(`{"update": %q, "updates": [{"q": {"branch_id": %d}, "u": {"$set": {"branch_id": null}}, "multi": true}]}`, table, closed))
		}
	}
	for _, c := range t.customers {
		if c.checking.branch == closed {
			t.update(c.checking, 0, c.checking.balance)
			t.update(c.savings, 0, c.savings.balance)
		}
	}
	t.openBranch()
}

func (t *teller) hasCascades() bool { return t.source.kind != "sqlite" && t.source.kind != "mongodb" }

// openAccounts gives the checking account a note that PostgreSQL stores out of line, and leaves out of later updates.
func (t *teller) openAccounts() customer {
	t.lastID++
	id, branch := t.lastID, t.branches[t.lastID/2%2]
	c := customer{&account{"checking", id, branch, 0}, &account{"savings", id, branch, 0}}
	t.customers = append(t.customers, c)
	t.insert("customers", "id", []any{id})
	t.insert("checking", "id, customer_id, branch_id, balance, note", []any{id, id, branch, 0, strings.Repeat(rand.Text(), 100)})
	t.insert("savings", "id, customer_id, branch_id, balance", []any{id, id, branch, 0})
	t.increase("branches", "accounts", branch, branch, 1)
	t.note(c.checking, "insert", c.checking.digest())
	t.note(c.savings, "insert", c.savings.digest())
	return c
}

func (t *teller) openDormantAccounts() {
	var rows [][]any
	for i := range int64(dormantAccounts) {
		a := &account{table: "savings", id: firstDormant + i}
		t.dormant = append(t.dormant, a)
		t.note(a, "insert", a.digest())
		rows = append(rows, []any{a.id, nil, nil, 0})
	}
	t.insert("savings", "id, customer_id, branch_id, balance", rows...)
}

// closeAccounts deletes a customer, whose money goes to another.
func (t *teller) closeAccounts() {
	i := 1 + t.random.IntN(len(t.customers)-1)
	c := t.customers[i]
	t.customers = slices.Delete(t.customers, i, i+1)
	t.remove("customers", c.checking.id)
	for _, a := range []*account{c.checking, c.savings} {
		if !t.hasCascades() {
			t.remove(a.table, a.id)
		}
		t.note(a, "delete", -a.digest())
	}
	t.increase("branches", "accounts", c.checking.branch, c.checking.branch, -1)
	t.add(t.anyCustomer().checking, c.checking.balance+c.savings.balance)
}

// update and note keep the teller's own books.
func (t *teller) update(a *account, branch, balance int64) {
	before := a.digest()
	a.branch, a.balance = branch, balance
	t.note(a, "update", a.digest()-before)
}

func (t *teller) note(a *account, op string, digest int64) {
	t.digest += digest
	if a.table == "savings" {
		t.changes = append(t.changes, accountChange{account: *a, op: op})
	}
}

// run adds whichever form of a statement suits the source.
func (t *teller) run(sql, mongo string) {
	if t.source.mongo != nil {
		t.statements = append(t.statements, mongo)
	} else {
		t.statements = append(t.statements, sql)
	}
}

func (t *teller) increase(table, column string, firstID, lastID, by int64) {
	t.run(fmt.Sprintf("UPDATE %s SET %s = %[2]s + %d WHERE id BETWEEN %d AND %d", table, column, by, firstID, lastID),
		fmt.Sprintf(`{"update": %q, "updates": [{"u": {"$inc": {%q: %d}}, "q": {"_id": {"$gte": %d, "$lte": %d}}, "multi": true}]}`, table, column, by, firstID, lastID))
}

func (t *teller) remove(table string, id int64) {
	t.run(fmt.Sprintf("DELETE FROM %s WHERE id = %d", table, id), fmt.Sprintf(`{"delete": %q, "deletes": [{"q": {"_id": %d}, "limit": 1}]}`, table, id))
}

// insert takes numbers, nil, and text with no quotes in it. The id comes first.
func (t *teller) insert(table, columns string, rows ...[]any) {
	var tuples, documents []string
	for _, values := range rows {
		var literals, fields []string
		for i, name := range strings.Split(columns, ", ") {
			literal := strings.Replace(fmt.Sprintf("%#v", values[i]), "<nil>", "null", 1)
			literals = append(literals, strings.ReplaceAll(literal, `"`, "'"))
			fields = append(fields, fmt.Sprintf("%q: %s", name, literal))
		}
		tuples = append(tuples, "("+strings.Join(literals, ", ")+")")
		documents = append(documents, fmt.Sprintf(`{"_id": %d, %s}`, values[0], strings.Join(fields, ", ")))
	}
	t.run(fmt.Sprintf("INSERT INTO %s (%s) VALUES %s", table, columns, strings.Join(tuples, ", ")),
		fmt.Sprintf(`{"insert": %q, "documents": [%s]}`, table, strings.Join(documents, ", ")))
}

// commit changes the counter last, so that the tellers' transactions overlap, and commit in its order.
func (t *teller) commit(ctx context.Context, count int64) error {
	t.increase("counter", "digest", 1, 1, t.digest)
	t.increase("counter", "n", 1, 1, count)
	transact := t.transactInSQL
	if t.source.mongo != nil {
		transact = t.transactInMongoDB
	}
	counter, err := transact(ctx)
	for _, change := range t.changes {
		change.counter = counter
		t.committed = append(t.committed, change)
	}
	t.statements, t.changes, t.digest = nil, nil, 0
	return err
}

func (t *teller) transactInSQL(ctx context.Context) (counter int64, err error) {
	tx, err := t.source.sql.BeginTx(ctx, nil)
	if err != nil {
		return 0, err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := tx.ExecContext(ctx, strings.Join(t.statements, "; ")); err != nil {
		return 0, err
	}
	if err := tx.QueryRowContext(ctx, "SELECT n FROM counter").Scan(&counter); err != nil {
		return 0, err
	}
	return counter, tx.Commit()
}

func (t *teller) transactInMongoDB(ctx context.Context) (int64, error) {
	db := t.source.mongo
	session, err := db.Client().StartSession()
	if err != nil {
		return 0, err
	}
	defer session.EndSession(ctx)
	var counter struct{ N int64 }
	_, err = session.WithTransaction(ctx, func(ctx context.Context) (any, error) {
		for _, text := range t.statements {
			var command bson.D
			if err := bson.UnmarshalExtJSON([]byte(text), false, &command); err != nil {
				return nil, err
			}
			if err := db.RunCommand(ctx, command).Err(); err != nil {
				return nil, err
			}
		}
		return nil, db.Collection("counter").FindOne(ctx, bson.D{}).Decode(&counter)
	})
	return counter.N, err
}
