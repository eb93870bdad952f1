package plan

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/runtime/graph"
	"tap/runtime/node"
	"tap/runtime/node/fields"
)

// Mode is how an input learns of changes.
type Mode int

// The modes. All but ByLog read in passes, which a live flow repeats.
const (
	// ByLog loads the table once, and then follows its change log.
	ByLog Mode = iota
	// ByRereading reads the whole table, and deletes what is no longer there.
	ByRereading
	// ByKey reads the rows at or past a replication key's bookmark.
	ByKey
	// ByStream lets the source go on from a state of its own.
	ByStream
)

// The default pauses between passes, by what a pass costs.
const (
	versionInterval = time.Second
	keyInterval     = 10 * time.Second
	remoteInterval  = time.Minute
	rereadInterval  = 5 * time.Minute
)

// IsIncremental reports whether a pass goes on from where the last one ended.
func (m Mode) IsIncremental() bool { return m == ByKey || m == ByStream }

func has[T any](source connectors.Source) bool {
	_, ok := source.(T)
	return ok
}

// chooseMode settles how a described input is read, and by which key.
func (b *builder) chooseMode(ctx context.Context, in *Input) {
	source, err := b.catalog.Source(ctx, in.Name.DataSource)
	b.refuse(in.Label, err)
	if err != nil {
		return
	}
	stream := &in.Stream
	if stream.Method == graph.MethodDefault || stream.Method == graph.MethodIncremental {
		stream.ReplicationKey = cmp.Or(stream.ReplicationKey, in.Table.ReplicationKey)
	}
	switch {
	case has[connectors.Streamer](source):
		in.Mode = ByStream
	case stream.ReplicationKey != "" && stream.Method != graph.MethodFullTable && stream.Method != graph.MethodLogBased:
		in.Mode = ByKey
	case !b.flow.FollowsChanges(), stream.Method == graph.MethodFullTable,
		stream.Method == graph.MethodDefault && !has[connectors.LogSource](source):
		in.Mode = ByRereading
	}
	in.Interval = cmp.Or(in.Read.Tuning.PollInterval, defaultInterval(*in, source))

	var findings connectors.Findings
	if key := stream.KeyProperties; len(key) > 0 && !slices.Equal(key, in.Table.Key) {
		for _, field := range key {
			if column, nested := layoutOf(*in).Require(field, &findings); nested && column.Name != field {
				findings.Refuse(fmt.Errorf("the key %q is inside another field", field))
			}
		}
		in.Table.Key, in.Table.KeyDeclared = key, true
	}
	b.findings.Add(in.Label+": key_properties", findings)
	b.findings.Add(in.Label, b.checkModeOptions(*in))
}

func defaultInterval(in Input, source connectors.Source) time.Duration {
	switch {
	case has[connectors.Versioned](source):
		return versionInterval
	case in.Table.Sequential:
		return remoteInterval
	case in.Mode == ByKey:
		return keyInterval
	default:
		return rereadInterval
	}
}

// checkModeOptions refuses the settings that the input's mode cannot honour.
func (b *builder) checkModeOptions(in Input) (findings connectors.Findings) {
	refuse := func(set bool, option, need string) {
		if set {
			findings.Refuse(fmt.Errorf("%s: %s needs %s", in.Name, option, need))
		}
	}
	const aKey, aLog = "a replication_key that tap reads by", "a change log, and this table is polled"
	refuse(in.Mode != ByKey && in.Stream.Sorted != nil, "is_sorted", aKey)
	refuse(in.Mode != ByKey && in.Stream.Lookback > 0, "lookback", aKey)
	refuse(!in.Mode.IsIncremental() && in.Stream.StartDate != "" && in.Read.Streams == nil, "start_date", aKey)
	if in.Stream.DetectDeletes {
		findings.Refuse(checkDetectDeletes(in))
	}
	if polled := in.Mode != ByLog && b.flow.FollowsChanges(); polled {
		refuse(in.Read.PreImage, "enablePreImage()", aLog)
		refuse(in.Read.ChangedOnly, "disable_filling_modified_data()", aLog)
		refuse(in.Read.Tuning.LogBatch > 0 && in.Read.Streams == nil, "increase_read_size()", aLog)
	} else if in.Read.Tuning.PollInterval > 0 && in.Read.Streams == nil {
		findings.Warn("poll_interval has no effect on %s, which is not polled", in.Name)
	}
	return findings
}

func checkDetectDeletes(in Input) error {
	refusal := func(cause, remedy string) error {
		return connectors.WithRemedy(fmt.Errorf("%s: detect_deletes needs a replication_key that tap reads by, and %s", in.Name, cause), "%s", remedy)
	}
	switch in.Mode {
	case ByLog:
		return refusal("this table's change log already has its deletes", "leave it out")
	case ByRereading:
		return refusal("this table is read whole, which already finds its deletes", "leave it out")
	case ByStream:
		return refusal("a Singer tap cannot be asked for its keys", "leave it out, and select the stream as FULL_TABLE or LOG_BASED in a catalog")
	default:
		return nil
	}
}

// refuseIgnoredDeletes refuses a search for deletes that no write would apply.
func (b *builder) refuseIgnoredDeletes(root Input, steps []graph.Step) {
	applies := func(s graph.Step) bool { return s.Write != nil && s.Write.OnDelete != graph.OnDeleteIgnore }
	writes := slices.ContainsFunc(steps, func(s graph.Step) bool { return s.Write != nil })
	if root.Stream.DetectDeletes && writes && !slices.ContainsFunc(steps, applies) {
		b.refuse(root.Label, connectors.WithRemedy(fmt.Errorf(`%s: detect_deletes finds deletes, and on_delete="ignore" drops them all`, root.Name), "leave out one of the two"))
	}
}

func (b *builder) refuseOnlyCDC(root Input) {
	if b.flow.Sync == graph.SyncCDC && root.Mode != ByLog {
		b.refuse(root.Label, connectors.WithRemedy(errors.New("only_cdc() needs a change log, and "+root.Name.String()+" is polled"),
			"leave it out, and skip old rows with start_date="))
	}
}

// selection is the operator that removes what a catalog leaves out, or nil. It
// also notes the columns that need not be read at all. The keys always stay.
func selection(in *Input) *node.Op {
	layout := layoutOf(*in)
	var paths []string
	for _, parts := range in.Stream.Unselected {
		path := strings.Join(parts, ".")
		// A catalog may be older than its table.
		var unknown connectors.Findings
		layout.Require(path, &unknown)
		if unknown.Problems != nil || slices.Contains(in.Table.Key, parts[0]) || path == in.Stream.ReplicationKey {
			continue
		}
		paths = append(paths, path)
		if len(parts) == 1 {
			in.Omit = append(in.Omit, path)
		}
	}
	if paths == nil {
		return nil
	}
	op, _ := fields.Exclude(graph.Paths{Paths: paths}, layout)
	return &op
}
