package incremental

import (
	"context"
	"errors"
	"fmt"
	"time"

	"tap/connectors"
	"tap/internal/spell"
	"tap/runtime/graph"
	"tap/runtime/node/convert"
)

// sampleRows is how many rows Check reads to see whether text holds dates.
const sampleRows = 100

var errSampled = errors.New("the sample is complete")

// Check finds what is wrong with reading a table by stream.ReplicationKey.
func Check(ctx context.Context, source connectors.Source, table connectors.Table, stream graph.Stream) connectors.Findings {
	var findings connectors.Findings
	f := newField(source, table, stream.ReplicationKey)
	if err := checkExists(table, f.name); err != nil {
		findings.RefuseIfCertain(!table.Open, err)
		if !table.Open {
			return findings
		}
	}
	findings.Refuse(f.checkSettings(stream))
	if findings.Err() != nil {
		return findings
	}
	if option := dateOption(stream); option != "" && (!f.kind.IsDate() || f.loose) {
		findings.Refuse(f.checkSample(ctx, source, table, option))
	}
	if sorted, ok := source.(connectors.SortedSource); ok {
		indexed, err := sorted.IsIndexed(ctx, table, f.name)
		findings.Refuse(err)
		if err == nil && !indexed {
			findings.Warn("no index is known to serve the replication key %s, so every pass may read the whole table", f)
		}
	}
	if f.kind == connectors.KindText && !f.readsDateText() {
		findings.Warn("the replication key %s is text, and is compared as text: any dates in it need one spelling and one zone", f)
	}
	return findings
}

// takesDates reports whether start_date and lookback can apply to a replication key.
func takesDates(source connectors.Source, table connectors.Table, replicationKey string) bool {
	return newField(source, table, replicationKey).holds(dates)
}

func checkExists(table connectors.Table, name string) error {
	if connectors.ColumnIndex(table.Columns, name) >= 0 || table.Open && len(table.Columns) == 0 {
		return nil
	}
	return fmt.Errorf("%s has no field %q to be the replication key%s", table.Name, name, spell.Hint(name, connectors.ColumnNames(table.Columns)))
}

// checkSettings makes the checks that need no rows.
func (f field) checkSettings(stream graph.Stream) error {
	if f.kind != connectors.KindAny && familyOf(f.kind) == unordered {
		return connectors.WithRemedy(fmt.Errorf("%s is of type %s, which cannot be a replication key", f, f.kind),
			"choose a date-time or a number that grows whenever a row changes")
	}
	if stream.Lookback < 0 {
		return fmt.Errorf("lookback is %s, and cannot be negative", stream.Lookback)
	}
	if _, ok := connectors.ParseMoment(stream.StartDate, time.UTC); !ok && stream.StartDate != "" {
		return fmt.Errorf("start_date is %.100q: want an ISO 8601 date or date-time, such as 2025-01-31 or 2025-01-31T08:30:00Z", stream.StartDate)
	}
	if option := dateOption(stream); option != "" && !f.holds(dates) {
		return f.noDate(option, "is of type "+f.kind.String())
	}
	return nil
}

// dateOption names a setting that needs the key to be a date, if one is given.
func dateOption(stream graph.Stream) string {
	switch {
	case stream.StartDate != "":
		return "start_date"
	case stream.Lookback != 0:
		return "lookback"
	default:
		return ""
	}
}

func (f field) noDate(option, found string) error {
	return connectors.WithRemedy(fmt.Errorf("%s needs a replication key that is a date, and %s %s", option, f, found),
		"leave out %s, or choose another replication key", option)
}

// checkSample refuses a field whose first rows have values, of which none is a date.
func (f field) checkSample(ctx context.Context, source connectors.Source, table connectors.Table, option string) error {
	var refusal error
	request := connectors.ScanRequest{Table: table.Keeping(f.name), ChunkRows: sampleRows, BatchRows: sampleRows}
	_, err := source.Scan(ctx, request, func(rows []connectors.Record) error {
		for _, row := range rows {
			v := row.Get(f.name)
			if f.markOf(v).family == dates {
				refusal = nil
				break
			}
			if !v.IsNull() && v.String() != "" {
				refusal = f.noDate(option, "holds "+convert.Describe(v))
			}
		}
		return errSampled
	})
	if err != nil && !errors.Is(err, errSampled) {
		return err
	}
	return refusal
}
