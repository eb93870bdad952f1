package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"golang.org/x/sync/errgroup"

	"tap/internal/expect"
)

const (
	tellerPace = 30 * time.Millisecond
	readerPace = 10 * time.Millisecond

	// bankFlow takes the arguments that each write_to gets. Every branch of a flow must
	// reach its last target, so those that have no part in the joined table end with no rows.
	bankFlow = `Flow("bank")
	.read_from("Shop.counter").write_to("Views.counter"%[1]s).include("id").filter("id < 0").union()
	.read_from("Shop.branches").write_to("Views.branches"%[1]s).include("id").filter("id < 0").union()
	.read_from("Shop.savings").write_to("Views.savings"%[1]s)
	.group_by("branch_id").aggregate(total="sum(balance)", accounts="count(*)", highest="max(balance)").write_to("Views.totals"%[1]s)
	.include("accounts").rename("accounts", "id").filter("id < 0").union()
	.read_from("Shop.checking").write_to("Views.checking"%[1]s)
	.lookup("Shop.branches", relation=[["branch_id", "id"]], includes="rate").union()
	.write_to("Views.statements", pk=["id"]%[1]s)
	.save().start().wait_synced()`
	auditFlow = `Flow("audit").read_from("Shop.savings")
	.write_to("Views.savings_history", mode="history").write_to("Views.savings_changes", mode="changes").save().start().wait_synced()`
)

// bank is a source in which tellers move money, and a target that a reader checks all the while.
type bank struct {
	*harness
	source, target *database
	tellers        []*teller
	// total is all the money that there is.
	total int64
	// counter is the last that the reader saw, and advances how often that was a new one.
	counter, reads, advances atomic.Int64
}

func TestFaultsNeverShowHalfATransaction(t *testing.T) {
	kills := *faultKills
	if kills < soakKills {
		kills = 4
	}
	for _, route := range [][2]string{{"mysql", "postgres"}, {"postgres", "mysql"}} {
		t.Run(route[0]+" to "+route[1], func(t *testing.T) {
			if kills < soakKills { // in a soak, each bank would slow the other's restarts
				t.Parallel()
			}
			b := newBank(t, route[0], route[1])
			toSource, sourceOptions := b.source.behindLink("the source")
			toTarget, targetOptions := b.target.behindLink("the target")
			b.eval(declare(b.source.driver(), "Shop", sourceOptions) + "\n" + declare(b.target.driver(), "Views", targetOptions))
			b.open("", true)
			outages := []func() (mend func()){
				func() func() { return toTarget.swallow("downstream") },
				toSource.cut,
				toTarget.cut,
				func() func() { return toTarget.swallow("upstream") },
				func() func() { return toSource.swallow("downstream") },
			}
			rounds := max(2, kills/25)
			for i := range rounds {
				mend := outages[i%len(outages)]()
				b.pass(20)
				mend()
				b.awaitAdvance()
				b.killTimes((kills + rounds - 1) / rounds)
			}
			b.closeBooks()
		})
	}
}

func TestFaultsTearNoTransactionOfOtherDatabases(t *testing.T) {
	for _, route := range []struct {
		from, to, arguments string
		audited             bool
	}{
		{"mariadb", "sqlite", "", true},
		{"mongodb", "postgres", "", false},
		{"sqlite", "mariadb", "", false},
		{"mysql", "mongodb", ", atomic=True", true},
	} {
		t.Run(route.from+" to "+route.to, func(t *testing.T) {
			t.Parallel()
			b := newBank(t, route.from, route.to)
			b.eval(declare(b.source.driver(), "Shop", b.source.options) + "\n" + declare(b.target.driver(), "Views", b.target.options))
			b.open(route.arguments, route.audited)
			b.killTimes(2)
			b.closeBooks()
		})
	}
}

func newBank(t *testing.T, from, to string) *bank {
	b := &bank{source: newDatabase(t, from), target: newDatabase(t, to)}
	b.harness = newHarness(t, *faultSeed)
	b.tellers, b.total = foundBank(b.source, *faultSeed)
	return b
}

// open loads the target, and then starts the tellers and the reader.
func (b *bank) open(arguments string, audited bool) {
	b.eval(fmt.Sprintf(bankFlow, arguments))
	b.flows = []*victim{{name: "bank"}}
	if audited {
		b.eval(auditFlow)
		b.flows = append(b.flows, &victim{name: "audit"})
	}
	for _, teller := range b.tellers {
		b.keepWriting(tellerPace, teller.work)
	}
	repeat(b.t, readerPace, b.read)
}

// killTimes kills every flow at once. Half of the kills come soon after a start, and half once the flow writes again.
func (b *bank) killTimes(kills int) {
	for i := range kills {
		if i%2 == 0 {
			b.awaitAdvance()
		}
		b.killWhen(func() { b.pass(12) }, b.flows...)
		var starts errgroup.Group
		for _, v := range b.flows {
			starts.Go(func() error { return b.control.Start(b.t.Context(), v.name) })
		}
		expect.NoError(b.t, starts.Wait())
	}
	b.t.Logf("%d kills, at transaction %d", kills, b.steps.Load())
}

func (b *bank) awaitAdvance() {
	b.t.Helper()
	before := b.advances.Load()
	b.watchFor("the counter to advance in the target", func() bool { return b.advances.Load() > before })
}

// closeBooks makes sure that the reader had something to see, and then compares every row.
func (b *bank) closeBooks() {
	b.watchFor("enough reads of enough states", func() bool {
		return b.reads.Load() >= 100 && b.advances.Load() >= 20 && b.steps.Load() >= 100
	})
	b.quietly(func() {
		for _, v := range b.flows {
			b.catchUp(v)
		}
		b.watchFor("the reader to see the last transaction", func() bool { return b.counter.Load() == b.steps.Load() })
		for _, table := range []string{"counter", "branches", "checking", "savings"} {
			expectRows(b.t, withoutMongoID(b.target.table(table)), b.source.table(table))
		}
		if b.source.sql != nil {
			expectRows(b.t, withoutMongoID(b.target.table("totals")), b.source.table(byBranch))
		}
		if len(b.flows) > 1 {
			b.checkAudit()
		}
		b.t.Logf("%d transactions; %d reads saw %d states", b.steps.Load(), b.reads.Load(), b.advances.Load())
	})
}

func withoutMongoID(rows []row) []row {
	for _, r := range rows {
		delete(r, "_id")
	}
	return rows
}

// figure is a sum over a table of the target, or over byBranch, in SQL and as a MongoDB expression.
type figure struct{ table, sql, mongo string }

const (
	// digestSQL is account.digest.
	digestSQL   = "id * (1 + balance + COALESCE(branch_id, 0))"
	digestMongo = `{"$multiply": ["$id", {"$add": [1, "$balance", {"$ifNull": ["$branch_id", 0]}]}]}`

	// byBranch is what the table totals must hold. byBranchMongo makes that of savings.
	byBranch      = "(SELECT branch_id, SUM(balance) AS total, COUNT(*) AS accounts, MAX(balance) AS highest FROM savings GROUP BY branch_id) AS by_branch"
	byBranchMongo = `{"$group": {"_id": "$branch_id", "branch_id": {"$first": "$branch_id"},
		"total": {"$sum": "$balance"}, "accounts": {"$sum": 1}, "highest": {"$max": "$balance"}}}`
	// A group with no accounts would count too.
	totalsDigestSQL   = "(1 + COALESCE(branch_id, 0)) * (1 + total + 101 * accounts + 10007 * highest)"
	totalsDigestMongo = `{"$toLong": {"$multiply": [{"$add": [1, {"$ifNull": ["$branch_id", 0]}]},
		{"$add": [1, "$total", {"$multiply": [101, "$accounts"]}, {"$multiply": [10007, "$highest"]}]}]}}`
)

// read checks one snapshot of the target.
func (b *bank) read(ctx context.Context) error {
	sums, err := b.target.sum(ctx,
		figure{"counter", "n", `"$n"`},
		figure{"counter", "digest", `"$digest"`},
		figure{"checking", "balance", `"$balance"`},
		figure{"savings", "balance", `"$balance"`},
		figure{"checking", digestSQL, digestMongo},
		figure{"savings", digestSQL, digestMongo},
		figure{"statements", digestSQL, digestMongo},
		figure{"statements", "rate", `"$rate"`},
		figure{"branches", "rate * accounts", `{"$multiply": ["$rate", "$accounts"]}`},
		figure{"totals", totalsDigestSQL, totalsDigestMongo},
		figure{byBranch, totalsDigestSQL, totalsDigestMongo})
	if err != nil {
		return err
	}
	counter, digest, total := sums[0], sums[1], sums[2]+sums[3]
	checking, savings, statements := sums[4], sums[5], sums[6]
	joinedRates, rates := sums[7], sums[8]
	totals, accountsByBranch := sums[9], sums[10]
	last := b.counter.Swap(counter)
	switch {
	case total != b.total:
		return fmt.Errorf("at transaction %d the bank has %d, want %d", counter, total, b.total)
	case counter < last:
		return fmt.Errorf("the counter went back from %d to %d", last, counter)
	case checking+savings != digest:
		return fmt.Errorf("the accounts are not those of transaction %d: their digest is %d, want %d", counter, checking+savings, digest)
	case statements != checking || joinedRates != rates:
		return fmt.Errorf("at transaction %d the joined table has the digest %d and the rates %d, want %d and %d", counter, statements, joinedRates, checking, rates)
	case totals != accountsByBranch:
		return fmt.Errorf("at transaction %d the totals by branch have the digest %d, and the accounts give %d", counter, totals, accountsByBranch)
	case counter > last:
		b.advances.Add(1)
	}
	b.reads.Add(1)
	return nil
}

// sum reads all figures from one snapshot.
func (d *database) sum(ctx context.Context, figures ...figure) ([]int64, error) {
	if d.mongo != nil {
		return d.sumDocuments(ctx, figures)
	}
	sums := make([]int64, len(figures))
	var queries []string
	var into []any
	for i, f := range figures {
		queries = append(queries, fmt.Sprintf("(SELECT COALESCE(SUM(%s), 0) FROM %s)", f.sql, f.table))
		into = append(into, &sums[i])
	}
	return sums, d.sql.QueryRowContext(ctx, "SELECT "+strings.Join(queries, ", ")).Scan(into...)
}

func (d *database) sumDocuments(ctx context.Context, figures []figure) (sums []int64, err error) {
	session, err := d.mongo.Client().StartSession(options.Session().SetSnapshot(true))
	if err != nil {
		return nil, err
	}
	defer session.EndSession(ctx)
	ctx = mongo.NewSessionContext(ctx, session)
	for _, f := range figures {
		collection, stages := f.table, `{"$group": {"_id": null, "sum": {"$sum": `+f.mongo+`}}}`
		if f.table == byBranch {
			collection, stages = "savings", byBranchMongo+", "+stages
		}
		var pipeline []bson.D
		if err := bson.UnmarshalExtJSON([]byte("["+stages+"]"), false, &pipeline); err != nil {
			return nil, err
		}
		cursor, err := d.mongo.Collection(collection).Aggregate(ctx, pipeline)
		if err != nil {
			return nil, err
		}
		var groups []struct{ Sum int64 }
		if err := cursor.All(ctx, &groups); err != nil || len(groups) == 0 {
			return nil, fmt.Errorf("no sum of %s: %w", f.table, err)
		}
		sums = append(sums, groups[0].Sum)
	}
	return sums, nil
}

// checkAudit compares the two journals with what the tellers have committed.
func (b *bank) checkAudit() {
	want := map[string][]accountChange{}
	for _, teller := range b.tellers {
		for _, change := range teller.committed {
			id := fmt.Sprint(change.id)
			want[id] = append(want[id], change)
		}
	}
	var history []string
	for id, changes := range want {
		var versions []string
		for i, change := range changes {
			if i+1 == len(changes) || changes[i+1].counter != change.counter {
				versions = append(versions, change.version())
			}
		}
		history = append(history, id+": "+strings.Join(versions, ", "))
	}
	expectHistory(b.t, b.target.table("savings_history"), "balance branch_id", history...)

	changes := inSequence(b.t, b.target.table("savings_changes"))
	var counter int64
	var transaction any
	for _, got := range changes {
		id := got["id"].(string)
		if len(want[id]) == 0 {
			b.t.Fatalf("%v was never committed, or is there twice", got)
		}
		next := want[id][0]
		want[id] = want[id][1:]
		if got["_op"] != next.op || next.op != "delete" && spellFields(got, "balance branch_id") != next.version() {
			b.t.Fatalf("got the change %v, want %+v", got, next)
		}
		if next.counter < counter || (next.counter == counter) != (got["_transaction"] == transaction) {
			b.t.Fatalf("%v of transaction %d follows transaction %d, %v", got, next.counter, counter, transaction)
		}
		counter, transaction = next.counter, got["_transaction"]
	}
	for _, missing := range want {
		if len(missing) > 0 {
			b.t.Fatalf("the changes lack %+v", missing)
		}
	}
	b.t.Logf("the audit has all %d changes", len(changes))
}
