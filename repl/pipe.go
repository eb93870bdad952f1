package repl

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"tap/connectors"
	"tap/internal/decode"
	"tap/repl/terminal"
	"tap/runtime/script/dialect"
)

const (
	maxLineBytes = dialect.MaxSize
	// pipeGap is how long a complete statement waits for a line that might extend
	// it. A writer that is slower than this is taken to be waiting for the result.
	pipeGap = 100 * time.Millisecond
)

// pipe is input with no person behind it.
type pipe struct {
	lines chan string
	err   error // why lines was closed, if not at the end
	done  chan struct{}
	// whole says that the input is all there, so waiting for a line cannot hang.
	whole  bool
	queued []string
	read   int
}

func openPipe(r io.Reader) *pipe {
	p := &pipe{lines: make(chan string, 64), done: make(chan struct{}), whole: isWhole(r)}
	go p.scan(r)
	return p
}

func isWhole(r io.Reader) bool {
	if file, ok := r.(*os.File); ok {
		info, err := file.Stat()
		return err == nil && info.Mode().IsRegular()
	}
	_, inMemory := r.(io.Seeker)
	return inMemory
}

func (p *pipe) scan(r io.Reader) {
	defer close(p.lines)
	scanner := bufio.NewScanner(decode.UTF8(r))
	scanner.Buffer(nil, maxLineBytes)
	number := 1
	for ; scanner.Scan(); number++ {
		select {
		case p.lines <- scanner.Text():
		case <-p.done:
			return
		}
	}
	if p.err = scanner.Err(); errors.Is(p.err, bufio.ErrTooLong) {
		p.err = connectors.WithRemedy(fmt.Errorf("line %d is longer than %d MB", number, maxLineBytes>>20), "split it into shorter statements")
	}
}

func (p *pipe) close() { close(p.done) }

func (p *pipe) nextLineNumber() int { return p.read + 1 }

func (p *pipe) readLine(ctx context.Context, _ bool) (string, error) {
	line, arrived := p.ahead(ctx, 0, true)
	switch {
	case ctx.Err() != nil:
		return "", context.Cause(ctx)
	case arrived:
		p.queued, p.read = p.queued[1:], p.read+1
		return line, nil
	case p.err != nil:
		return "", fmt.Errorf("read input: %w", p.err)
	}
	return "", io.EOF
}

func (p *pipe) ahead(ctx context.Context, n int, unfinished bool) (string, bool) {
	var silence <-chan time.Time
	if !unfinished && !p.whole {
		silence = time.After(pipeGap)
	}
	for len(p.queued) <= n {
		select {
		case line, open := <-p.lines:
			if !open {
				return "", false
			}
			p.queued = append(p.queued, line)
		case <-silence:
			return "", false
		case <-ctx.Done():
			return "", false
		}
	}
	return p.queued[n], true
}

func (*pipe) remember(string) {}

func (*pipe) run(ctx context.Context, statement func(context.Context) error) error {
	return statement(ctx)
}

// confirm takes the next line as the answer, if it is one.
func (p *pipe) confirm(ctx context.Context, _ string) (bool, error) {
	next, _ := p.ahead(ctx, 0, false)
	yes, isAnswer := terminal.Answer(next)
	if !isAnswer {
		return false, errNobodyToAsk
	}
	_, err := p.readLine(ctx, false)
	return yes, err
}

func (*pipe) handleError(error) bool { return false }
