package cluster

import (
	"cmp"
	"slices"

	"tap/runtime/control"
	"tap/runtime/meter"
)

// phaseWaiting is that of a group with no holder.
const phaseWaiting = "waiting_for_worker"

// phasesByUrgency decides the phase of a split flow: that of the group that is furthest behind.
func phasesByUrgency() []string {
	return []string{
		string(meter.PhaseRetrying), string(meter.PhaseStalled), phaseWaiting, control.PhaseWaiting, string(meter.PhaseConnecting),
		string(meter.PhaseLoading), string(meter.PhaseCDC), string(meter.PhaseComplete),
	}
}

func (v view) hasProgress() bool {
	return slices.ContainsFunc(v.Groups, func(group progress) bool { return group.HasProgress })
}

// status adds up the groups.
func (v view) status() control.Status {
	flow := v.definition.Flow
	total := control.Status{ID: flow.ID, Name: flow.Name, Sync: flow.Sync, Status: v.Status, Loaded: len(v.Groups) > 0}
	cause := v.Fault
	for _, group := range v.Groups {
		figures := group.Figures
		total.TotalRows, total.SetAside = total.TotalRows+figures.TotalRows, total.SetAside+figures.SetAside
		total.Retries, total.Loaded = total.Retries+figures.Retries+group.Lost, total.Loaded && figures.Loaded
		total.Tables, total.Steps = append(total.Tables, figures.Tables...), addSteps(total.Steps, figures.Steps)
		if figures.LeftOut != nil { // every group finds the same
			total.LeftOut = figures.LeftOut
		}
		if !v.running() {
			continue
		}
		total.Building = cmp.Or(total.Building, figures.Building)
		cause, total.Workers = cmp.Or(cause, group.Fault), append(total.Workers, group.Holder.Worker)
		if phases := phasesByUrgency(); total.Phase == "" || slices.Index(phases, group.phase()) < slices.Index(phases, total.Phase) {
			total.Phase = group.phase()
		}
		if group.Holder.Worker != "" {
			total.QPS, total.StateBytes = total.QPS+figures.QPS, total.StateBytes+figures.StateBytes
			total.DelayMillis = max(total.DelayMillis, figures.DelayMillis)
			if figures.Waiting() {
				total.WaitingFor = figures.WaitingFor
			}
		}
	}
	if v.Stopping {
		total.Phase = control.PhaseStopping
	}
	if flow.Schedule != "" {
		total.Schedule = control.Schedule{Cron: flow.Schedule, Suspended: v.Schedule == ""}.Planned()
	}
	if cause != nil {
		key, _ := findKey() // without one, the text says what to do
		total.Error = cause.text(key)
	}
	return total
}

func (p progress) phase() string {
	switch {
	case p.isComplete():
		return string(meter.PhaseComplete)
	case p.Outcome == declined:
		return string(meter.PhaseRetrying)
	case p.Holder.Worker == "":
		return phaseWaiting
	}
	return p.Figures.Phase
}

func addSteps(total, more []meter.StepCount) []meter.StepCount {
	for _, count := range more {
		i, listed := slices.BinarySearchFunc(total, count.Step, func(c meter.StepCount, step int) int { return c.Step - step })
		if !listed {
			total = slices.Insert(total, i, meter.StepCount{Step: count.Step})
		}
		total[i].In, total[i].Out = total[i].In+count.In, total[i].Out+count.Out
	}
	return total
}
