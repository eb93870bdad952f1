package connectors

import (
	"errors"
	"fmt"
	"slices"
)

// ErrNoTable is wrapped by the error for a table that does not exist.
var ErrNoTable = errors.New("no such table")

// ErrSchemaChanged is wrapped by the error of a read that finds a table no
// longer as it was described.
var ErrSchemaChanged = errors.New("the table's columns have changed")

// ErrUnfinished is wrapped by the error of a scan that has sent nothing, because
// the table's writer may not have finished. See [ScanRequest.CanWait].
var ErrUnfinished = errors.New("the table may still be being written")

type transientError struct{ error }

func (e transientError) Unwrap() error { return e.error }

// Transient marks an error that a retry may cure, such as a lost connection, a
// deadlock or a failover. It returns nil for nil.
func Transient(err error) error {
	if err == nil {
		return nil
	}
	return transientError{err}
}

// IsTransient reports whether err wraps an error marked by [Transient].
func IsTransient(err error) bool { return errors.As(err, new(transientError)) }

type lockedError struct{ error }

func (e lockedError) Unwrap() error { return e.error }

// Locked is [Transient] for a wait for a lock that timed out. Unlike a server
// that cannot be reached, that is no sign of a mistake in a new flow.
func Locked(err error) error { return Transient(lockedError{err}) }

// IsLocked reports whether err wraps an error marked by [Locked].
func IsLocked(err error) bool { return errors.As(err, new(lockedError)) }

// WithRemedy adds an indented line that tells the user what to do.
func WithRemedy(cause error, format string, args ...any) error {
	return fmt.Errorf("%w\n  %s", cause, fmt.Sprintf(format, args...))
}

// Findings collects what a check found, so that all of it is reported at once.
type Findings struct {
	Problems []error
	Warnings []string
}

// Refuse records a problem, unless err is nil.
func (f *Findings) Refuse(err error) {
	if err != nil {
		f.Problems = append(f.Problems, err)
	}
}

// RefuseIfCertain records a problem, or only a warning where it rests on a
// guess about the rows.
func (f *Findings) RefuseIfCertain(certain bool, err error) {
	if certain {
		f.Refuse(err)
	} else if err != nil {
		f.Warn("as far as is known, %v", err)
	}
}

// Warn records something that the user should know, but that stops nothing.
func (f *Findings) Warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// Add records other's findings, each behind "subject: ", leaving out repeats.
func (f *Findings) Add(subject string, other Findings) {
	for _, problem := range other.Problems {
		problem = fmt.Errorf("%s: %w", subject, problem)
		if !slices.ContainsFunc(f.Problems, func(known error) bool { return known.Error() == problem.Error() }) {
			f.Refuse(problem)
		}
	}
	for _, warning := range other.Warnings {
		warning = subject + ": " + warning
		if !slices.Contains(f.Warnings, warning) {
			f.Warnings = append(f.Warnings, warning)
		}
	}
}

// Err joins the problems, one to a line. It is nil when there are none.
func (f *Findings) Err() error { return errors.Join(f.Problems...) }

// Problem is the findings of a check that can only fail with err, which may be nil.
func Problem(err error) Findings {
	var findings Findings
	findings.Refuse(err)
	return findings
}
