package helpers

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/dop251/goja"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/node/fields"
	"tap/runtime/node/js/internal/bridge"
	"tap/runtime/node/js/internal/source"
)

var (
	//go:embed collections.js
	collectionsSource string
	//go:embed map_util.js
	mapUtilSource string

	collectionsProgram = sync.OnceValue(func() *goja.Program { return goja.MustCompile("collections.js", collectionsSource, true) })
	mapUtilProgram     = sync.OnceValue(func() *goja.Program { return goja.MustCompile("map_util.js", mapUtilSource, true) })
)

// The Java methods that collections.js defines.
const (
	mapMethods  = "put putAll get getOrDefault remove containsKey keySet values entrySet size isEmpty clear"
	listMethods = "add addAll get set remove contains size isEmpty clear toArray"
)

func (s *Set) loadCollections() *goja.Object {
	if s.collections == nil {
		newMap := func(goja.FunctionCall) goja.Value { return s.Bridge.ImportRow(connectors.Record{}, nil) }
		s.collections = s.Bridge.Load(collectionsProgram(), s.Bridge.VM.ToValue(newMap)).ToObject(s.Bridge.VM)
	}
	return s.collections
}

// AddJavaMethods gives arrays and records the methods of Java's List and Map, if
// the code calls any. A record gets none that the code also reads as a field,
// so that record.size is undefined where a row has no size.
func (s *Set) AddJavaMethods(usage source.Usage) {
	uses := func(name string, use source.Use) bool {
		return slices.ContainsFunc(usage.Members, func(m source.Member) bool { return m.Name == name && m.Use == use })
	}
	for name := range strings.FieldsSeq(listMethods) {
		if uses(name, source.Call) {
			s.loadCollections()
		}
	}
	for name := range strings.FieldsSeq(mapMethods) {
		if !uses(name, source.Call) || uses(name, source.Read) {
			continue
		}
		if s.Bridge.RecordPrototype == nil {
			s.Bridge.RecordPrototype = s.Bridge.VM.NewObject()
		}
		method := s.loadCollections().Get("mapMethods").ToObject(s.Bridge.VM).Get(name)
		bridge.Must(s.Bridge.RecordPrototype.DefineDataProperty(name, method, goja.FLAG_TRUE, goja.FLAG_TRUE, goja.FLAG_FALSE))
	}
}

func (s *Set) deepClone(args arguments) (any, error) {
	v, err := args.value(0, connectors.KindObject, connectors.KindNull)
	return s.Bridge.Import(v), err
}

// unwind makes a copy of an object for each element of the arrays at the paths.
func (s *Set) unwind(args arguments) (any, error) {
	object, err := args.value(0, connectors.KindObject)
	if err != nil {
		return nil, err
	}
	rows := []connectors.Value{object}
	for i := 1; i < max(2, len(args.Arguments)); i++ {
		path, err := args.text(i)
		if err != nil {
			return nil, err
		}
		if rows, err = unwindPath(rows, path); err != nil {
			return nil, err
		}
	}
	return s.Bridge.Import(connectors.Array(rows)), nil
}

func unwindPath(rows []connectors.Value, path string) ([]connectors.Value, error) {
	const mostRows = 1_000_000
	var unwound []connectors.Value
	for _, row := range rows {
		array := node.Get(row.Object(), path)
		if array.Kind() != connectors.KindArray {
			unwound = append(unwound, row)
			continue
		}
		if len(unwound)+len(array.Array()) > mostRows {
			return nil, fmt.Errorf("the result has more than %d objects", mostRows)
		}
		for _, element := range array.Array() {
			unwound = append(unwound, connectors.Object(fields.Set(row.Object(), path, element)))
		}
	}
	return unwound, nil
}
