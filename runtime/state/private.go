package state

import (
	"errors"
	"io"
	"os"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// privateFS closes the store's files to other users, whatever the umask. They
// hold copies of source rows.
type privateFS struct{ vfs.FS }

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.FS.Create(name, category)
	if err != nil {
		return nil, err
	}
	return file, restrict(name, file)
}

func (p privateFS) Lock(name string) (io.Closer, error) {
	lock, err := p.FS.Lock(name)
	if err != nil {
		return nil, err
	}
	return lock, restrict(name, lock)
}

// restrict closes the file if it fails.
func restrict(name string, file io.Closer) error {
	if err := os.Chmod(name, 0o600); err != nil {
		return errors.Join(err, file.Close())
	}
	return nil
}
