package graph

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/robfig/cron/v3"

	"tap/connectors"
)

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
