package singer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"tap/connectors"
)

// Catalog is a list of streams, with what is selected of them.
type Catalog struct {
	name    string
	streams []*stream
}

// stream is an entry of a catalog, in Singer's shape or Stitch's.
type stream struct {
	ID         string          `json:"tap_stream_id"`
	Name       string          `json:"stream"`
	StitchName string          `json:"stream_name"`
	TableName  string          `json:"table_name"`
	Database   string          `json:"database_name"`
	Selected   *bool           `json:"selected"`
	IsView     bool            `json:"is_view"`
	Key        names           `json:"key_properties"`
	Method     string          `json:"replication_method"`
	Bookmark   names           `json:"replication_key"`
	Metadata   json.RawMessage `json:"metadata"`

	entry  connectors.Value
	shape  *shape
	root   metadata
	fields []field
}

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

// ReadCatalog is [ParseCatalog] of a file.
func ReadCatalog(path string) (*Catalog, error) {
	data, err := readDocument(path)
	if err != nil {
		return nil, fmt.Errorf("read the catalog: %w", err)
	}
	return ParseCatalog(path, data)
}

// ParseCatalog reads {"streams": [...]}, or a list of streams, or just one.
// Errors start with name and the line.
func ParseCatalog(name string, data []byte) (*Catalog, error) {
	d, err := newDocument(name, data)
	if err != nil {
		return nil, err
	}
	entries, err := catalogEntries(bytes.TrimSpace(d.data))
	if err != nil {
		return nil, d.locate(err)
	}
	catalog := &Catalog{name: name}
	for i, entry := range entries {
		s := new(stream)
		if err := s.parse(entry); err != nil {
			if id := cmp.Or(s.ID, s.Name, s.StitchName); id != "" {
				return nil, d.locate(fmt.Errorf("stream %q: %w", id, err))
			}
			return nil, d.locate(fmt.Errorf("stream number %d: %w", i+1, err))
		}
		catalog.streams = append(catalog.streams, s)
	}
	return catalog, nil
}

func catalogEntries(data []byte) ([]json.RawMessage, error) {
	var catalog struct {
		Streams  []json.RawMessage `json:"streams"`
		Metadata json.RawMessage   `json:"metadata"`
	}
	if data[0] == '[' {
		err := json.Unmarshal(data, &catalog.Streams)
		return catalog.Streams, err
	}
	switch err := unmarshal("a catalog", data, &catalog); {
	case err != nil, catalog.Streams != nil:
		return catalog.Streams, err
	case catalog.Metadata != nil:
		return []json.RawMessage{data}, nil
	default:
		return nil, errors.New(`a catalog needs a list of "streams"`)
	}
}

func (s *stream) parse(entry json.RawMessage) (err error) {
	if err := unmarshal("a stream", entry, s); err != nil {
		return err
	}
	s.Name = cmp.Or(s.Name, s.StitchName, s.ID)
	if s.ID = cmp.Or(s.ID, s.Name); s.ID == "" {
		return partError{entry, 0, errors.New(`it needs a "tap_stream_id" or a "stream"`)}
	}
	s.entry, _, _ = parseExact(entry) // the whole document has been parsed
	schema := member(s.entry, "schema")
	if schema.IsNull() {
		schema = new(object).value()
	}
	if s.shape, err = parseSchema(schema); err != nil {
		return partError{entry, 0, err}
	}
	if err := s.parseMetadata(); err != nil {
		return err
	}
	s.readOldSelection(schema)
	return nil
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

// key is the primary key that the catalog gives.
func (s *stream) key(isView bool) []string {
	candidates := []names{s.root.TableKey, s.Key, s.root.ViewKey}
	if isView {
		candidates = []names{s.root.ViewKey, s.root.TableKey, s.Key}
	}
	for _, key := range candidates {
		if len(key) > 0 {
			return key
		}
	}
	return nil
}

// replicationKey is the one that the catalog gives.
func (s *stream) replicationKey() string {
	if s.root.Bookmark == "" && len(s.Bookmark) > 0 {
		return s.Bookmark[0]
	}
	return s.root.Bookmark
}
