package flowdsl_test

import (
	"context"
	"os"
	"strings"
	"testing"

	"tap/connectors"
	"tap/flowdsl"
	"tap/runtime/control"
	"tap/runtime/control/local"
	"tap/runtime/home"
)

type tablelessConn struct{ connectors.Conn }

func (tablelessConn) Tables(context.Context) ([]string, error) { return nil, nil }
func (tablelessConn) Close() error                             { return nil }

// newNested gives a session with the kind "nested", and the options that it last connected with.
func newNested(t *testing.T) (s *shop, given *connectors.Options) {
	s, given = &shop{t: t, dir: t.TempDir()}, new(connectors.Options)
	h, err := home.Open(s.dir, []connectors.Driver{{
		Name:    "nested",
		Options: []connectors.Option{{Name: "config", Type: connectors.OptionJSON}, {Name: "folder", Type: connectors.OptionPath, Default: "."}},
		Connect: func(_ context.Context, config connectors.Config) (connectors.Conn, error) {
			*given = config.Options
			return tablelessConn{}, nil
		},
	}})
	s.must(err)
	s.control = control.New(h, local.New(h, ""))
	s.Session = flowdsl.NewSession(s.control, flowdsl.Options{})
	return s, given
}

func TestANestedOptionIsStoredWithoutItsVariables(t *testing.T) {
	s, given := newNested(t)
	savedIn, err := os.Getwd()
	s.must(err)
	t.Setenv("TOKEN", "first")
	s.eval(`DataSource("nested", "N", {"config": {"z": [1, 2.5, Decimal("0.10"), 99999999999999999999, True, None, "", (), {}], "a": {"key": [env("TOKEN")]}}}).save()`)

	t.Setenv("TOKEN", `se"cond`)
	t.Chdir(s.dir)
	_, err = s.control.Home().Connect(t.Context(), "N")
	s.must(err)
	expectEqual(t, *given, connectors.Options{
		"config": `{"z":[1,2.5,0.10,99999999999999999999,true,null,"",[],{}],"a":{"key":["se\"cond"]}}`, "folder": savedIn,
	})

	s.must(os.Unsetenv("TOKEN"))
	if _, err := s.control.Home().Connect(t.Context(), "N"); err == nil || !strings.Contains(err.Error(), "TOKEN, which is not set") {
		t.Errorf("without the variable, got %v", err)
	}
}

func TestAWrongNestedOptionIsRefusedWithoutItsValue(t *testing.T) {
	s, _ := newNested(t)
	t.Setenv("CONFIG", `{"key": "hunter2"`)
	s.eval("loop = []\nloop.append(loop)\nwide = [0]\nfor _ in range(40):\n    wide = [wide, wide]\n")
	for config, want := range map[string]string{
		`"hunter2"`:             "option config: got string, want a list or a dict",
		`{"a": [b"hunter2"]}`:   "option config.a[0]: got bytes, want text, a finite number",
		`{"a": float("nan")}`:   "option config.a: got float, want text, a finite number",
		`{"a": {1: "hunter2"}}`: "a key of option config.a: got int, want text",
		`loop`:                  "option config is nested more than 100 levels deep",
		`wide`:                  "option config holds more than 100000 values",
		`env("CONFIG")`:         `option "config": want a list or a dict`,
	} {
		_, err := s.try(`DataSource("nested", "N", {"config": ` + config + `}).save()`)
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s\n got: %v\nwant: %s", config, err, want)
		}
	}
}
