package bench

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"
)

// clockTick is the unit of the times in /proc.
const clockTick = 10 * time.Millisecond

func (l *lab) number(text string) int64 {
	n, err := strconv.ParseInt(text, 10, 64)
	l.must(err)
	return n
}

// pidIn reads a server's pid file.
func (l *lab) pidIn(path string) int {
	text, err := os.ReadFile(path)
	l.must(err)
	return int(l.number(strings.Fields(string(text))[0]))
}

// cpuTime is what the processes and their children, living or not, have used so far.
func (l *lab) cpuTime(pids ...int) (total time.Duration) {
	for _, pid := range pids {
		stat, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			continue // it has ended, and counts towards its parent
		}
		afterName := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
		for _, ticks := range afterName[11:15] { // utime, stime, cutime and cstime
			total += time.Duration(l.number(ticks)) * clockTick
		}
		children, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%[1]d/children", pid))
		for child := range strings.FieldsSeq(string(children)) {
			total += l.cpuTime(int(l.number(child)))
		}
	}
	return total
}

// peakMemory is a living process's highest resident size. The figure that wait
// returns would also count this process, from before the exec.
func (l *lab) peakMemory(pid int) int64 {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	l.must(err)
	_, rest, found := strings.Cut(string(status), "VmHWM:")
	if !found {
		l.Fatalf("process %d has ended", pid)
	}
	return l.number(strings.Fields(rest)[0]) << 10
}
