package protocol

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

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
	s.ID = cmp.Or(s.ID, s.Name)
	if s.ID == "" {
		return partError{entry, 0, errors.New(`it needs a "tap_stream_id" or a "stream"`)}
	}
	s.entry, _ = parseExact(entry) // the whole document has been parsed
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
