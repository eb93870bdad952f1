// Package secretfile reads the text that file() stands for.
package secretfile

import (
	"errors"
	"io/fs"
	"os"
	"strings"
)

// maxBytes is the largest file that is read.
const maxBytes = 1 << 20

// Read gives a file's text, without a final newline. Its errors leave out the path.
func Read(path string) (string, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", withoutPath(err)
	case !info.Mode().IsRegular(): // a pipe could be read only once, and might never end
		return "", errors.New("it is not a regular file")
	case info.Size() > maxBytes:
		return "", errors.New("it is larger than 1 MB")
	}
	data, err := os.ReadFile(path)
	text, hadNewline := strings.CutSuffix(string(data), "\n")
	if hadNewline {
		text = strings.TrimSuffix(text, "\r")
	}
	return text, withoutPath(err)
}

func withoutPath(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}
