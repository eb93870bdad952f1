package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"
	"time"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/home"
)

const (
	protocolVersion = 1
	// maxSocketPath is the most that macOS takes. Linux takes four bytes more.
	maxSocketPath   = 103
	maxRequestBytes = 64 << 10
)

// The operations that a flow's process answers beside those on its state. A connection carries one.
const (
	opStatus  = "status"
	opStop    = "stop"
	opWait    = "wait"
	opRestart = "restart"
)

// errNoAnswer means that no process took the request, or that it exited before it replied.
var errNoAnswer = errors.New("the flow's process does not answer")

type request struct {
	Version int `json:"version"`
	control.Request
}

type response struct {
	Report report `json:"report"`
	control.Response
	Error string `json:"error,omitempty"`
}

// withSocketPath calls use with a path to the socket that fits in a socket
// address. In a deep home, that path leads through a short-lived link. The link
// is under /tmp, because $TMPDIR can be too deep as well.
func (f Folder) withSocketPath(use func(path string) error) error {
	if path := f.path(socketFile); len(path) <= maxSocketPath {
		return use(path)
	}
	private, err := os.MkdirTemp("/tmp", "tap-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private)
	link := filepath.Join(private, "flow")
	if err := os.Symlink(string(f), link); err != nil {
		return err
	}
	return use(filepath.Join(link, socketFile))
}

// listen replaces the socket that the last owner left.
func (f Folder) listen() (listener *net.UnixListener, err error) {
	if err := os.Remove(f.path(socketFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	err = f.withSocketPath(func(path string) (err error) {
		listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
		return err
	})
	if err != nil {
		return nil, err
	}
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(f.path(socketFile), home.FileMode); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

// ask sends one request to the flow's process.
func (f Folder) ask(ctx context.Context, question control.Request) (answer response, err error) {
	err = f.withSocketPath(func(path string) error {
		if err := exchange(ctx, path, request{protocolVersion, question}, &answer); err != nil {
			return fmt.Errorf("%w: %w", errNoAnswer, err)
		}
		return nil
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return answer, ctx.Err()
	case answer.Error != "":
		return answer, errors.New(answer.Error)
	}
	return answer, err
}

func exchange(ctx context.Context, path string, question request, answer *response) error {
	conn, err := new(net.Dialer).DialContext(ctx, "unix", path)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if err := json.NewEncoder(conn).Encode(question); err != nil {
		return err
	}
	return json.NewDecoder(conn).Decode(answer)
}

type handler func(ctx context.Context, question control.Request) (response, error)

// serve answers requests until the listener is closed, and returns once every
// reply is out. A handler's context ends when its client hangs up.
func serve(listener net.Listener, handle handler) {
	var replies sync.WaitGroup
	defer replies.Wait()
	for {
		conn, err := listener.Accept()
		switch {
		case errors.Is(err, net.ErrClosed):
			return
		case err != nil: // out of file descriptors, which passes
			time.Sleep(pollInterval)
		default:
			replies.Go(func() { reply(conn, handle) })
		}
	}
}

func reply(conn net.Conn, handle handler) {
	defer conn.Close()
	var question request
	_ = conn.SetReadDeadline(time.Now().Add(answerTimeout))
	if json.NewDecoder(io.LimitReader(conn, maxRequestBytes)).Decode(&question) != nil {
		return
	}
	_ = conn.SetReadDeadline(time.Time{})
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, conn)
		cancel()
	}()

	var answer response
	var err error
	if question.Version == protocolVersion {
		answer, err = handle(ctx, question.Request)
	} else {
		err = connectors.WithRemedy(errors.New("it runs under another version of tap"), "stop it with that version, or with kill %d", os.Getpid())
	}
	if err != nil {
		answer.Error = err.Error()
	}
	_ = json.NewEncoder(conn).Encode(answer)
}
