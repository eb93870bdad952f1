package graph

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"tap/connectors"
)

// Validate reports every fault that shows without looking at a database.
func (f Flow) Validate() error {
	if f.Name == "" {
		return errors.New("a flow needs a name")
	}
	if len(f.Steps) == 0 || f.Steps[0].Read == nil {
		return f.errNoSource()
	}
	var findings connectors.Findings
	findings.Refuse(f.validateStartTime())
	findings.Refuse(f.validateSchedule())
	findings.Refuse(f.validateEnding())
	for i, step := range f.Steps {
		findings.Add(step.Label(), connectors.Problem(f.validateStep(i)))
	}
	for _, branch := range f.Branches() {
		grouped := false
		for _, step := range branch.Steps {
			grouped = grouped || step.GroupBy != nil || step.Aggregate != nil
			if step.Write != nil {
				findings.Add(step.Label(), connectors.Problem(validatePairing(*branch.Source.Read, *step.Write, grouped)))
			}
		}
	}
	return findings.Err()
}

// Matcher gives the test of whether a table's name fits Pattern, and none of Excluded.
func (r Read) Matcher() (func(table string) bool, error) {
	taken, err := wholeName(r.Pattern)
	if err != nil {
		return nil, fmt.Errorf("table_re: %w", err)
	}
	excluded := make([]*regexp.Regexp, len(r.Excluded))
	for i, pattern := range r.Excluded {
		if excluded[i], err = wholeName(pattern); err != nil {
			return nil, fmt.Errorf("exclude_tables: %w", err)
		}
	}
	return func(table string) bool {
		return taken.MatchString(table) && !slices.ContainsFunc(excluded, func(e *regexp.Regexp) bool { return e.MatchString(table) })
	}, nil
}

func wholeName(pattern string) (*regexp.Regexp, error) {
	if _, err := regexp.Compile(pattern); err != nil {
		return nil, err
	}
	return regexp.Compile(`^(?:` + pattern + `)$`)
}

func (f Flow) validateStartTime() error {
	switch {
	case f.CDCStart.IsZero():
		return nil
	case f.Sync != SyncCDC:
		return connectors.WithRemedy(errors.New("config_cdc_start_time: a flow that loads its tables starts from the present"),
			"call only_cdc(), or leave the start time out")
	case f.HasLookup() || slices.ContainsFunc(f.Steps, Step.Summarises):
		return connectors.WithRemedy(errors.New("config_cdc_start_time: a lookup, a group or a top cannot see its table as it was in the past"),
			"leave the start time out")
	}
	return nil
}

func (f Flow) validateEnding() error {
	last := f.Steps[len(f.Steps)-1]
	if last.Write == nil {
		return connectors.WithRemedy(fmt.Errorf("flow %s ends with %s, so its rows go nowhere", f.Name, last.Method()), `end it with write_to("DB.table")`)
	}
	for _, branch := range f.Branches() {
		if len(branch.Steps) == 0 || branch.Steps[len(branch.Steps)-1].Write != last.Write {
			return connectors.WithRemedy(fmt.Errorf("%s: these rows never reach the last write_to", branch.Source.Label()),
				"end every branch with union(): read_from(a).union().read_from(b).union().write_to(t, pk=[...])")
		}
	}
	return nil
}

func (f Flow) validateStep(i int) error {
	switch step := f.Steps[i]; {
	case step.Read != nil:
		return f.validateRead(*step.Read)
	case step.Write != nil && len(step.Write.Key) == 0 && f.isMerged(i):
		return connectors.WithRemedy(errors.New("rows from a union need a key"), "name the fields that tell them apart, with pk=[...]")
	case step.Write != nil:
		return cmp.Or(refuseRepeats("pk", step.Write.Key), f.validateWrite(*step.Write))
	case step.Lookup != nil:
		return f.validateLookup(*step.Lookup)
	case step.Mask != nil:
		return step.Mask.Validate()
	case step.Method() == "":
		return errors.New("the step is of no known kind")
	}
	return nil
}

func (f Flow) validateLookup(lookup Lookup) error {
	switch {
	case len(lookup.Relation) == 0:
		return connectors.WithRemedy(errors.New("the relation is empty"), `pair the fields to join on: relation=[["parent_field", "child_field"]]`)
	case lookup.Limit < 0:
		return fmt.Errorf("limit is %d, and must be at least 1", lookup.Limit)
	case lookup.Limit > 1 && !lookup.Array:
		return connectors.WithRemedy(fmt.Errorf("limit is %d, and an object is one match", lookup.Limit), `give type="array", or leave out limit`)
	case lookup.Chain == nil:
		return nil
	case lookup.Chain.depth() > maxChainDepth:
		return connectors.WithRemedy(fmt.Errorf("flows are looked up inside each other more than %d deep", maxChainDepth),
			"write an inner one to a table in a flow of its own, and look up that table")
	case lookup.Array && lookup.Path == "" && lookup.Table == "":
		return connectors.WithRemedy(fmt.Errorf("flow %s names no table to call the array after", lookup.Chain.Name), "give the lookup a path=")
	}
	chain := lookup.Chain.Flow()
	chain.Sync = f.Sync
	return chain.validateAsChain()
}

// maxChainDepth bounds the nesting of chains. Each level may name the next many times, so a plan can grow fast.
const maxChainDepth = 8

func (c Chain) depth() int {
	below := 0
	for _, step := range c.Steps {
		if step.Lookup != nil && step.Lookup.Chain != nil {
			below = max(below, step.Lookup.Chain.depth())
		}
	}
	return 1 + below
}

func (f Flow) validateAsChain() error {
	if len(f.Steps) == 0 || f.Steps[0].Read == nil {
		return f.errNoSource()
	}
	var findings connectors.Findings
	for i, step := range f.Steps {
		var err error
		switch {
		case step.Write != nil:
			err = connectors.WithRemedy(fmt.Errorf("flow %s is looked up, so it cannot write", f.Name), "leave out its write_to, or look up the table that it writes")
		case step.Read != nil && step.Read.ChangedOnly:
			err = connectors.WithRemedy(errors.New("a lookup needs whole rows"), "leave out disable_filling_modified_data()")
		default:
			err = f.validateStep(i)
		}
		findings.Add(step.Label(), connectors.Problem(err))
	}
	return findings.Err()
}

func (f Flow) errNoSource() error {
	return connectors.WithRemedy(fmt.Errorf("flow %s does not start with a source", f.Name), `begin it with read_from("DB.table")`)
}

// isMerged reports whether step i comes after a union, in no branch of its own, and with no groups to give it a key.
func (f Flow) isMerged(i int) bool {
	for _, step := range slices.Backward(f.Steps[:i]) {
		if step.Read != nil || step.Union != nil || step.GroupBy != nil || step.Aggregate != nil {
			return step.Union != nil
		}
	}
	return false
}

func (f Flow) validateRead(read Read) error {
	switch {
	case read.Pattern != "" && len(read.Tables) > 0:
		return errors.New("give table or table_re, not both")
	case read.Query != "" && len(read.Tables) != 1:
		return errors.New("a query stands in for exactly one table")
	case read.Query != "" && f.FollowsChanges() && read.Stream.ReplicationKey == "":
		return connectors.WithRemedy(errors.New("a query has no change log"), "call full_sync(), poll it with a replication_key, or use filter= instead")
	case read.Pattern != "":
		_, err := read.Matcher()
		return err
	case len(read.Tables) == 0:
		return connectors.WithRemedy(fmt.Errorf("no table of %s is named", read.DataSource), `give table=, or table_re=".*" for all of them`)
	}
	return refuseRepeats("table", read.Tables)
}

func (f Flow) validateWrite(write Write) error {
	switch copies := write.CopySchema != nil; {
	case copies && write.Shared:
		return connectors.WithRemedy(errors.New("copy_schema() is for tables of the flow's own"), "leave out shared=True")
	case copies && write.Mode != ModeCurrent:
		return connectors.WithRemedy(fmt.Errorf("under mode=%q a row has many versions, which the source's constraints would refuse", write.Mode), "leave out copy_schema()")
	case copies && (write.Tuning.CDCThreads > 1 || f.Groups > 1):
		return connectors.WithRemedy(errors.New("the constraints of copy_schema() need each transaction whole, from one writer"), "leave out set_cdc_threads and split")
	case write.Atomic && write.Tuning.CDCThreads > 1:
		return connectors.WithRemedy(errors.New("atomic=True needs one writer, and set_cdc_threads asks for several"), "leave out one of the two")
	case write.Mode != ModeCurrent && write.OnDelete != OnDeleteRemove:
		return connectors.WithRemedy(fmt.Errorf("mode=%q records each delete, and removes no row", write.Mode), "leave out on_delete")
	case write.Mode != ModeCurrent && write.Shared:
		return connectors.WithRemedy(fmt.Errorf("mode=%q needs a table of its own", write.Mode), "leave out shared=True")
	}
	return nil
}

// validatePairing is told whether the rows have been grouped, which gives them a key across their tables.
func validatePairing(read Read, write Write, grouped bool) error {
	several := read.Pattern != "" || len(read.Tables) > 1
	switch {
	case len(write.Tables) > 1 && len(write.Tables) != len(read.Tables):
		return connectors.WithRemedy(fmt.Errorf("%d target tables cannot pair with the source's list of %d", len(write.Tables), len(read.Tables)),
			"list one target for each source table, or give only the data source to keep the names")
	case len(write.Tables) == 1 && several && len(write.Key) == 0 && !grouped:
		return connectors.WithRemedy(fmt.Errorf("several source tables would be merged into %s", write.Tables[0]),
			"give only the data source to keep their names, or pk=[...] to merge them")
	}
	return refuseRepeats("table", write.Tables)
}

func refuseRepeats(argument string, names []string) error {
	for i, name := range names {
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("%s names %q twice", argument, name)
		}
	}
	return nil
}

// NextRun is the first time of a cron schedule that is later than after. A
// schedule that names no zone is in UTC, so that it means the same on every machine.
func NextRun(schedule string, after time.Time) (time.Time, error) {
	times, err := parseSchedule(schedule)
	if err == nil {
		if next := times.Next(after.UTC()); !next.IsZero() {
			return next, nil
		}
		err = errors.New("no such day comes")
	}
	return time.Time{}, connectors.WithRemedy(fmt.Errorf("%q is not a schedule: %w", schedule, err),
		`give the minute, hour, day, month and weekday, as in "*/15 * * * *" or "CRON_TZ=Europe/Berlin 30 2 * * MON"`)
}

func parseSchedule(schedule string) (cron.Schedule, error) {
	// The parser would panic on a zone alone, and round a short pause up.
	if strings.Contains(schedule, "TZ=") && !strings.Contains(schedule, " ") {
		return nil, errors.New("it has only a zone")
	}
	if _, pause, every := strings.Cut(schedule, "@every "); every {
		if length, err := time.ParseDuration(pause); err == nil && (length <= 0 || length%time.Second != 0) {
			return nil, errors.New("@every takes a whole number of seconds, from 1s")
		}
	}
	times, err := cron.ParseStandard(schedule)
	if pause, every := times.(cron.ConstantDelaySchedule); every {
		return multiplesOf(pause.Delay / time.Second), nil
	}
	return times, err
}

// multiplesOf counts its seconds from 1970. Counted from when a supervisor began,
// a pass could not be foretold, and each restart would put it off.
type multiplesOf int64

func (seconds multiplesOf) Next(after time.Time) time.Time {
	return time.Unix((after.Unix()/int64(seconds)+1)*int64(seconds), 0).UTC()
}

func (f Flow) validateSchedule() error {
	if f.Schedule == "" {
		return nil
	}
	if f.Sync != SyncFull {
		return connectors.WithRemedy(errors.New("schedule: a flow that follows changes never ends, so it cannot be started again"),
			"call full_sync(), or leave the schedule out")
	}
	_, err := NextRun(f.Schedule, time.Now())
	return err
}
