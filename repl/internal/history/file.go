package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"tap/runtime/home"
)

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
