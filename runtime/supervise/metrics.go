package supervise

import (
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"

	"tap/runtime/control"
	"tap/runtime/graph"
)

// flowsAtOnce bounds the flows that one scrape asks together.
const flowsAtOnce = 16

// reading is all that is known of one flow.
type reading struct {
	control.Status
	counters
	retained []control.Retained
}

// series is a metric with one value for each flow.
type series struct {
	name, help string
	kind       prometheus.ValueType
	value      func(reading) float64
}

func flowSeries() []series {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	return []series{
		{"up", "1 while the flow's process is alive.", gauge, func(r reading) float64 { return flag(r.Running()) }},
		{"wanted", "1 from a start until a stop, a reset or the end of a pass.", gauge, func(r reading) float64 { return flag(r.wanted) }},
		{"healthy", "1 while the flow runs, and is not retrying, stalled or unresponsive.", gauge, func(r reading) float64 {
			return flag(r.Running() && r.Error == "")
		}},
		{"loaded", "1 once the initial load is done.", gauge, func(r reading) float64 { return flag(r.Loaded) }},
		{"rows_total", "Upserts and deletes since the first start or the last reset.", counter, func(r reading) float64 { return float64(r.TotalRows) }},
		{"lag_seconds", "The time from a commit at the source to its write.", gauge, func(r reading) float64 { return float64(r.DelayMillis) / 1000 }},
		{"errors_total", "Runs that failed or died while tap serve watched.", counter, func(r reading) float64 { return float64(r.failures) }},
		{"rows_set_aside", "Rejected rows that the errors command lists.", gauge, func(r reading) float64 { return float64(r.SetAside) }},
		{"retries_total", "Passing faults that the flow's latest process has retried.", counter, func(r reading) float64 { return float64(r.Retries) }},
		{"restarts_total", "Times that tap serve has started the flow again.", counter, func(r reading) float64 { return float64(r.restarts) }},
		{"skipped_runs_total", "Scheduled passes left out because the last one still ran.", counter, func(r reading) float64 { return float64(r.skipped) }},
		{"state_bytes", "The disk space of the flow's state.", gauge, func(r reading) float64 { return float64(r.StateBytes) }},
	}
}

func flag(set bool) float64 {
	if set {
		return 1
	}
	return 0
}

// collector reads the flows at each scrape. Flows come and go, so it describes nothing ahead.
type collector struct {
	ctx        context.Context
	control    *control.Controller
	countersOf func(id string) counters
}

func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect leaves out a flow that cannot be read, which /healthz names, and one that a cluster has.
func (c collector) Collect(metrics chan<- prometheus.Metric) {
	flows, _ := c.control.Home().Flows()
	var group errgroup.Group
	group.SetLimit(flowsAtOnce)
	for _, flow := range flows {
		group.Go(func() error {
			r, err := c.read(flow)
			if err == nil {
				r.report(metrics)
			}
			return err
		})
	}
	_ = group.Wait()
}

func (c collector) read(flow graph.Flow) (r reading, err error) {
	if r.Status, err = c.control.Status(c.ctx, flow.ID); err != nil {
		return r, err
	}
	r.retained = c.control.Retained(c.ctx, flow.ID)
	r.counters = c.countersOf(flow.ID)
	return r, nil
}

func (r reading) report(metrics chan<- prometheus.Metric) {
	send := func(name, help string, kind prometheus.ValueType, value float64, labels prometheus.Labels) {
		metrics <- prometheus.MustNewConstMetric(prometheus.NewDesc("tap_flow_"+name, help, []string{"flow"}, labels), kind, value, r.Name)
	}
	for _, s := range flowSeries() {
		send(s.name, s.help, s.kind, s.value(r), nil)
	}
	for _, status := range []string{control.StatusEdit, control.StatusRunning, control.StatusStop, control.StatusComplete, control.StatusError} {
		send("status", "1 for the status that the flow has.", prometheus.GaugeValue, flag(r.Status.Status == status), prometheus.Labels{"status": status})
	}
	if !r.nextRun.IsZero() {
		send("next_run_timestamp_seconds", "When the schedule next starts the flow.", prometheus.GaugeValue, float64(r.nextRun.Unix()), nil)
	}
	for _, held := range r.retained {
		if held.Bytes != nil {
			send("retained_log_bytes", "The log that a source keeps for the flow.", prometheus.GaugeValue, float64(*held.Bytes), prometheus.Labels{"data_source": held.DataSource})
		}
	}
}
