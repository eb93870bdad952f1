package singer

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"tap/internal/poll"
)

const fakeFlag = "--be"

// TestMain also serves as the guard, and as every tap and target.
func TestMain(m *testing.M) {
	RunGuard()
	if len(os.Args) > 2 && os.Args[1] == fakeFlag {
		be(os.Args[2], os.Args[3:])
		return
	}
	// Else each child of a run with -race lingers for a second.
	check(os.Setenv("GORACE", "atexit_sleep_ms=0"))
	m.Run()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func be(role string, arguments []string) {
	switch role {
	case "sleeper":
		signal.Ignore(syscall.SIGTERM)
		appendTo("sleeper", strconv.Itoa(os.Getpid()))
		time.Sleep(2 * poll.Deadline)
	case "host":
		host()
	case "tap":
		noteRun(arguments)
		if arguments[len(arguments)-1] == "--discover" {
			play("discover")
		} else if _, err := os.Stat("properties"); err == nil && slices.Contains(arguments, "--properties") {
			play("properties")
		} else {
			play("sync")
		}
	default:
		noteRun(arguments)
		beTarget(role)
	}
}

// run is what a fake was started with. Files has the contents by flag.
type run struct {
	Arguments []string
	Files     map[string]string
	Modes     string
}

func noteRun(arguments []string) {
	r := run{Arguments: arguments, Files: map[string]string{}}
	for i, argument := range arguments {
		if info, err := os.Stat(argument); err == nil {
			data, err := os.ReadFile(argument)
			check(err)
			r.Files[arguments[i-1]], r.Modes = string(data), r.Modes+info.Mode().String()
		}
	}
	line, err := json.Marshal(r)
	check(err)
	appendTo("runs", string(line))
}

func appendTo(name, line string) {
	file, err := os.OpenFile(name, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600)
	check(err)
	fmt.Fprintln(file, line)
	check(file.Close())
}

// play prints a file's lines, and acts on those that start with "!".
func play(name string) {
	script, err := os.ReadFile(name)
	check(err)
	for line := range strings.Lines(string(script)) {
		switch word, rest, _ := strings.Cut(strings.TrimSpace(line), " "); word {
		case "!say":
			fmt.Fprintln(os.Stderr, rest)
		case "!torn":
			fmt.Print(rest)
		case "!exit":
			status, _ := strconv.Atoi(rest)
			os.Exit(status)
		case "!spawn":
			child := exec.Command(os.Args[0], fakeFlag, "sleeper")
			child.Stdout = os.Stdout
			check(child.Start())
		case "!hang":
			time.Sleep(2 * poll.Deadline)
		default:
			fmt.Print(line)
		}
	}
}

// beTarget keeps its input in "received" by the time that it echoes a state or exits.
func beTarget(manner string) {
	switch manner {
	case "quitter":
		return
	case "deaf":
		time.Sleep(2 * poll.Deadline)
	}
	var held []string
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		var message struct{ Value json.RawMessage }
		check(json.Unmarshal(input.Bytes(), &message))
		if message.Value == nil {
			held = append(held, input.Text())
		} else if manner == "echoer" {
			appendTo("received", strings.Join(held, "\n"))
			held = nil
			fmt.Printf("%s\n", message.Value)
		}
	}
	if manner == "failer" {
		fmt.Fprintln(os.Stderr, "disk full")
		os.Exit(3)
	}
	appendTo("received", strings.Join(held, "\n"))
}
