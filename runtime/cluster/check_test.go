package cluster

import (
	"maps"
	"strings"
	"testing"

	"tap/connectors"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/home"
)

func TestASecretIsRefusedAtAnyDepthUnlessItIsAVariable(t *testing.T) {
	driver := connectors.Driver{Options: []connectors.Option{{Name: "headers", Secret: true}}}
	inDict := func(s graph.Setting) graph.Setting {
		return graph.Setting{Dict: []graph.Entry{{Key: "a", Setting: graph.Setting{List: []graph.Setting{{Env: "A"}, s}}}}}
	}
	for _, c := range []struct {
		setting graph.Setting
		refused bool
	}{
		{graph.Setting{}, false},
		{inDict(graph.Setting{Env: "B"}), false},
		{inDict(graph.Setting{Literal: "true"}), false},
		{inDict(graph.Setting{Text: "8642"}), true},
		{inDict(graph.Setting{Literal: "8642"}), true},
	} {
		findings := checkDataSource(graph.DataSource{Settings: map[string]graph.Setting{"headers": c.setting}}, driver)
		if err := findings.Err(); err != nil != c.refused || err != nil && strings.Contains(err.Error(), "8642") {
			t.Errorf("%+v gave %v", c.setting, err)
		}
	}
}

func TestAFlowPastALimitIsRefused(t *testing.T) {
	lookup := graph.Step{Lookup: &graph.Lookup{}}
	for want, flow := range map[string]graph.Flow{
		"allows 256 kB":                       {Steps: []graph.Step{{JS: &graph.JS{Code: strings.Repeat(" ", maxDefinitionBytes)}}}},
		"allows 64 kB\n  split it into fewer": {Groups: 32, Steps: []graph.Step{{JS: &graph.JS{Code: strings.Repeat(" ", 64<<10)}}}},
		"at most 1000 rows":                   {SkipErrors: maxSetAside + 1},
		"cannot share one limit":              {SkipErrors: 1, Groups: 2},
		"must own that table":                 {Steps: []graph.Step{lookup, {Write: &graph.Write{Shared: true}}}},
		"would record twice":                  {Steps: []graph.Step{{Write: &graph.Write{Mode: graph.ModeHistory}}}},
		"only_cdc() rules out":                {Sync: graph.SyncCDC, Steps: []graph.Step{lookup}},
	} {
		findings := checkFlow(control.Definition{SavedFlow: home.SavedFlow{Flow: flow}})
		if len(findings.Problems) != 1 || !strings.Contains(findings.Err().Error(), want) {
			t.Errorf("got %v, want only %q", findings.Err(), want)
		}
	}
}

func TestASplitIsEvenAndHasNoGroupWithoutATable(t *testing.T) {
	flow := home.SavedFlow{Targets: []graph.TableRef{{Table: "a"}, {Table: "b"}, {Table: "c"}}}
	for groups, want := range map[int]map[string]int{2: {"a": 0, "b": 0, "c": 1}, 9: {"a": 0, "b": 1, "c": 2}} {
		flow.Groups = groups
		if got := newSplit(flow); !maps.Equal(got.Tables, want) || got.Groups != want["c"]+1 {
			t.Errorf("split(%d) gave %+v", groups, got)
		}
	}
	// A running flow's later tables must not move to another group after an upgrade.
	if got := (split{Groups: 7}).groupOf("123456789"); got != 0xCBF43926%7 {
		t.Errorf("a later table is in group %d", got)
	}
}

func TestWhatIsSealedOpensOnlyWithItsKeyAndForItsOwner(t *testing.T) {
	sealed := Key("one").seal([]byte("position"), "flow")
	if opened, err := Key("one").open(sealed, "flow"); err != nil || string(opened) != "position" {
		t.Errorf("got %q, %v", opened, err)
	}
	for key, owner := range map[Key]string{"one": "another", "two": "flow", "": "flow"} {
		if opened, err := key.open(sealed, owner); err == nil {
			t.Errorf("the key %q opened %q for %s", key, opened, owner)
		}
	}
}

func TestADefinitionWithAnUnknownFieldIsNotRun(t *testing.T) {
	if _, err := decodeDefinition([]byte(`{"name": "a", "steps": [{"of_a_later_version": {}}]}`)); err == nil || !strings.Contains(err.Error(), "upgrade tap") {
		t.Errorf("got %v", err)
	}
}

func TestOnlyAnAddressThatCanHoldNoSecretMayBeWrittenOut(t *testing.T) {
	for address, bare := range map[string]bool{
		"mongodb://db1:27017,db2/views?replicaSet=rs0&w=majority": true,
		"mongodb+srv://pool.example.com":                          true,
		"mongodb://tap:word@db1/views":                            false,
		"mongodb://db1/views?w=1&tlsCertificateKeyFilePassword=x": false,
		"https://example.com/token":                               false,
	} {
		if isBareAddress(address) != bare {
			t.Errorf("%s: want %v", address, bare)
		}
	}
}
