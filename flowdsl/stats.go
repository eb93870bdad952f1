package flowdsl

import (
	"go.starlark.net/starlark"

	"tap/runtime/control"
	"tap/runtime/script/stdlib"
)

// stats prints as the status line. Its fields can be read as attributes or by key.
type stats struct {
	object
	status control.Status
}

func (s stats) Type() string        { return "stats" }
func (s stats) String() string      { return s.status.Summary() }
func (s stats) AttrNames() []string { return s.fields().Keys() }

func (s stats) fields() starlark.StringDict {
	status := s.status
	return starlark.StringDict{
		"id": starlark.String(status.ID), "name": starlark.String(status.Name), "status": starlark.String(status.Status),
		"phase": starlark.String(status.Phase), "sync": starlark.String(status.Sync), "qps": starlark.Float(status.QPS),
		"total_rows": starlark.MakeInt64(status.TotalRows), "delay_ms": starlark.MakeInt64(status.DelayMillis),
		"pid": starlark.MakeInt(status.PID), "error": starlark.String(status.Error),
		"retries": starlark.MakeInt(status.Retries), "set_aside": starlark.MakeInt(status.SetAside), "loaded": starlark.Bool(status.Loaded),
	}
}

func (s stats) Attr(name string) (starlark.Value, error) {
	if v, ok := s.fields()[name]; ok {
		return v, nil
	}
	return nil, stdlib.NoAttr(s.Type(), name, s.AttrNames())
}

func (s stats) Get(key starlark.Value) (v starlark.Value, found bool, err error) {
	v, err = s.Attr(stdlib.Str(key))
	return v, err == nil, err
}
