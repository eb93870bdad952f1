package terminal

import (
	"bytes"
	"context"
	"io"
	"strings"
	"unicode/utf8"
)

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
		if n--; n < 0 {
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
	if end = bytes.IndexFunc(input, isControl); end > 0 {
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
