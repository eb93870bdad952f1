package testserver

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"tap/internal/poll"
)

// supervise runs its arguments, and kills their process group when standard
// input closes. So no server outlives a test process that panics or is killed.
const supervise = `exec 3<&0; (read -r _ <&3; kill -KILL 0) & exec "$@"`

// logEnd is how many bytes an error shows from each end of a log. A stack trace may follow the cause.
const logEnd = 3000

// server is a database server with a temporary folder and a loopback port.
type server struct {
	dir     string
	address string
	command []string
	// ready fails until the server can be used.
	ready func(ctx context.Context, address string) error
	// startLimit, unless it is zero, is how long that may take in place of [poll.Deadline].
	startLimit time.Duration
	// shutDown ends the server cleanly, whatever its clients are doing. abort, if
	// set, ends at once a server whose children leave its process group.
	shutDown, abort os.Signal
	attributes      syscall.SysProcAttr
	// parts are the servers behind this one, which go with it.
	parts []*server

	process  *os.Process
	lifeline io.Closer
	exited   chan struct{}
}

func newServer() (*server, error) {
	address, err := reserveAddress()
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "tap-server-")
	return &server{dir: dir, address: address, shutDown: syscall.SIGTERM}, err
}

// start launches the server and waits until it is ready. If that fails, it
// removes the server.
func (s *server) start() error {
	logPath := filepath.Join(s.dir, "server.log")
	err := s.launch(logPath)
	if err == nil {
		err = s.awaitReady()
	}
	if err != nil {
		log, _ := os.ReadFile(logPath)
		s.remove()
		if len(log) > 2*logEnd {
			log = slices.Concat(log[:logEnd], []byte("\n...\n"), log[len(log)-logEnd:])
		}
		return fmt.Errorf("start %s: %w\n%s", s.command[0], err, log)
	}
	return nil
}

func (s *server) launch(logPath string) error {
	log, err := os.Create(logPath)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("sh", append([]string{"-c", supervise, "sh"}, s.command...)...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = &s.attributes
	cmd.SysProcAttr.Setpgid = true
	lifeline, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	s.process, s.lifeline, s.exited = cmd.Process, lifeline, exited
	go func() {
		_ = cmd.Wait() // the log says more than the exit status
		close(exited)
	}()
	return nil
}

func (s *server) awaitReady() error {
	deadline := time.After(cmp.Or(s.startLimit, poll.Deadline))
	for {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		err := s.ready(ctx, s.address)
		cancel()
		if err == nil {
			return nil
		}
		select {
		case <-s.exited:
			return errors.New("the server exited")
		case <-deadline:
			return err
		case <-time.After(50 * time.Millisecond):
		}
	}
}

// restart shuts the server down cleanly, and starts it on the same port and data.
func (s *server) restart() error {
	if s == nil {
		return errors.New("only a private server may be restarted")
	}
	if err := s.process.Signal(s.shutDown); err != nil {
		return err
	}
	<-s.exited
	return s.start()
}

// remove kills the server and deletes its data.
func (s *server) remove() {
	if s.process != nil {
		if s.abort != nil && s.process.Signal(s.abort) == nil {
			<-s.exited
		}
		_ = s.lifeline.Close()
		<-s.exited
	}
	_ = os.RemoveAll(s.dir)
	for _, part := range s.parts {
		part.remove()
	}
}
