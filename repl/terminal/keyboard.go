package terminal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"time"

	"github.com/muesli/cancelreader"
)

const (
	// burstGap is the silence that ends a burst of input, such as a key's escape
	// sequence. pasteGap is the same for a paste whose end mark is still to come.
	burstGap = 20 * time.Millisecond
	pasteGap = 2 * time.Second

	pasteStart = "\x1b[200~"
	pasteEnd   = "\x1b[201~"
)

// alarms end a wait for input, with errRedraw and errLearned. Either may be nil.
type alarms struct {
	redraw  <-chan os.Signal
	learned <-chan struct{}
}

var (
	errRedraw  = errors.New("the screen has changed")
	errLearned = errors.New("there are new suggestions")
)

// keyboard queues a terminal's input. In the queue every line ends with "\n",
// the marks of a bracketed paste are gone, and a pasted tab is literalTab.
type keyboard struct {
	reader     cancelreader.CancelReader
	chunks     chan []byte // closed when the terminal has gone
	closed     chan struct{}
	interrupts <-chan os.Signal

	queue   []byte
	partial []byte // what may be the start of a paste mark
	pasting bool
	afterCR bool
	// marked means that the last burst held a bracketed paste.
	marked bool
}

func newKeyboard(in *os.File, interrupts <-chan os.Signal) (*keyboard, error) {
	reader, err := cancelreader.NewReader(in)
	if err != nil {
		return nil, err
	}
	k := &keyboard{reader: reader, chunks: make(chan []byte), closed: make(chan struct{}), interrupts: interrupts}
	go k.pump(in)
	return k, nil
}

func (k *keyboard) pump(in *os.File) {
	defer close(k.chunks)
	defer k.reader.Close()
	for {
		chunk := make([]byte, 4096)
		n, err := k.reader.Read(chunk)
		if errors.Is(err, io.EOF) && Is(in) {
			chunk[0], n = ctrlD, 1 // the kernel took the key; the terminal is still there
		} else if err != nil {
			return
		}
		select {
		case k.chunks <- chunk[:n]:
		case <-k.closed:
			return
		}
	}
}

func (k *keyboard) close() {
	close(k.closed)
	k.reader.Cancel()
}

// wait blocks until more input is queued.
func (k *keyboard) wait(ctx context.Context, alarm alarms) error {
	select {
	case chunk, open := <-k.chunks:
		if !open {
			return io.EOF
		}
		k.afterCR, k.marked = false, false // CR LF is one line end only within a burst
		k.add(chunk)
		if len(chunk) > 1 || len(k.partial) > 0 {
			k.gather()
		}
		return nil
	case <-k.interrupts:
		k.discard()
		return ErrInterrupted
	case <-alarm.redraw:
		return errRedraw
	case <-alarm.learned:
		return errLearned
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// gather queues the rest of a burst.
func (k *keyboard) gather() {
	for k.receive() {
	}
	k.queue, k.partial, k.pasting = append(k.queue, k.partial...), nil, false
}

func (k *keyboard) receive() bool {
	gap := burstGap
	if k.pasting {
		gap = pasteGap
	}
	select {
	case chunk, open := <-k.chunks:
		k.add(chunk)
		return open
	case <-time.After(gap):
		return false
	}
}

func (k *keyboard) add(chunk []byte) {
	for _, b := range chunk {
		k.partial = append(k.partial, b)
		switch text := string(k.partial); {
		case text == pasteStart || text == pasteEnd:
			k.pasting, k.marked, k.partial = text == pasteStart, true, nil
		case !bytes.HasPrefix([]byte(pasteStart), k.partial) && !bytes.HasPrefix([]byte(pasteEnd), k.partial):
			k.release()
		}
	}
}

// release queues the bytes that turned out to be no paste mark.
func (k *keyboard) release() {
	held := k.partial
	k.partial = nil
	if last := len(held) - 1; last > 0 && held[last] == escape {
		held, k.partial = held[:last], []byte{escape}
	}
	for _, b := range held {
		switch {
		case b == '\n' && k.afterCR:
		case b == '\r':
			k.queue = append(k.queue, '\n')
		case b == '\t' && k.pasting:
			k.queue = append(k.queue, literalTab...)
		default:
			k.queue = append(k.queue, b)
		}
		k.afterCR = b == '\r'
	}
}

func (k *keyboard) idle() bool { return len(k.queue) == 0 }

func (k *keyboard) discard() { k.queue, k.partial, k.pasting = nil, nil, false }

// setAside hides the queue until restore is called.
func (k *keyboard) setAside() (restore func()) {
	aside := k.queue
	k.queue = nil
	return func() { k.queue = append(aside, k.queue...) }
}
