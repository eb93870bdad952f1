package dataflow

import (
	"runtime"

	"tap/runtime/state"
)

// minChangesPerWorker keeps a small batch on one goroutine.
const minChangesPerWorker = 50

// Workers is how many goroutines share that many changes. Ask once for each batch, as the number of cores may change.
func Workers(changes int) int { return max(1, min(runtime.GOMAXPROCS(0), changes/minChangesPerWorker)) }

// Spread cuts count changes into a stretch for each of their workers, and has those
// work at once, as in [state.Txn.Parallel]. No stretch may write what another reads.
func Spread(txn *state.Txn, workers, count int, work func(worker int, txn *state.Txn, from, to int)) {
	txn.Parallel(workers, func(worker int, fork *state.Txn) { work(worker, fork, worker*count/workers, (worker+1)*count/workers) })
}
