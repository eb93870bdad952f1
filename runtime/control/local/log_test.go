package local

import (
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"gopkg.in/natefinch/lumberjack.v2"

	"tap/internal/expect"
)

func TestLastLinesCountsFromTheEnd(t *testing.T) {
	for count, want := range map[int]string{0: "", 1: "c\n", 2: "\nc\n", 9: "a\n\nc\n", -1: "a\n\nc\n"} {
		if got := lastLines([]byte("a\n\nc\n"), count); string(got) != want {
			t.Errorf("the last %d lines are %q, want %q", count, got, want)
		}
	}
}

func TestFollowingALogLosesNoLineToRotation(t *testing.T) {
	path := filepath.Join(t.TempDir(), logFile)
	log := &rotatingLog{Logger: lumberjack.Logger{Filename: path}}
	defer log.Close()
	defer func() { expect.NoError(t, debug.SetCrashOutput(nil, debug.CrashOptions{})) }()
	write := func(line string) {
		_, err := io.WriteString(log, line)
		expect.NoError(t, err)
	}
	tail := &logTail{path: path}
	defer tail.close()
	var followed strings.Builder

	expect.NoError(t, tail.copyNew(&followed))
	write("one\n")
	expect.NoError(t, tail.copyNew(&followed))
	write("two\n")
	expect.NoError(t, log.Rotate())
	write("three\n")
	expect.NoError(t, tail.copyNew(&followed))
	expect.NoError(t, tail.copyNew(&followed))

	if got := followed.String(); got != "one\ntwo\nthree\n" {
		t.Errorf("followed %q", got)
	}
	if newest, _ := os.Stat(path); !os.SameFile(newest, log.crashFile) {
		t.Error("a crash would go to the rotated file")
	}
}
