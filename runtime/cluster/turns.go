package cluster

import (
	"context"
	"time"

	"go.temporal.io/sdk/worker"

	"tap/internal/await"
)

const (
	slots = 1_000
	// A worker holds back for pausePerLease for each lease that it has, before it asks for another.
	pausePerLease = 200 * time.Millisecond
	longestPause  = 3 * time.Second
)

// takingTurns spreads leases. Temporal gives a task to the poller that has waited
// longest, so workers with one poller each take turns. When many leases wait, as
// after a failover, the pause lets the least busy workers take the most.
type takingTurns struct{ worker.SlotSupplier }

func (t takingTurns) ReserveSlot(ctx context.Context, info worker.SlotReservationInfo) (*worker.SlotPermit, error) {
	if err := await.Sleep(ctx, min(time.Duration(info.NumIssuedSlots())*pausePerLease, longestPause)); err != nil {
		return nil, err
	}
	return t.SlotSupplier.ReserveSlot(ctx, info)
}

func newTuner() (worker.WorkerTuner, error) {
	fixed, err := worker.NewFixedSizeTuner(worker.FixedSizeTunerOptions{NumWorkflowSlots: slots, NumActivitySlots: slots, NumLocalActivitySlots: slots, NumNexusSlots: slots})
	if err != nil {
		return nil, err
	}
	return worker.NewCompositeTuner(worker.CompositeTunerOptions{
		ActivitySlotSupplier: takingTurns{fixed.GetActivityTaskSlotSupplier()},
		WorkflowSlotSupplier: fixed.GetWorkflowTaskSlotSupplier(), LocalActivitySlotSupplier: fixed.GetLocalActivitySlotSupplier(),
		NexusSlotSupplier: fixed.GetNexusSlotSupplier(), SessionActivitySlotSupplier: fixed.GetSessionActivitySlotSupplier(),
	})
}
