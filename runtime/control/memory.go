package control

import (
	"context"
	"fmt"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
)

const (
	memoryVariable  = "TAP_MAX_MEMORY_MB"
	defaultMemoryMB = 2048
	leastMemoryMB   = 128
	memoryInterval  = 100 * time.Millisecond
)

// watchMemory reports once if the heap outgrows its limit, which it returns in
// megabytes. Neither script engine can bound its own memory, or be interrupted
// inside a built-in function, so the limit is the process's.
func watchMemory(ctx context.Context) (exceeded <-chan int, err error) {
	megabytes := defaultMemoryMB
	if text := os.Getenv(memoryVariable); text != "" {
		if megabytes, err = strconv.Atoi(text); err != nil || megabytes < leastMemoryMB || megabytes > 1<<30 {
			return nil, fmt.Errorf("%s is %q: want a number of megabytes, from %d", memoryVariable, text, leastMemoryMB)
		}
	}
	limit := int64(megabytes) << 20
	// The collector works harder from here on, so that garbage never counts.
	debug.SetMemoryLimit(min(limit*3/4, debug.SetMemoryLimit(-1)))
	over := make(chan int, 1)
	go func() {
		heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for ticks := time.Tick(memoryInterval); ctx.Err() == nil; <-ticks {
			if metrics.Read(heap); heap[0].Value.Uint64() > uint64(limit) {
				over <- megabytes
				return
			}
		}
	}()
	return over, nil
}

// paceCollector lets the heap of a flow with lookups grow less than the usual
// twofold. Most of that is the store's buffers, which cost nothing to scan.
func paceCollector(flow graph.Flow) {
	const growthPercent = 70
	if flow.HasLookup() && os.Getenv("GOGC") == "" {
		debug.SetGCPercent(growthPercent)
	}
}

// abandonedError ends a process whose engine is still running. Whatever that
// had not committed is repeated by the next start.
type abandonedError struct{ error }

func (p *process) errMemory(megabytes int) error {
	cause, remedy := fmt.Errorf("the flow needs more than %d MB of memory", megabytes), "look for a huge row or joined document"
	if script := p.engine.RunningScript(); script != "" {
		cause, remedy = fmt.Errorf("%s: %w", script, cause), "mend the script and save(keep_progress=True)"
	}
	return abandonedError{connectors.WithRemedy(cause, "%s, or start the flow with a higher %s", remedy, memoryVariable)}
}
