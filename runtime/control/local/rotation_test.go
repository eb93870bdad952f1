package local

import (
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"tap/internal/expect"
	"tap/internal/poll"
	"tap/runtime/home"
)

func TestTheLogRotatesAtItsLimitAndKeepsFewFiles(t *testing.T) {
	defer slog.SetDefault(slog.Default())
	defer func() { expect.NoError(t, debug.SetCrashOutput(nil, debug.CrashOptions{})) }()
	dir := t.TempDir()
	log, closeLog := Folder(dir).openLog()
	defer closeLog()
	const lineBytes, limit = 1 << 18, logMegabytes << 20
	line := strings.Repeat("x", lineBytes)
	for range (oldLogsKept + 2) * limit / lineBytes {
		log.Info(line)
	}
	var files []string
	poll.Until(t, "the oldest logs to be removed", func() bool {
		files, _ = filepath.Glob(filepath.Join(dir, "*")) // the pattern is valid
		return len(files) == oldLogsKept+1
	})
	for _, path := range files {
		info, err := os.Stat(path)
		expect.NoError(t, err)
		if full := info.Size() > limit-2*lineBytes; info.Size() > limit || !full && info.Name() != logFile || info.Mode() != home.FileMode {
			t.Errorf("%s has %d bytes and the mode %v", info.Name(), info.Size(), info.Mode())
		}
	}
}
