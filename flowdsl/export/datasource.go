package export

import (
	"strconv"
	"strings"

	"go.starlark.net/starlark"

	"tap/connectors"
	"tap/runtime/graph"
)

// dataSource lists the options in the order of their declarations.
func dataSource(source graph.DataSource, driver connectors.Driver) string {
	var options []expr
	for _, option := range driver.Options {
		if value, given := source.Settings[option.Name]; given {
			options = append(options, entry(option.Name, optionValue(option, value)))
		}
	}
	return call("DataSource", text(source.Driver), text(source.Name), dict(options...)).
		then(source.Role != graph.RoleBoth, "type", text(string(source.Role))).then(true, "save").layout("")
}

func optionValue(option connectors.Option, value graph.Setting) expr {
	port, _ := strconv.Atoi(value.Text)
	switch {
	case option.Type == connectors.OptionPort && strconv.Itoa(port) == value.Text:
		return number(port)
	case option.Type == connectors.OptionBool && (value.Text == "true" || value.Text == "false"):
		return literal(value.Text)
	}
	return setting(value)
}

func setting(value graph.Setting) expr {
	switch {
	case value.Env != "":
		return call("env", text(value.Env))
	case value.Literal != "":
		return literal(value.Literal)
	case value.List != nil:
		return list(each(value.List, setting)...)
	case value.Dict != nil:
		return dict(each(value.Dict, func(e graph.Entry) expr { return entry(e.Key, setting(e.Setting)) })...)
	}
	return text(value.Text)
}

// literal spells JSON's null, booleans and numbers, with every digit.
func literal(json string) expr {
	switch float, _ := strconv.ParseFloat(json, 64); {
	case json == "null":
		return token("None")
	case json == "true" || json == "false":
		return boolean(json == "true")
	case strings.Trim(json, "-0123456789") == "" || starlark.Float(float).String() == json:
		return token(json)
	}
	return call("Decimal", text(json))
}
