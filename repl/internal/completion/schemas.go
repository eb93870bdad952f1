package completion

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"tap/connectors"
)

const (
	fetchTimeout = 10 * time.Second
	// freshFor is how long an answer is used without asking again, while no statement runs.
	freshFor = time.Minute
)

// Schemas caches the tables and columns of data sources. Its readers never wait:
// they give what is known, and have the rest fetched in the background.
type Schemas struct {
	connect  func(ctx context.Context, dataSource string) (connectors.Conn, error)
	ctx      context.Context
	cancel   context.CancelFunc
	learned  chan struct{}
	fetching sync.WaitGroup

	mu      sync.Mutex
	answers map[question]*answer
	expired time.Time
}

// question asks for a table's columns, or with no table for the list of them.
type question struct{ dataSource, table string }

type answer struct {
	tables  []string
	columns []connectors.Column
	err     error
	// asked is when the last fetch that has ended began. It is zero until one has.
	asked time.Time
	busy  bool
}

// NewSchemas makes an empty cache, which connects only when it is asked something.
func NewSchemas(connect func(ctx context.Context, dataSource string) (connectors.Conn, error)) *Schemas {
	ctx, cancel := context.WithCancel(context.Background())
	return &Schemas{connect: connect, ctx: ctx, cancel: cancel, learned: make(chan struct{}, 1), answers: map[question]*answer{}}
}

// Learned signals the end of a fetch.
func (s *Schemas) Learned() <-chan struct{} { return s.learned }

// Expire has each answer fetched again at its next use.
func (s *Schemas) Expire() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.expired = time.Now()
}

// Close ends the fetches, and with them any program that a connector has started.
func (s *Schemas) Close() {
	s.cancel()
	s.fetching.Wait()
}

func (s *Schemas) ask(q question) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	known := s.answers[q]
	if known == nil {
		known = &answer{}
		s.answers[q] = known
	}
	if now := time.Now(); !known.busy && (known.asked.Before(s.expired) || now.Sub(known.asked) > freshFor) {
		known.busy = true
		s.fetching.Go(func() { s.store(known, s.fetch(q), now) })
	}
	return *known
}

func (s *Schemas) store(known *answer, fetched answer, asked time.Time) {
	s.mu.Lock()
	*known, known.asked = fetched, asked
	s.mu.Unlock()
	select {
	case s.learned <- struct{}{}:
	default:
	}
}

func (s *Schemas) fetch(q question) (a answer) {
	// A panic here would end the process behind the editor's back, with the terminal raw.
	defer func() {
		if failure := recover(); failure != nil {
			a = answer{err: fmt.Errorf("%s: the connector failed: %v", q.dataSource, failure)}
		}
	}()
	ctx, cancel := context.WithTimeout(s.ctx, fetchTimeout)
	defer cancel()
	if a.err = s.read(ctx, q, &a); a.err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		a.err = fmt.Errorf("%s: no answer within %s", q.dataSource, fetchTimeout)
	}
	return a
}

func (s *Schemas) read(ctx context.Context, q question, into *answer) error {
	conn, err := s.connect(ctx, q.dataSource)
	if err != nil {
		return err
	}
	defer conn.Close()
	if q.table == "" {
		into.tables, err = conn.Tables(ctx)
		return err
	}
	table, err := conn.Describe(ctx, q.table)
	into.columns = table.Columns
	return err
}
