package terminal

import (
	"os"

	"github.com/pkg/term/termios"
	"golang.org/x/sys/unix"
)

// modes switches a terminal between the user's settings and the prompt's. Output
// processing stays on throughout, so a newline is always a newline.
type modes struct {
	fd    uintptr
	saved unix.Termios
}

func saveModes(file *os.File) (modes, error) {
	saved, err := termios.Tcgetattr(file.Fd())
	if err != nil {
		return modes{}, err
	}
	return modes{file.Fd(), *saved}, nil
}

func (m modes) restore() { m.set(m.saved) }

// edit delivers every key as it is pressed, Ctrl-C and Ctrl-S included.
func (m modes) edit() {
	settings := m.unbuffered()
	settings.Lflag &^= unix.ISIG
	settings.Iflag &^= unix.IXON
	m.set(settings)
}

// holdInput is for a statement that runs in the middle of a paste. Ctrl-C
// signals, but the kernel neither echoes the rest nor cuts its long lines short.
func (m modes) holdInput() { m.set(m.unbuffered()) }

func (m modes) unbuffered() unix.Termios {
	settings := m.saved
	settings.Iflag &^= unix.ICRNL | unix.INLCR | unix.IGNCR
	settings.Lflag &^= unix.ICANON | unix.ECHO | unix.ECHONL | unix.IEXTEN
	settings.Cc[unix.VMIN], settings.Cc[unix.VTIME] = 1, 0
	return settings
}

// set can fail only on a terminal that has gone, which the next read reports.
func (m modes) set(settings unix.Termios) { _ = termios.Tcsetattr(m.fd, termios.TCSANOW, &settings) }
