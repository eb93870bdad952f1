package cluster

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/gofrs/flock"
	"go.temporal.io/sdk/activity"

	"tap/runtime/home"
)

// job is what a worker writes to a holder's standard input. It keeps that open,
// so the holder hears of the worker's death. The holder prints its last progress.
type job struct {
	assignment
	Settings Settings `json:"settings"`
	Key      Key      `json:"key"`
	Worker   string   `json:"worker"`
	Token    []byte   `json:"token"`
	// Dir is new, since a store from an earlier lease has missed what other workers did.
	Dir string `json:"dir"`
}

// takeLease is the activity. It runs a holder, and waits for it.
func (w *Worker) takeLease(ctx context.Context, work assignment) (progress, error) {
	decline := func(cause error) (progress, error) {
		w.Log.Warn("cannot take a flow", "error", cause)
		work.Progress.Outcome, work.Progress.Fault = declined, plainFault(w.name, cause)
		return work.Progress, nil
	}
	if work.Version > recordVersion {
		return decline(errNewer)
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
	lifeline, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return decline(err)
	}
	orders := json.NewEncoder(lifeline)
	_ = orders.Encode(job{work, w.Settings, w.key, w.name, activity.GetInfo(ctx).TaskToken, dir}) // only a holder that has died does not read
	exited := make(chan error, 1)
	go func() { exited <- cmd.Wait() }()
	select {
	case err = <-exited:
	case <-activity.GetWorkerStopChannel(ctx):
		_ = orders.Encode(true)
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

const (
	leaseLock = "lease.lock"
	sweepLock = ".lock"
)

// makeLeaseDir makes a folder that is locked for as long as this process uses it.
func makeLeaseDir(parent string) (dir string, remove func(), err error) {
	if err := os.MkdirAll(parent, home.DirMode); err != nil {
		return "", nil, err
	}
	sweeps := flock.New(filepath.Join(parent, sweepLock))
	if err := sweeps.RLock(); err != nil {
		return "", nil, err
	}
	defer sweeps.Close()
	if dir, err = os.MkdirTemp(parent, "lease-"); err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, leaseLock))
	return dir, func() {
		_ = os.RemoveAll(dir) // or else the next worker to start does
		_ = lock.Close()
	}, lock.Lock()
}

// removeAbandoned removes the folders of killed workers, which hold copies of rows.
func removeAbandoned(parent string) {
	sweeps := flock.New(filepath.Join(parent, sweepLock))
	if sweeps.Lock() != nil {
		return // no worker has used this home
	}
	defer sweeps.Close()
	entries, _ := os.ReadDir(parent)
	for _, entry := range entries {
		dir := filepath.Join(parent, entry.Name())
		lock := flock.New(filepath.Join(dir, leaseLock))
		if free, _ := lock.TryLock(); free {
			_ = os.RemoveAll(dir)
		}
		_ = lock.Close()
	}
}
