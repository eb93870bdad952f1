// Package poll lets a test wait for a condition instead of for a time.
package poll

import (
	"testing"
	"time"
)

// Deadline is how long a test waits for anything. It is generous because it
// bounds only a failure, and the machine may be busy.
const Deadline = 90 * time.Second

// Until returns once done reports true, and fails the test at the [Deadline].
// what completes the sentence "timed out waiting for".
func Until(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.Now().Add(Deadline)
	for pause := 2 * time.Millisecond; !done(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
		time.Sleep(pause)
	}
}
