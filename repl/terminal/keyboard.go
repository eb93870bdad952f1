package terminal

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"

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

// hideQueue hides the queue until restore is called.
func (k *keyboard) hideQueue() (restore func()) {
	aside := k.queue
	k.queue = nil
	return func() { k.queue = append(aside, k.queue...) }
}

const (
	ctrlD  = 0x04
	escape = 0x1b

	altEnter = "\x1b\n"

	// literalTab stands for a tab that is text rather than a key. It is a Unicode noncharacter.
	literalTab = "\uFDD0"
)

func isControl(r rune) bool { return r < ' ' || r == 0x7f }

func isEditingKey(r rune) bool { return r != '\t' && isControl(r) }

func withTabs(text string) string { return strings.ReplaceAll(text, literalTab, "\t") }

// takeLine takes the next line if all of it is queued and it needs no editing.
func (k *keyboard) takeLine() (string, bool) {
	line, rest, whole := bytes.Cut(k.queue, []byte{'\n'})
	if !whole || bytes.ContainsFunc(line, isEditingKey) {
		return "", false
	}
	k.queue = rest
	return withTabs(string(line)), true
}

// ahead gives the queued line that follows n others.
func (k *keyboard) ahead(n int) (string, bool) {
	if k.idle() && n == 0 {
		k.gather()
	}
	for line := range bytes.Lines(k.queue) {
		n--
		if n < 0 {
			return withTabs(strings.TrimSuffix(string(line), "\n")), true
		}
	}
	return "", false
}

// cookedLine takes a line that the kernel has edited.
func (k *keyboard) cookedLine(ctx context.Context) (string, error) {
	for {
		end := bytes.IndexAny(k.queue, "\n\x04")
		if end < 0 {
			if err := k.wait(ctx, alarms{}); err != nil {
				return "", err
			}
			continue
		}
		line, key := string(k.queue[:end]), k.queue[end]
		k.queue = k.queue[end+1:]
		if key == ctrlD && line == "" {
			return "", io.EOF
		}
		return withTabs(line), nil
	}
}

// nextKey takes one control key, one escape sequence, or a run of text.
func (k *keyboard) nextKey(ctx context.Context, alarm alarms) (string, error) {
	for keyLength(k.queue) == 0 {
		if err := k.wait(ctx, alarm); err != nil {
			return "", err
		}
	}
	n := keyLength(k.queue)
	key := string(k.queue[:n])
	k.queue = k.queue[n:]
	return key, nil
}

// keyLength is the size of the key that starts input, or 0 if more is to come.
func keyLength(input []byte) int {
	end := bytes.IndexFunc(input, isEditingKey)
	switch {
	case len(input) == 0:
		return 0
	case input[0] == escape:
		return sequenceLength(input)
	case end > 1 && input[end] == '\n':
		return end // the tabs of a line that arrived whole were pasted
	case isControl(rune(input[0])):
		return 1
	}
	end = bytes.IndexFunc(input, isControl)
	if end > 0 {
		return end
	}
	return wholeRunes(input)
}

func sequenceLength(input []byte) int {
	switch {
	case bytes.HasPrefix(input, []byte(altEnter)):
		return len(altEnter)
	case len(input) == 1 || input[1] < ' ' || input[1] > 0x7f:
		return 1
	case input[1] != '[' && input[1] != 'O':
		return 2 // Alt and a key
	}
	if final := bytes.IndexFunc(input[2:], func(r rune) bool { return r >= '@' }); final >= 0 {
		return final + 3
	}
	return len(input)
}

// wholeRunes is the length of text without a character that has only partly arrived.
func wholeRunes(text []byte) int {
	for start := len(text) - 1; start >= max(0, len(text)-utf8.UTFMax); start-- {
		if utf8.RuneStart(text[start]) && !utf8.FullRune(text[start:]) {
			return start
		}
	}
	return len(text)
}
