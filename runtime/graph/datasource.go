package graph

import (
	"iter"
	"maps"
	"reflect"

	"tap/connectors"
)

// DataSourceVersion is the newest format of a stored [DataSource]. Format 2 adds [Setting.File].
const DataSourceVersion = 2

// Role says whether flows may read a data source, write to it, or both.
type Role string

// The roles, by TapFlow's names.
const (
	RoleSource Role = "source"
	RoleTarget Role = "target"
	RoleBoth   Role = "source_and_target"
)

// DataSource is a named connection.
type DataSource struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
	Name    string `json:"name"`
	// Driver is the connector's name, such as "mysql".
	Driver   string             `json:"driver"`
	Role     Role               `json:"role"`
	Settings map[string]Setting `json:"settings"`
}

// SameAs compares all but the ids, which differ from one home to the next.
func (d DataSource) SameAs(other DataSource) bool {
	return d.Name == other.Name && d.Driver == other.Driver && d.Role == other.Role &&
		maps.EqualFunc(d.Settings, other.Settings, func(a, b Setting) bool { return reflect.DeepEqual(a, b) })
}

// Files lists the files that its settings are read from, in no order.
func (d DataSource) Files() iter.Seq[string] {
	return func(yield func(string) bool) {
		for _, setting := range d.Settings {
			if !setting.eachFile(yield) {
				return
			}
		}
	}
}

// Format is the earliest format that holds the data source.
func (d DataSource) Format() int {
	for range d.Files() {
		return DataSourceVersion
	}
	return 1
}

// Setting is an option's value, or a part of one. At most one field is set, and
// with none it is empty text.
type Setting struct {
	Text string `json:"text,omitempty"`
	// Env is the environment variable that holds the text.
	Env string `json:"env,omitempty"`
	// File is the absolute path of the file that holds the text.
	File string `json:"file,omitempty"`
	// Literal is the JSON of a number, a boolean or null inside a list or a dict.
	Literal string `json:"literal,omitempty"`
	// List and Dict are not nil for an empty one.
	List []Setting `json:"list,omitzero"`
	Dict []Entry   `json:"dict,omitzero"`
}

// Entry is one item of a dict.
type Entry struct {
	Key string `json:"key"`
	Setting
}

// IsReference reports whether the text is held elsewhere, in a variable or a file.
func (s Setting) IsReference() bool { return s.Env != "" || s.File != "" }

func (s Setting) eachFile(yield func(string) bool) bool {
	more := s.File == "" || yield(s.File)
	for _, element := range s.List {
		more = more && element.eachFile(yield)
	}
	for _, entry := range s.Dict {
		more = more && entry.eachFile(yield)
	}
	return more
}

// Resolve gives the text that a connector is given, which for a list or a dict
// is JSON. Inside one, a reference always stands for a string.
func (s Setting) Resolve(lookup func(reference Setting) (string, error)) (string, error) {
	if s.List == nil && s.Dict == nil {
		return s.text(lookup)
	}
	nested, err := s.appendJSON(nil, lookup)
	return string(nested), err
}

func (s Setting) text(lookup func(Setting) (string, error)) (string, error) {
	if s.IsReference() {
		return lookup(s)
	}
	return s.Text, nil
}

func (s Setting) appendJSON(dst []byte, lookup func(Setting) (string, error)) (_ []byte, err error) {
	switch {
	case s.Literal != "":
		return append(dst, s.Literal...), nil
	case s.List != nil:
		dst = append(dst, '[')
		for i := 0; i < len(s.List) && err == nil; i++ {
			dst, err = s.List[i].appendJSON(separate(dst, i), lookup)
		}
		return append(dst, ']'), err
	case s.Dict != nil:
		dst = append(dst, '{')
		for i := 0; i < len(s.Dict) && err == nil; i++ {
			dst = connectors.AppendJSON(separate(dst, i), connectors.Text(s.Dict[i].Key))
			dst, err = s.Dict[i].appendJSON(append(dst, ':'), lookup)
		}
		return append(dst, '}'), err
	}
	text, err := s.text(lookup)
	return connectors.AppendJSON(dst, connectors.Text(text)), err
}

func separate(dst []byte, index int) []byte {
	if index == 0 {
		return dst
	}
	return append(dst, ',')
}
