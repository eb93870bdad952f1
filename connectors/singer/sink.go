package singer

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"tap/connectors/singer/protocol"
)

const (
	// echoWait is how long a target has to echo a state before its input is closed.
	echoWait = time.Second
	// closeWait is how long a target with nothing owed may take to exit.
	closeWait = 5 * time.Second
)

// sink runs a target whenever there is something to write.
type sink struct {
	*program
	life     context.Context
	kill     context.CancelFunc
	echoWait time.Duration

	turn    *semaphore.Weighted
	running *targetRun
	// failure is final: after it, nobody knows which writes the target has kept.
	failure error
}

// targetRun is one run of a target.
type targetRun struct {
	*process
	stdin  *os.File
	writer *protocol.Writer
	// declared has the table whose schema each stream last got.
	declared map[string]*target
	// echoes has the last line of output that holds mark, as each state does.
	mark      string
	echoes    chan string
	flushes   int
	unflushed bool
}

func newSink(p *program) *sink {
	life, kill := context.WithCancel(context.Background())
	return &sink{program: p, life: life, kill: kill, echoWait: echoWait, turn: semaphore.NewWeighted(1)}
}

// use runs one step at a time. The end of ctx in the midst of one ends the target.
func (s *sink) use(ctx context.Context, step func() error) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	if s.failure != nil {
		return s.failure
	}
	defer context.AfterFunc(ctx, s.kill)()
	s.failure = step()
	if s.failure != nil && ctx.Err() != nil {
		s.failure = ctx.Err()
	}
	return s.failure
}

// write gives send a running target.
func (s *sink) write(ctx context.Context, send func(*targetRun) error) error {
	return s.use(ctx, func() (err error) {
		if r := s.running; r != nil && !r.unflushed && r.hasExited() {
			if err := s.finish(); err != nil {
				return err
			}
		}
		if s.running == nil {
			if s.running, err = s.startTarget(); err != nil {
				return err
			}
		}
		s.running.unflushed = true
		if send(s.running) != nil || s.running.writer.Flush() != nil {
			return s.endedEarly()
		}
		return nil
	})
}

func (s *sink) startTarget() (*targetRun, error) {
	input, stdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer input.Close()
	r := &targetRun{stdin: stdin, writer: protocol.NewWriter(stdin), declared: map[string]*target{}, mark: uuid.NewString(), echoes: make(chan string, 1)}
	if r.process, err = s.start(s.life, invocation{stdin: input, stdout: &lineWriter{each: r.noteEcho}}); err != nil {
		return nil, errors.Join(err, stdin.Close())
	}
	go func() {
		// This frees a write that is blocked, whoever else holds the pipe.
		<-r.done
		_ = stdin.Close()
	}()
	return r, nil
}

func (r *targetRun) noteEcho(line string) {
	if strings.Contains(line, r.mark) {
		select {
		case <-r.echoes:
		default:
		}
		r.echoes <- line
	}
}

func (r *targetRun) hasExited() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

// flush sends a state of its own making. Many targets echo one only at the end of their input.
func (s *sink) flush() error {
	r := s.running
	if r == nil || !r.unflushed {
		return nil
	}
	r.flushes++
	token := fmt.Sprintf(`"%s/%d"`, r.mark, r.flushes)
	if r.writer.State([]byte(`{"flush":`+token+`}`)) != nil {
		return s.endedEarly()
	}
	for timeout := time.After(s.echoWait); r.unflushed; {
		select {
		case line := <-r.echoes:
			r.unflushed = !strings.Contains(line, token)
		case <-r.done:
			if len(r.echoes) == 0 {
				return s.endedEarly()
			}
		case <-timeout:
			return s.finish()
		}
	}
	return nil
}

// finish closes the target's input, and waits for its exit.
func (s *sink) finish() error {
	r := s.running
	s.running = nil
	_ = r.stdin.Close() // it may be closed already
	<-r.done
	return r.err
}

// endedEarly explains a target that has stopped reading.
func (s *sink) endedEarly() error {
	if err := s.finish(); err != nil {
		return err
	}
	return fmt.Errorf("%s exited before the end of its input, so it may not have kept its last rows", s.name)
}

func (s *sink) close() error {
	defer s.kill()
	defer time.AfterFunc(closeWait, s.kill).Stop()
	_ = s.turn.Acquire(context.Background(), 1) // fails only with its context
	defer s.turn.Release(1)
	s.failure = errors.New("the connection is closed")
	if s.running == nil {
		return nil
	}
	if err := s.finish(); !errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}
