package singer

import "encoding/json"

// ReadJSON reads a config, or a state whose shape only its tap knows, and checks
// its size and syntax. Errors start with the path and the line.
func ReadJSON(path string) (json.RawMessage, error) {
	data, err := readDocument(path)
	if err != nil {
		return nil, err
	}
	d, err := newDocument(path, data)
	return d.data, err
}
