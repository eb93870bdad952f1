package control

import (
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"strings"
	"testing"

	"gopkg.in/natefinch/lumberjack.v2"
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
	defer func() { must(t, debug.SetCrashOutput(nil, debug.CrashOptions{})) }()
	write := func(line string) {
		_, err := io.WriteString(log, line)
		must(t, err)
	}
	tail := &logTail{path: path}
	defer tail.close()
	var followed strings.Builder

	must(t, tail.copyNew(&followed))
	write("one\n")
	must(t, tail.copyNew(&followed))
	write("two\n")
	must(t, log.Rotate())
	write("three\n")
	must(t, tail.copyNew(&followed))
	must(t, tail.copyNew(&followed))

	if got := followed.String(); got != "one\ntwo\nthree\n" {
		t.Errorf("followed %q", got)
	}
	if newest, _ := os.Stat(path); !os.SameFile(newest, log.crashFile) {
		t.Error("a crash would go to the rotated file")
	}
}
