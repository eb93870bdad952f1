package engine

import (
	"slices"
	"sync"
	"sync/atomic"
)

// scriptWorkers lists the goroutines that are running scripts, oldest first.
type scriptWorkers struct {
	mu      sync.Mutex
	workers []*scriptWorker
}

type scriptWorker struct {
	in     *input
	method string
	row    atomic.Pointer[unit]
}

func (s *scriptWorkers) enter(worker *scriptWorker) (leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.workers = append(s.workers, worker)
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.workers = slices.DeleteFunc(s.workers, func(other *scriptWorker) bool { return other == worker })
	}
}

// RunningScript names a row and the script that is working on it, or is empty.
func (e *Engine) RunningScript() string {
	e.scripts.mu.Lock()
	defer e.scripts.mu.Unlock()
	for _, worker := range e.scripts.workers {
		if u := worker.row.Load(); u != nil {
			return worker.in.describe(u.key) + ": " + worker.method
		}
	}
	return ""
}
