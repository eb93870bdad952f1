package rest

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"

	"tap/connectors"
)

// stream is the settings of one table.
type stream struct {
	name string
	// path is escaped.
	path       string
	params     url.Values
	records    string
	startParam string
	pagination pagination
	// checksErrors means that a body may report a failure.
	checksErrors bool
	// table has no columns yet.
	table connectors.Table
}

func parseStreams(text string) (map[string]*stream, error) {
	dict, err := parseDict(text)
	if err != nil || len(dict.Names) == 0 || slices.Contains(dict.Names, "") {
		return nil, errors.New(`option "streams": want a dict from each stream's name to its settings, such as {"tickets": {"path": "/tickets"}}`)
	}
	var findings connectors.Findings
	streams := map[string]*stream{}
	for i, name := range dict.Names {
		given := readSettings("a stream", string(connectors.AppendJSON(nil, dict.Values[i])), streamOptions())
		streams[name] = parseStream(name, given)
		findings.Add(fmt.Sprintf("stream %q", name), given.Findings)
	}
	return streams, findings.Err()
}

func parseStream(name string, given *settings) *stream {
	s := &stream{
		name: name, params: given.pairs("params"), records: given.values["records"], startParam: given.values["start_param"],
		pagination: parsePagination(given), checksErrors: given.values.Bool("check_errors"),
		table: connectors.Table{
			Name: name, Open: true, Sequential: true, Key: parseKey(given),
			ReplicationKey: given.values["replication_key"], Sorted: given.values.Bool("is_sorted"),
		},
	}
	given.Refuse(s.setPath(cmp.Or(given.values["path"], "/"+url.PathEscape(name))))
	if s.table.Sorted && s.table.ReplicationKey == "" {
		given.Refuse(connectors.WithRemedy(errors.New("is_sorted needs a replication_key"), "name the field that the records are sorted by"))
	}
	used := []string{s.startParam, s.pagination.param, s.pagination.sizeParam}
	for i, param := range used {
		if param != "" && slices.Contains(used[:i], param) {
			given.Refuse(fmt.Errorf("the query parameter %q has two uses: start_param, param and size_param must differ", param))
		}
	}
	if param := s.pagination.param; param != "" && s.params.Has(param) {
		given.Refuse(connectors.WithRemedy(fmt.Errorf("the query parameter %q is set by pagination", param), "remove it from params and path"))
	}
	return s
}

func (s *stream) setPath(text string) error {
	path, err := url.Parse(text)
	if err != nil || path.Scheme != "" || path.Host != "" || path.Fragment != "" {
		return errors.New(`option "path": want a path under url, such as "/tickets"`)
	}
	query, err := url.ParseQuery(path.RawQuery)
	if err != nil {
		return errors.New(`option "path": its query is malformed; give it as the dict params`)
	}
	maps.Copy(query, s.params)
	s.path, s.params = path.EscapedPath(), query
	return nil
}

func parseKey(given *settings) (key []string) {
	list, err := connectors.ParseJSON(cmp.Or(given.values["key_properties"], "[]"))
	valid := err == nil && list.Kind() == connectors.KindArray
	for _, v := range listOf(list) {
		valid = valid && v.Kind() == connectors.KindText && v.Text() != "" && !slices.Contains(key, v.Text())
		key = append(key, v.Text())
	}
	if !valid {
		given.Refuse(errors.New(`option "key_properties": want a list of different field names, such as ["id"]`))
	}
	return key
}
