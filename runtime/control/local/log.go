package local

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"runtime/debug"
	"time"

	"gopkg.in/natefinch/lumberjack.v2"

	"tap/internal/await"
	"tap/runtime/home"
)

const (
	logMegabytes   = 10
	oldLogsKept    = 3
	followInterval = 100 * time.Millisecond
)

// openLog opens the flow's log, and sends this process's default logger and any crash there too.
func (f Folder) openLog() (log *slog.Logger, closeLog func()) {
	out := &rotatingLog{Logger: lumberjack.Logger{Filename: f.path(logFile), MaxSize: logMegabytes, MaxBackups: oldLogsKept}}
	log = slog.New(slog.NewTextHandler(out, nil))
	slog.SetDefault(log)
	return log, func() { _ = out.Close() }
}

// rotatingLog keeps the runtime's crash output pointed at the newest file. The
// slog handler makes one Write at a time.
type rotatingLog struct {
	lumberjack.Logger
	crashFile fs.FileInfo
}

func (l *rotatingLog) Write(line []byte) (int, error) {
	n, err := l.Logger.Write(line)
	if current, statErr := os.Stat(l.Filename); statErr == nil && !os.SameFile(current, l.crashFile) {
		l.crashFile = current
		err = errors.Join(err, sendCrashesTo(l.Filename))
	}
	return n, err
}

func sendCrashesTo(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, home.FileMode)
	if err != nil {
		return err
	}
	return errors.Join(debug.SetCrashOutput(file, debug.CrashOptions{}), file.Close())
}

func (j job) Logs(ctx context.Context, lines int, follow bool, w io.Writer) error {
	tail := &logTail{path: j.dir.path(logFile)}
	defer tail.close()
	var history bytes.Buffer
	if err := tail.copyNew(&history); err != nil {
		return err
	}
	if _, err := w.Write(lastLines(history.Bytes(), lines)); err != nil || !follow {
		return err
	}
	err := await.Every(ctx, followInterval, func() (bool, error) { return false, tail.copyNew(w) })
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func lastLines(text []byte, count int) []byte {
	if count < 0 {
		return text
	}
	start := len(text)
	for ; count > 0 && start > 0; count-- {
		start = bytes.LastIndexByte(text[:start-1], '\n') + 1
	}
	return text[start:]
}

// logTail reads a log that may not exist yet, and may be rotated.
type logTail struct {
	path string
	file *os.File
}

// copyNew writes what has been logged since the last call. It looks for a newer
// file before it drains the one that it has, so no line falls between them.
func (t *logTail) copyNew(w io.Writer) error {
	newest, err := os.Open(t.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	if t.file == nil {
		t.file = newest
	} else if sameFile(t.file, newest) {
		_ = newest.Close()
	} else {
		_, err = io.Copy(w, t.file)
		t.close()
		t.file = newest
	}
	if err == nil {
		_, err = io.Copy(w, t.file)
	}
	return err
}

func (t *logTail) close() {
	if t.file != nil {
		_ = t.file.Close()
	}
}

func sameFile(a, b *os.File) bool {
	first, _ := a.Stat()
	second, _ := b.Stat()
	return os.SameFile(first, second)
}
