package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"

	"go.temporal.io/sdk/activity"
)

// holderInput is what a worker writes to a holder's standard input. It keeps that open,
// so the holder hears of the worker's death. The holder prints its last progress.
type holderInput struct {
	assignment
	Settings Settings `json:"settings"`
	Key      Key      `json:"key"`
	Worker   string   `json:"worker"`
	Token    []byte   `json:"token"`
	// Dir is new, since a store from an earlier lease has missed what other workers did.
	Dir string `json:"dir"`
}

// takeLease is the activity. After an error, the workflow keeps the progress that it had and asks another worker.
func (w *Worker) takeLease(ctx context.Context, stored json.RawMessage) (progress, error) {
	work, err := decodeUpTo[assignment](recordVersion, stored)
	if err != nil {
		w.Log.Warn("cannot take a flow", "error", err)
		return progress{}, fmt.Errorf("worker %s: %w", w.name, err)
	}
	return w.runHolder(ctx, work)
}

// runHolder starts a holder, and waits for it.
func (w *Worker) runHolder(ctx context.Context, work assignment) (progress, error) {
	decline := func(cause error) (progress, error) {
		w.Log.Warn("cannot take a flow", "error", cause)
		work.Progress.Outcome, work.Progress.Fault = declined, plainFault(w.name, cause)
		return work.Progress, nil
	}
	dir, remove, err := makeLeaseDir(w.leasesDir())
	if err != nil {
		return decline(err)
	}
	defer remove()
	var output bytes.Buffer
	cmd := exec.Command(w.Command[0], w.Command[1:]...)
	// In a group of its own, the holder is spared a Ctrl-C until the worker has stopped polling.
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &output, os.Stderr, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return decline(err)
	}
	input := json.NewEncoder(stdin)
	_ = input.Encode(holderInput{work, w.Settings, w.key, w.name, activity.GetInfo(ctx).TaskToken, dir}) // only a holder that has died does not read
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-activity.GetWorkerStopChannel(ctx):
		_ = input.Encode(true)
		err = <-exited
	}
	var last progress
	if err = errors.Join(err, json.Unmarshal(output.Bytes(), &last)); err != nil {
		// Only Temporal knows the last checkpoint, and passes it on when the lease runs out.
		w.Log.Warn("a flow's process has ended without a result, so its lease is left to run out", "pid", cmd.Process.Pid, "exit", cmd.ProcessState.String())
		return last, activity.ErrResultPending
	}
	return last, nil
}
