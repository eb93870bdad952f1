package file

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"unicode/utf8"

	"tap/connectors"
	"tap/internal/decode"
)

// maxLineBytes bounds a line, and a CSV row of several lines.
const maxLineBytes = 64 << 20

const byteOrderMark = "\ufeff"

var errTooLong = errors.New("the row is longer than the limit of 64 MB")

// lines splits a file at LF, CRLF or CR.
type lines struct {
	reader *bufio.Reader
	ended  func() error
	// isDecoded is false where bytes are passed on as they are.
	isDecoded bool
	// dropsTail leaves out a last line that has no line end.
	dropsTail bool
	buffer    []byte
	// number, end and offset describe the last line read: its place from 1, its
	// line end, and the bytes up to the next.
	number int
	end    string
	offset int64
}

func rawLines(ctx context.Context, r io.Reader) *lines {
	return &lines{reader: bufio.NewReaderSize(r, 32<<10), ended: ctx.Err}
}

func decodedLines(ctx context.Context, r io.Reader, s settings) *lines {
	l := rawLines(ctx, decode.Reader(r, s.unmarked()))
	l.isDecoded = true
	return l
}

// next gives a line without its line end, or io.EOF.
func (l *lines) next() (string, error) {
	if err := l.fill(); err != nil {
		return "", err
	}
	l.number++
	l.offset += int64(len(l.buffer) + len(l.end))
	if len(l.buffer) > maxLineBytes {
		return "", atLine(l.number, errTooLong)
	}
	if l.isDecoded && !utf8.Valid(l.buffer) {
		return "", l.fault(l.number, errNotUTF8())
	}
	return string(l.buffer), nil
}

func (l *lines) fill() error {
	l.buffer, l.end = l.buffer[:0], ""
	for l.end == "" && len(l.buffer) <= maxLineBytes {
		if err := l.ended(); err != nil {
			return err
		}
		if _, err := l.reader.Peek(1); errors.Is(err, io.EOF) && len(l.buffer) > 0 && !l.dropsTail {
			return nil
		} else if err != nil {
			return err
		}
		chunk, _ := l.reader.Peek(min(l.reader.Buffered(), 4096))
		if i := bytes.IndexByte(chunk, '\n'); i >= 0 {
			chunk, l.end = chunk[:i], "\n"
		}
		if i := bytes.IndexByte(chunk, '\r'); i >= 0 {
			chunk, l.end = chunk[:i], "\r"
		}
		l.buffer = append(l.buffer, chunk...)
		_, _ = l.reader.Discard(len(chunk) + len(l.end)) // all of it is buffered
	}
	if following, _ := l.reader.Peek(1); l.end == "\r" && string(following) == "\n" {
		_, _ = l.reader.Discard(1)
		l.end = "\r\n"
	}
	return nil
}

func errNotUTF8() error { return wrongEncoding(errors.New("the text is not valid utf-8")) }

func wrongEncoding(cause error) error {
	return connectors.WithRemedy(cause, `save the file as UTF-8, or set the option encoding, such as "windows-1252" or "utf-16le"`)
}

// fault places a cause in the row that was just read. If that breaks off at the
// end of the file, its writer may yet finish it.
func (l *lines) fault(line int, cause error) error {
	if l.end == "" {
		return connectors.Transient(atLine(line, cause))
	}
	return atLine(line, cause)
}

func atLine(line int, cause error) error { return fmt.Errorf("line %d: %w", line, markClips(cause)) }

// quoted matches what clip gives, and says if it is the name of a column.
var quoted = regexp.MustCompile(`(column )?("(?:[^"\\]|\\.)*")`)

// markClips marks each text that an error quotes from a file, apart from its remedy.
func markClips(err error) error {
	cause, _, _ := strings.Cut(err.Error(), "\n")
	for _, match := range quoted.FindAllStringSubmatch(cause, -1) {
		if match[1] == "" {
			err = connectors.Quoting(err, match[2])
		}
	}
	return err
}

// clip quotes the start of a text for a message.
func clip(text string) string {
	const most = 60
	if utf8.RuneCountInString(text) > most {
		return fmt.Sprintf("%.*q…", most, text)
	}
	return fmt.Sprintf("%q", text)
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }
