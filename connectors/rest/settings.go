package rest

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"time"

	"tap/connectors"
)

// settings reads one dict of options, and notes every problem in it.
type settings struct {
	connectors.Findings
	values connectors.Options
}

// readSettings checks a dict, given as JSON, against its declarations.
func readSettings(subject, text string, declared []connectors.Option) *settings {
	s := &settings{}
	dict, err := parseDict(text)
	if err != nil {
		s.Refuse(fmt.Errorf("%s: %w", subject, err))
		return s
	}
	declaration := connectors.Driver{Name: subject, Options: declared}
	given := connectors.Options{}
	for i, name := range dict.Names {
		v := dict.Values[i]
		given[name] = ""
		if v.IsNull() {
			continue
		}
		given[name] = v.String()
		option, err := declaration.Option(name)
		if err == nil && option.Type == connectors.OptionText && v.Kind() != connectors.KindText && !v.Kind().IsNumber() {
			s.Refuse(fmt.Errorf("option %q wants text or a number, not the %s given", name, v.Kind()))
		}
	}
	s.values, err = declaration.Resolve(given)
	s.refuseEach(err)
	return s
}

// refuseEach keeps joined errors apart, so that each gets its subject.
func (s *settings) refuseEach(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		s.Problems = append(s.Problems, joined.Unwrap()...)
	} else {
		s.Refuse(err)
	}
}

// parseDict reads empty text as an empty dict. Its errors never quote the text.
func parseDict(text string) (connectors.Record, error) {
	v, err := connectors.ParseExactJSON(cmp.Or(text, "{}"))
	if err != nil || v.Kind() != connectors.KindObject {
		return connectors.Record{}, errors.New("want a dict")
	}
	return v.Object(), nil
}

func (s *settings) dict(name string) connectors.Record {
	dict, err := parseDict(s.values[name])
	if err != nil {
		s.Refuse(fmt.Errorf("option %q: %w", name, err))
	}
	return dict
}

// pairs reads a dict of headers or query parameters.
func (s *settings) pairs(name string) url.Values {
	dict, pairs := s.dict(name), url.Values{}
	for i, key := range dict.Names {
		for _, v := range listOf(dict.Values[i]) {
			if kind := v.Kind(); kind == connectors.KindText || kind == connectors.KindBool || kind.IsNumber() {
				pairs.Add(key, v.String())
			} else {
				s.Refuse(fmt.Errorf("option %q: %q wants text, a number or a list of them, not the %s given", name, key, kind))
			}
		}
	}
	return pairs
}

func listOf(v connectors.Value) []connectors.Value {
	if v.Kind() == connectors.KindArray {
		return v.Array()
	}
	return []connectors.Value{v}
}

// number reads a whole number, or gives fallback for an option that is not set.
func (s *settings) number(name string, least, most, fallback int) int {
	if s.values[name] == "" {
		return fallback
	}
	n, err := strconv.Atoi(s.values[name])
	if err != nil || n < least || n > most {
		s.Refuse(fmt.Errorf("option %q is %q: want a whole number from %d to %d", name, s.values[name], least, most))
	}
	return n
}

// duration reads a number of seconds, or a number with a unit.
func (s *settings) duration(name string) time.Duration {
	text := s.values[name]
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d <= 0 {
		s.Refuse(fmt.Errorf(`option %q is %q: want a time above zero, such as "30s" or "250ms"`, name, s.values[name]))
	}
	return d
}
