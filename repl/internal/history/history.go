// Package history keeps the statements typed at the prompt, without their secrets.
//
// Each piece of a statement is secret, harmless or loose. A secret is one by its
// place, as the value of a secret option is, or by its looks, as a URI with a
// password is. It is never kept. Loose text, such as that of an assignment, may yet
// be passed on as a secret: it is hidden once variables link its statement to one.
// So a statement with loose text reaches the disk only when the shell ends.
package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"tap/runtime/home"
)

const (
	fileName = "history.jsonl"
	// maxStatementBytes is the longest statement that is kept.
	maxStatementBytes = 64 << 10
)

// History is one shell's view of the home's history: what was there when it
// started, and then its own statements. It is not safe for concurrent use.
type History struct {
	home    *home.Home
	names   Names
	earlier []string
	own     []entry
	options map[string]bool
}

// Names is what history asks the language.
type Names interface {
	// Declared reports whether name is one of the flow language's own functions or methods.
	Declared(name string) bool
	// Builtin reports whether name has a value that no statement gave it.
	Builtin(name string) bool
	// Variable reports whether a statement has given name a value.
	Variable(name string) bool
}

type entry struct {
	statement
	at time.Time
	// waiting means that it is to be written when the shell ends.
	waiting bool
}

// Open reads the home's history. With an error it still gives one that works.
func Open(h *home.Home, names Names) (*History, error) {
	opened := &History{home: h, names: names, options: secretByOption(h.Drivers())}
	var err error
	opened.earlier, err = read(opened.path())
	return opened, err
}

func (h *History) path() string { return filepath.Join(h.home.Dir(), fileName) }

// Form is what a statement reads as.
type Form uint8

// In a Malformed statement a secret cannot be told for certain, so it stays off the disk.
const (
	Malformed Form = iota
	Code
	Command
)

// Add records a statement before it runs.
func (h *History) Add(text string, form Form) error {
	text = strings.TrimRight(text, " \t\n")
	if len(h.own) > 0 && h.own[len(h.own)-1].text == text {
		return nil
	}
	e := entry{statement: classify(text, form, h.names, h.options), at: time.Now().UTC()}
	if len(text) > maxStatementBytes {
		e.text, e.parts, form = "", nil, Malformed // its variables may still link others to a secret
	}
	e.waiting = form != Malformed && e.hasLooseText()
	h.own = append(h.own, e)
	if form == Malformed || e.waiting {
		return nil
	}
	return write(h.path(), record{version, e.at, e.redacted(false, nil)})
}

// Entries lists the statements, oldest first.
func (h *History) Entries() []string {
	return slices.DeleteFunc(slices.Concat(h.earlier, h.redacted()), func(text string) bool { return text == "" })
}

// Close writes the statements that have waited.
func (h *History) Close() error {
	var records []record
	for i, text := range h.redacted() {
		if h.own[i].waiting {
			records = append(records, record{version, h.own[i].at, text})
		}
	}
	if records == nil {
		return nil
	}
	return write(h.path(), records...)
}

func (h *History) redacted() []string {
	linked, saved := h.linkedToSecrets(), savedSecrets(h.home)
	texts := make([]string, len(h.own))
	for i, e := range h.own {
		texts[i] = e.redacted(linked[i], saved)
	}
	return texts
}

// linkedToSecrets marks each statement that shares a variable with a secret, directly or through others.
func (h *History) linkedToSecrets() []bool {
	var suspects []string
	users := map[string][]int{}
	for i, e := range h.own {
		suspects = append(suspects, e.suspects...)
		for _, name := range e.variables {
			users[name] = append(users[name], i)
		}
	}
	linked := make([]bool, len(h.own))
	for n := 0; n < len(suspects); n++ {
		for _, i := range users[suspects[n]] {
			if !linked[i] {
				linked[i], suspects = true, append(suspects, h.own[i].variables...)
			}
		}
		delete(users, suspects[n])
	}
	return linked
}

const (
	version = 1
	// maxFileBytes bounds the file. One that would pass it keeps its newer half.
	maxFileBytes = 1 << 20
	// lockWait bounds the wait for a shell that was suspended while it wrote.
	lockWait, lockRetry = 2 * time.Second, 5 * time.Millisecond
)

// record is one line of the file. Lines are not quite in order of time; see [History].
type record struct {
	Version int       `json:"version"`
	At      time.Time `json:"at"`
	Text    string    `json:"text"`
}

// read gives the statements in order of time. It passes over a line that is torn, or of a newer version.
func read(path string) ([]string, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	var records []record
	for line := range bytes.Lines(data) {
		var r record
		if json.Unmarshal(line, &r) == nil && r.Version == version {
			records = append(records, r)
		}
	}
	slices.SortStableFunc(records, func(a, b record) int { return a.At.Compare(b.At) })
	texts := make([]string, len(records))
	for i, r := range records {
		texts[i] = r.Text
	}
	return texts, nil
}

// write appends records, under a lock that all shells share.
func write(path string, records ...record) error {
	var lines []byte
	for _, r := range records {
		line, err := json.Marshal(r)
		if err != nil {
			return err
		}
		// With the line end first, a write that was cut short spoils only itself.
		lines = append(append(lines, '\n'), line...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	lock := flock.New(path+".lock", flock.SetPermissions(home.FileMode))
	if _, err := lock.TryLockContext(ctx, lockRetry); errors.Is(err, context.DeadlineExceeded) {
		return errors.New("another shell holds " + lock.Path())
	} else if err != nil {
		return err
	}
	defer lock.Close()
	return extend(path, lines)
}

func extend(path string, lines []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, home.FileMode)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Size()+int64(len(lines)) <= maxFileBytes {
		_, err := file.Write(lines)
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	data = append(data, lines...)
	newer := data[max(0, len(data)-maxFileBytes/2):]
	return home.Replace(path, newer[max(0, bytes.IndexByte(newer, '\n')):])
}
