package connectors

import (
	"slices"
	"strings"
)

// Withheld stands in a message for what may be a masked value.
const Withheld = "[withheld]"

type quotingError struct {
	error
	quote string
}

func (e quotingError) Unwrap() error { return e.error }

// Quoting marks an error whose text has a source's data, so that [Redact] can take that out.
// quote is the part of the text that has it, which may be all of it.
func Quoting(err error, quote string) error { return quotingError{err, quote} }

// QuotingAll is [Quoting] for an error that may have data anywhere in its text. It returns nil for nil.
func QuotingAll(err error) error {
	if err == nil {
		return nil
	}
	return Quoting(err, err.Error())
}

type redactedError struct {
	error
	text string
}

func (e redactedError) Error() string { return e.text }
func (e redactedError) Unwrap() error { return e.error }

// Redact gives an error that wraps err, and whose text lacks every quote that [Quoting] has marked within it.
func Redact(err error) error {
	quotes := quotesIn(err)
	if quotes == nil {
		return err
	}
	// One quote may hold another.
	slices.SortFunc(quotes, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, quote := range quotes {
		pairs = append(pairs, quote, Withheld)
	}
	return redactedError{err, strings.NewReplacer(pairs...).Replace(err.Error())}
}

func quotesIn(err error) (quotes []string) {
	switch wrapper := err.(type) { //nolint:errorlint // it visits each error of the tree
	case redactedError:
	case quotingError:
		quotes = quotesIn(wrapper.error)
		if wrapper.quote != "" {
			quotes = append(quotes, wrapper.quote)
		}
	case interface{ Unwrap() error }:
		quotes = quotesIn(wrapper.Unwrap())
	case interface{ Unwrap() []error }:
		for _, cause := range wrapper.Unwrap() {
			quotes = append(quotes, quotesIn(cause)...)
		}
	}
	return quotes
}
