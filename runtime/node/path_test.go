package node_test

import (
	"errors"
	"strconv"
	"testing"

	"tap/connectors"
	"tap/runtime/node"
	"tap/runtime/node/internal/nodetest"
)

func TestGetPrefersTheLongestName(t *testing.T) {
	row := nodetest.Row(t, `{"a":{"b":1,"c":{"d.e":2}},"a.b":3,"list":[{"x":4}],"n":5}`)
	for path, want := range map[string]string{"a.b": "3", "a.c.d.e": "2", "n": "5", "a.z": "null", "n.x": "null", "list.x": "null", "z.y": "null"} {
		if got := node.Get(row, path).String(); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestMapObjectsReachesThroughArraysOnly(t *testing.T) {
	v := nodetest.Row(t, `{"v":[1,{"a":{"a":2}},[{"a":3},null]]}`).Get("v")
	got, err := node.MapObjects(v, func(r connectors.Record) (connectors.Record, error) { return r.With("b", connectors.Int(0)), nil })
	if want := `[1,{"a":{"a":2},"b":0},[{"a":3,"b":0},null]]`; err != nil || got.String() != want {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := node.MapObjects(v, func(r connectors.Record) (connectors.Record, error) { return r, errors.ErrUnsupported }); err == nil {
		t.Error("the error was lost")
	}
}

func TestRequireRefusesOnlyWhatIsCertainlyMissing(t *testing.T) {
	require := func(layout node.Layout, path string) (p nodetest.Planned) {
		layout.Require(path, &p.Findings)
		return p
	}
	layout := nodetest.Orders()
	require(layout, "statsu").ExpectProblem(t, `Shop.orders has no column "statsu"; did you mean "status"?`)
	require(layout, "items.qtty").ExpectProblem(t, `"items" has no column "qtty"; did you mean "qty"?`)
	require(layout, "status.x").ExpectProblem(t, `"status" has no column "x"`)
	var findings connectors.Findings
	if column, found := layout.Require("items.qty", &findings); !found || column.Kind != connectors.KindInt {
		t.Errorf("got %+v", column)
	}
	if column, found := layout.Require("extra.a.b", &findings); found || column.Kind != connectors.KindAny || findings.Problems != nil || findings.Warnings != nil {
		t.Errorf("got %+v, %+v", column, findings)
	}
	layout.Columns[2].Open = true
	require(layout, "buyer.phone").ExpectWarning(t, `"buyer" has no column "phone"`)
	layout.Open = true
	require(layout, "total").ExpectWarning(t, `no column "total"`)
}

func TestTrailIsCertainOnlyOutsideSamples(t *testing.T) {
	layout := nodetest.Orders()
	layout.Columns[2].Open = true
	for path, want := range map[string]struct {
		length  int
		certain bool
	}{"items.qty": {2, true}, "buyer": {1, true}, "buyer.age": {2, false}, "extra.a.b": {1, true}, "none": {0, true}} {
		if trail, certain := layout.Trail(path); len(trail) != want.length || certain != want.certain {
			t.Errorf("%s: got %s, %v", path, nodetest.Spell(trail), certain)
		}
	}
}

func TestShapeCacheBuildsOncePerRecentShape(t *testing.T) {
	var cache node.ShapeCache[string]
	builds, names := 0, []string{"id", ""}
	for i := range 200 {
		names[1] = strconv.Itoa(i / 2)
		if got := cache.Get(names, func(names []string) string { builds++; return names[1] }); got != names[1] {
			t.Fatalf("got the shape of %s for %s", got, names[1])
		}
	}
	if builds != 100 {
		t.Errorf("built %d shapes, want 100", builds)
	}
}
