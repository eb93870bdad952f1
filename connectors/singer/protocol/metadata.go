package protocol

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
)

// metadata is a stream's or a field's. Null means unset.
type metadata struct {
	Inclusion         string `json:"inclusion"`
	Selected          *bool  `json:"selected"`
	SelectedByDefault *bool  `json:"selected-by-default"`

	Database     string       `json:"database-name"`
	Schema       string       `json:"schema-name"`
	IsView       bool         `json:"is-view"`
	TableKey     names        `json:"table-key-properties"`
	ViewKey      names        `json:"view-key-properties"`
	Method       string       `json:"replication-method"`
	ForcedMethod forcedMethod `json:"forced-replication-method"`
	Bookmark     string       `json:"replication-key"`
	ValidKeys    names        `json:"valid-replication-keys"`

	Exclusions [][]string `json:"fieldExclusions"`
	Exclusion  [][]string `json:"fieldExclusion"`
}

// forcedMethod is a method, which some taps put in an object beside their reason.
type forcedMethod string

func (f *forcedMethod) UnmarshalJSON(data []byte) error {
	var explained struct {
		Method string `json:"replication-method"`
	}
	if json.Unmarshal(data, &explained) != nil {
		return json.Unmarshal(data, (*string)(f))
	}
	*f = forcedMethod(explained.Method)
	return nil
}

type field struct {
	path []string
	metadata
}

func (s *stream) parseMetadata() error {
	if s.Metadata == nil {
		return nil
	} else if s.Metadata[0] == '{' {
		return s.root.parse(s.Metadata)
	}
	var entries []json.RawMessage
	if err := unmarshal(`"metadata"`, s.Metadata, &entries); err != nil {
		return err
	}
	for _, raw := range entries {
		if err := s.parseMetadataEntry(raw); err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) parseMetadataEntry(raw json.RawMessage) error {
	var entry struct {
		Breadcrumb []string        `json:"breadcrumb"`
		Metadata   json.RawMessage `json:"metadata"`
	}
	if err := unmarshal("an entry of metadata", raw, &entry); err != nil {
		return err
	}
	path, err := pathOf(entry.Breadcrumb)
	switch {
	case err != nil:
		return partError{raw, 0, err}
	case entry.Breadcrumb == nil || entry.Metadata == nil:
		return partError{raw, 0, errors.New(`an entry of metadata needs a "breadcrumb" and "metadata"`)}
	case len(path) == 0:
		return s.root.parse(entry.Metadata)
	}
	s.fields = append(s.fields, field{path: path})
	if err := s.fields[len(s.fields)-1].parse(entry.Metadata); err != nil {
		return fmt.Errorf("field %q: %w", dotted(path), err)
	}
	return nil
}

func (m *metadata) parse(raw json.RawMessage) error {
	if err := unmarshal(`"metadata"`, raw, m); err != nil {
		return err
	}
	if !slices.Contains([]string{"", automatic, available, unsupported}, m.Inclusion) {
		return partError{raw, 0, fmt.Errorf(`"inclusion" is %q, and must be %s, %s or %s`, m.Inclusion, automatic, available, unsupported)}
	}
	m.Exclusions = append(m.Exclusions, m.Exclusion...)
	for i, breadcrumb := range m.Exclusions {
		path, err := pathOf(breadcrumb)
		if err != nil {
			return partError{raw, 0, fmt.Errorf("fieldExclusions: %w", err)}
		}
		m.Exclusions[i] = path
	}
	m.Exclusion = nil
	return nil
}

// readOldSelection reads "selected" where it stood before there was metadata.
func (s *stream) readOldSelection(schema connectors.Value) {
	if selected := member(schema, "selected"); selected.Kind() == connectors.KindBool && s.Selected == nil {
		s.Selected = new(selected.Bool())
	}
	s.root.Selected = cmp.Or(s.root.Selected, s.Selected)
	properties := member(schema, "properties")
	if properties.IsNull() {
		return
	}
	for i, name := range properties.Object().Names {
		selected := member(properties.Object().Values[i], "selected")
		if selected.Kind() == connectors.KindBool && !slices.ContainsFunc(s.fields, func(f field) bool { return slices.Equal(f.path, []string{name}) }) {
			s.fields = append(s.fields, field{[]string{name}, metadata{Selected: new(selected.Bool())}})
		}
	}
}

// pathOf gives the names in a breadcrumb. An array's items have the array's path.
func pathOf(breadcrumb []string) (path []string, err error) {
	for rest := breadcrumb; len(rest) > 0; rest = rest[1:] {
		if rest[0] == "properties" && len(rest) > 1 {
			path, rest = append(path, rest[1]), rest[1:]
		} else if rest[0] != "items" || path == nil {
			return nil, fmt.Errorf(`the breadcrumb %q must be like ["properties", NAME]`, breadcrumb)
		}
	}
	return path, nil
}
