package monitor

import (
	"context"
	"regexp"
	"strconv"
	"strings"
	"time"

	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/progress"
)

const (
	// keptSamples is more than the widest sparkline shows.
	keptSamples = 600
	// searchedLogLines is how far back the cause of a retry is looked for.
	searchedLogLines = 200
)

// history is what has been seen of one flow.
type history struct {
	flow graph.Flow
	// asking means that a question to the flow is open. status is blank until the first answer.
	asking bool
	status control.Status
	gauge  progress.Gauge
	load   progress.Load
	// rates are in rows a second, and lags in milliseconds.
	rates, lags []float64
	lastError   failure
}

type failure struct {
	at    time.Time
	cause string
}

func (h *history) record(now time.Time, status control.Status) {
	h.status, h.load = status, h.gauge.Measure(now, status.Tables)
	if status.Status != control.StatusRunning {
		h.gauge, h.load.ETA = progress.Gauge{}, 0
	}
	h.rates = canvas.Latest(append(h.rates, status.QPS), keptSamples)
	h.lags = canvas.Latest(append(h.lags, float64(status.DelayMillis)), keptSamples)
	if status.Error != "" {
		h.lastError = failure{now, status.Error}
	}
}

// Report is a flow's status with what the monitor has worked out.
type Report struct {
	control.Status
	// Load is nil unless a table is still to be loaded.
	Load *LoadReport `json:"load"`
	// LastError stays after the flow has recovered from it.
	LastError string `json:"last_error"`
}

// LoadReport has zero for an estimate or an ETA that is not known.
type LoadReport struct {
	Read       int64 `json:"read"`
	Estimate   int64 `json:"estimate"`
	ETASeconds int64 `json:"eta_seconds"`
}

func (h *history) report() Report {
	report := Report{Status: h.status, LastError: h.lastError.cause}
	if h.load.Active {
		report.Load = &LoadReport{h.load.Read, h.load.Estimate, int64(h.load.ETA.Seconds())}
	}
	return report
}

// loggedFailure finds the last error in a flow's log, for one that came and went between two samples.
func loggedFailure(ctx context.Context, c *control.Controller, id string) failure {
	var log strings.Builder
	_ = c.Logs(ctx, id, searchedLogLines, false, &log) // the count of retries shows even without it
	return lastFailureIn(log.String())
}

func lastFailureIn(log string) (last failure) {
	entry := regexp.MustCompile(`(?m)^time=(\S+) level=(?:WARN|ERROR) .*? error=("(?:[^"\\]|\\.)*"|\S+)`)
	for _, match := range entry.FindAllStringSubmatch(log, -1) {
		last.at, _ = time.Parse(time.RFC3339, match[1])
		if cause, err := strconv.Unquote(match[2]); err == nil {
			last.cause = cause
		} else {
			last.cause = match[2]
		}
	}
	return last
}
