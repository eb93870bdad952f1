package singer

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/poll"
)

func (f *fixture) target(name string, plain bool) connectors.Target {
	table := connectors.Table{Name: name, Key: []string{"id"}, Columns: []connectors.Column{{Name: "id", Kind: connectors.KindInt}}}
	opened, err := f.OpenTarget(f.t.Context(), connectors.TargetSpec{Table: table, Plain: plain})
	expect.NoError(f.t, err)
	return opened
}

// write upserts a row given as JSON, or deletes a key given as a number.
func write(ctx context.Context, target connectors.Target, text string) error {
	v, err := connectors.ParseJSON(text)
	check(err)
	w := connectors.Write{Key: connectors.Key{v}, Delete: true}
	if v.Kind() == connectors.KindObject {
		w = connectors.Write{Key: v.Object().Key([]string{"id"}), Row: v.Object()}
	}
	_, err = target.Write(ctx, []connectors.Write{w})
	return err
}

// received lists the fields of each SCHEMA and RECORD that the target has kept.
func (f *fixture) received() string {
	var messages []string
	for decoder := json.NewDecoder(strings.NewReader(f.file("received"))); decoder.More(); {
		var m struct {
			Type, Stream string
			Schema       struct{ Properties map[string]any }
			Record       map[string]any
		}
		expect.NoError(f.t, decoder.Decode(&m))
		if m.Record == nil {
			m.Record = m.Schema.Properties
		}
		messages = append(messages, fmt.Sprint(m.Type, " ", m.Stream, slices.Sorted(maps.Keys(m.Record))))
	}
	return strings.Join(messages, ", ")
}

func TestAllTablesGoToOneRunOfATargetThatEchoes(t *testing.T) {
	t.Parallel()
	f, ctx := open(t, "echoer", ""), t.Context()
	f.sink.echoWait = poll.Deadline
	expect.NoError(t, f.Flush(ctx))
	a, b := f.target("a", false), f.target("b", true)
	expect.NoError(t, write(ctx, a, `{"id": 1}`))
	expect.NoError(t, write(ctx, b, `{"id": 1}`))
	expect.NoError(t, write(ctx, b, `{"id": 2, "more": 1}`))
	expect.NoError(t, write(ctx, b, `1`))
	expect.NoError(t, f.Flush(ctx))
	const first = "SCHEMA a[_sdc_deleted_at id], RECORD a[id], SCHEMA b[id], RECORD b[id], SCHEMA b[id more], RECORD b[id more]"
	expect.Printed(t, f.received(), first)
	expect.NoError(t, write(ctx, a, `1`))
	expect.NoError(t, f.Flush(ctx))
	expect.Printed(t, f.received(), first+", RECORD a[_sdc_deleted_at id]")
	expect.Printed(t, len(f.runs()), "1")
}

func TestATargetThatNeverEchoesIsFlushedByItsExit(t *testing.T) {
	t.Parallel()
	f := open(t, "hoarder", "")
	a := f.target("a", true)
	for i := range 2 {
		expect.NoError(t, write(t.Context(), a, `{"id": 1}`))
		expect.NoError(t, f.Flush(t.Context()))
		expect.Printed(t, f.received()+", ", strings.Repeat("SCHEMA a[id], RECORD a[id], ", i+1))
	}
	expect.Printed(t, len(f.runs()), "2")
}

func TestATargetThatFailsOrQuitsIsNeverTakenForFlushed(t *testing.T) {
	for role, want := range map[string]string{"failer": "exit status 3\n  disk full", "quitter": "exited before the end of its input"} {
		t.Run(role, func(t *testing.T) {
			t.Parallel()
			f := open(t, role, "")
			a := f.target("a", true)
			if err := write(t.Context(), a, `{"id": 1}`); err == nil && role == "quitter" {
				<-f.sink.running.done
			}
			expect.Error(t, f.Flush(t.Context()), want)
			expect.Error(t, write(t.Context(), a, `{"id": 2}`), want)
			expect.Error(t, f.Flush(t.Context()), want)
		})
	}
}

func TestAWriteToATargetThatDoesNotReadEndsWithItsContext(t *testing.T) {
	t.Parallel()
	f := open(t, "deaf", "")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	a, ended := f.target("a", true), make(chan error)
	go func() { ended <- write(ctx, a, `{"id": 1, "text": "`+strings.Repeat("x", 2<<20)+`"}`) }()
	poll.Until(t, "the target to start", func() bool { return f.file("runs") != "" })
	cancel()
	expect.Printed(t, <-ended, "context canceled")
	expect.Error(t, f.Flush(t.Context()), "context canceled")
}

func TestWhatATargetCannotDoIsRefused(t *testing.T) {
	f := open(t, "echoer", "")
	findings := f.CheckTarget(t.Context(), connectors.TargetSpec{Recreate: true})
	expect.Error(t, findings.Err(), "leave out clean_table()")
	_, err := f.target("a", false).Write(t.Context(), []connectors.Write{{Only: []string{"id"}}})
	expect.Error(t, err, "only whole rows")
}
