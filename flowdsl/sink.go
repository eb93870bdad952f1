package flowdsl

import (
	"go.starlark.net/starlark"

	"tap/runtime/graph"
)

const (
	maxThreads    = 256
	maxWaitMillis = 600_000
)

// sink is a Sink: a write that can be configured until its flow is saved.
type sink struct {
	object
	write graph.Write
}

func (s *sink) Type() string                             { return "Sink" }
func (s *sink) String() string                           { return spellEndpoint(s.Type(), s.write.DataSource, s.write.Tables) }
func (s *sink) AttrNames() []string                      { return methodNames(s.methods()) }
func (s *sink) Attr(name string) (starlark.Value, error) { return s.method(s, name) }

func newSink(c *call) starlark.Value {
	s := &sink{object: object{c.session}}
	s.write.DataSource, s.write.Tables = c.tables(true)
	return s
}

// setWrite is [setRead] for a Sink.
func setWrite(change func(*call, *graph.Write)) func(*call) starlark.Value {
	return func(c *call) starlark.Value {
		s := c.receiver.(*sink)
		write := s.write
		change(c, &write)
		if c.err == nil {
			s.write = write
		}
		return s
	}
}

func setExisting(existing graph.Existing) func(*call) starlark.Value {
	return setWrite(func(_ *call, write *graph.Write) { write.Existing = existing })
}

func (*sink) methods() []declaration {
	return []declaration{
		{
			name: "keep_data", summary: "Leaves the rows that the table held before this flow. This is the default. A reload still removes the rows that the flow wrote and no longer produces.",
			example: `sink.keep_data()`, run: setExisting(graph.KeepData),
		},
		{
			name: "clean_data", summary: "Empties the table on the first start and after a reset, never on a resume.",
			example: `sink.clean_data()`, run: setExisting(graph.CleanData),
		},
		{
			name: "clean_table", summary: "Drops the table and makes it anew on the first start and after a reset, never on a resume.",
			example: `sink.clean_table()`, run: setExisting(graph.CleanTable),
		},
		{
			name: "copy_schema",
			summary: "Gives the tables that the flow makes their sources' NOT NULL, defaults, auto-increment, enums, comments, indexes, checks and foreign keys, after the load. " +
				"It is for MySQL, MariaDB, PostgreSQL and SQLite. save() lists what cannot be carried over.",
			params:  []param{optional("skip", starlark.None, `Indexes, constraints and columns' rules to do without, each as "table.name" by the source's names`)},
			example: `sink.copy_schema()`,
			run:     setWrite(func(c *call, write *graph.Write) { write.CopySchema = &graph.CopySchema{Skip: c.optionalWords("skip")} }),
		},
		{
			name: "set_init_thread", aliases: []string{"set_init_threads"},
			summary: "Sets how many writers a load uses. Unset, it is tuned automatically.",
			params:  []param{required("threads", "Writers")},
			example: `sink.set_init_thread(3)`,
			run:     setWrite(func(c *call, write *graph.Write) { write.Tuning.LoadThreads = c.count("threads", maxThreads) }),
		},
		{
			name: "set_cdc_threads", summary: "Sets how many writers apply changes. Writes to one key stay in order, but more than one writer gives up whole transactions. Unset, it is tuned automatically.",
			params:  []param{required("threads", "Writers")},
			example: `sink.set_cdc_threads(2)`,
			run:     setWrite(func(c *call, write *graph.Write) { write.Tuning.CDCThreads = c.count("threads", maxThreads) }),
		},
		{
			name: "set_write_batch", summary: "Sets the most rows in one write. Unset, it is tuned automatically.",
			params:  []param{required("size", "Rows")},
			example: `sink.set_write_batch(1000)`,
			run:     setWrite(func(c *call, write *graph.Write) { write.Tuning.Batch = c.count("size", maxBatch) }),
		},
		{
			name: "set_write_wait", summary: "Sets the least time from the start of one write to the next, to spare the target. Unset, a batch is written as soon as it is ready.",
			params:  []param{required("milliseconds", "The time between writes; 0 is the same as unset")},
			example: `sink.set_write_wait(50)`,
			run: setWrite(func(c *call, write *graph.Write) {
				write.Tuning.WaitMillis = c.between("milliseconds", 0, maxWaitMillis)
			}),
		},
	}
}
