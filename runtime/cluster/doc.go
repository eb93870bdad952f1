// Package cluster runs flows on a pool of workers, through Temporal.
//
// A flow is one workflow, which lives until the flow is deleted and shows its
// whole [record] as its memo. So a client reads a flow with no worker's help, and
// changes one that is not running by handing back an edited record.
//
// While the flow runs, each group of its tables is one activity at a time: a
// lease. The worker that takes it starts a process, the holder, which runs the
// engine and sends the heartbeats itself. Each heartbeat stores a checkpoint, and
// a holder whose heartbeats go unanswered exits well before the activity times
// out. The workflow then starts the next lease from the last checkpoint.
//
// Whatever could hold a value from a row, which is a checkpoint or an error of the
// engine, is sealed with a [Key] that Temporal never sees.
package cluster
