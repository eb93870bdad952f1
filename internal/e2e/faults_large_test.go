package e2e

import (
	"context"
	"flag"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"tap/internal/await"
	"tap/internal/expect"
	"tap/internal/testserver"
)

var transactionRows = flag.Int("transaction-rows", 50_000, "the rows of the fault harness's largest transaction")

// The first kill falls while the transaction is read, and the second while its second table is written.
func TestFaultsNeverShowPartOfALargeTransaction(t *testing.T) {
	t.Parallel()
	// Other tests would have to read past this transaction, or wait for it.
	mysql := testserver.PrivateMySQL(t)
	source := &database{t: t, kind: "mysql", options: mysql.Options, sql: mysql.DB}
	target := newPostgresDatabase(t, testserver.PrivatePostgres(t))
	toSource, sourceOptions := source.behindLink("the source")
	toTarget, targetOptions := target.behindLink("the target")
	h, v := newHarness(t, *faultSeed), &victim{name: "f"}
	h.flows = []*victim{v}
	source.exec("CREATE TABLE debits (id INT PRIMARY KEY, amount INT, memo VARCHAR(40)); CREATE TABLE credits LIKE debits")
	h.eval(declare("mysql", "Shop", sourceOptions) + "\n" + declare("postgres", "Views", targetOptions) + `
Flow("f").read_from(Source("Shop", table=["debits", "credits"])).write_to("Views").save().start().wait_synced()`)

	rows, tenth := int64(*transactionRows), int64(*transactionRows/10)
	var reads, seen atomic.Int64
	repeat(t, time.Duration(rows)*200*time.Nanosecond, func(ctx context.Context) error {
		sums, err := target.sum(ctx, figure{table: "debits", sql: "amount"}, figure{table: "credits", sql: "amount"})
		count := sums[0] + sums[1]
		if err == nil && (count < seen.Load() || count != 0 && count != tenth && count != tenth+rows) {
			return fmt.Errorf("after %d rows the reader saw %d debits and %d credits", seen.Load(), sums[0], sums[1])
		}
		seen.Store(count)
		reads.Add(1)
		return err
	})
	commit := func(after, count int64) {
		insert := fmt.Sprintf("SELECT %d + i, 1, CONCAT(IF(i > %d, 'the second half of ', 'the first half of '), %%q) FROM ", after, count/4)
		numbers := series(int(count / 2))
		source.exec("BEGIN; INSERT INTO debits " + fmt.Sprintf(insert, "debits") + numbers + "; INSERT INTO credits " + fmt.Sprintf(insert, "credits") + numbers + "; COMMIT")
	}
	awaitSeen := func(want int64) {
		before := reads.Load()
		h.watchFor(fmt.Sprint("the reader to see ", want, " rows"), func() bool { return reads.Load() > before+1 && seen.Load() == want })
	}

	commit(0, tenth)
	awaitSeen(tenth)
	smallPeak := peakMemory(t, h.statusOf(v).PID)
	h.eval("wait f\nstop f")
	commit(tenth, rows)
	var largePeak int
	killWhen := func(what string, reached func(*trap) bool) {
		held := toTarget.relay.hold("the second half of credits")
		h.start(v)
		h.killWhen(func() {
			h.watchFor(what, func() bool { return reached(held) })
			largePeak = max(largePeak, peakMemory(t, h.statusOf(v).PID))
		}, v)
		toTarget.relay.trap.Store(nil)
		close(held.released)
		awaitSeen(tenth)
	}
	const leastRowBytes = 30
	halfRead := toSource.relay.answered.Load() + rows/2*leastRowBytes
	killWhen("half of the transaction to be read", func(*trap) bool { return toSource.relay.answered.Load() > halfRead })
	killWhen("the transaction to be written", func(held *trap) bool { return await.IsClosed(held.caught) })
	started := time.Now()
	h.start(v)
	awaitSeen(tenth + rows)
	h.catchUp(v)
	largePeak = max(largePeak, peakMemory(t, h.statusOf(v).PID))
	t.Logf("peak memory: %d MB for %d rows, and %d MB for %d; the last start took %v to show them; %d reads",
		smallPeak, tenth, largePeak, rows, time.Since(started).Round(time.Millisecond), reads.Load())
	if largePeak > 3*smallPeak {
		t.Error("the memory grows with the transaction")
	}
}

// peakMemory is the most megabytes that a process has had resident, or 0 where there is no /proc.
func peakMemory(t testing.TB, pid int) int {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err != nil {
		return 0
	}
	kilobytes, err := strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	expect.NoError(t, err)
	return kilobytes >> 10
}
