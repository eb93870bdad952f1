package flowdsl

import (
	"errors"
	"regexp"
	"sync"

	"tap/runtime/script"
)

// placedError needs no position before it: it has its own, or its line was just typed.
type placedError struct{ error }

func (e placedError) Unwrap() error { return e.error }

// maskedError hides a password that reached a message inside a URL.
type maskedError struct{ error }

var urlPassword = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(://[^\s:/@"]*:)[^\s"]*@`) })

func (e maskedError) Unwrap() error { return e.error }
func (e maskedError) Error() string { return maskURLs(e.error.Error()) }

func maskURLs(text string) string { return urlPassword().ReplaceAllString(text, "${1}***@") }

// presentable gives a script's error one position: the innermost, where the fault is.
func presentable(err error) error {
	for inner := err; inner != nil; inner = errors.Unwrap(inner) {
		switch inner := inner.(type) { //nolint:errorlint // the loop does the unwrapping
		case placedError:
			return maskedError{inner}
		case *script.Error:
			err = inner
		}
	}
	return maskedError{err}
}
