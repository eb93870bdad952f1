package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/pprof"
	"strconv"

	"tap/connectors"
)

// profileVariable names a folder in which each process leaves PID.cpu and PID.heap, for go tool pprof.
const profileVariable = "TAP_PROFILE"

// profiled runs work, under the profiler if the environment asks for that.
func profiled(work func() error) error {
	folder := os.Getenv(profileVariable)
	if folder == "" {
		return work()
	}
	stem := filepath.Join(folder, strconv.Itoa(os.Getpid()))
	cpu, err := os.Create(stem + ".cpu")
	if err != nil {
		return connectors.WithRemedy(fmt.Errorf("%s: %w", profileVariable, err), "set it to a folder that you can write to, or unset it")
	}
	defer cpu.Close()
	if err := pprof.StartCPUProfile(cpu); err != nil {
		return err
	}
	err = work()
	pprof.StopCPUProfile()
	return errors.Join(err, writeHeapProfile(stem+".heap"))
}

func writeHeapProfile(path string) error {
	heap, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(pprof.WriteHeapProfile(heap), heap.Close())
}
