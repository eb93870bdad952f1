package control

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"os/signal"
	"reflect"
	"sync"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"tap/connectors"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/state"
)

// publishInterval bounds how stale the status file of a killed flow is.
const publishInterval = 2 * time.Second

// samplesFile lies outside the state folder, so that the first pass after a reset is judged too.
const samplesFile = "samples.json"

// blockBytes is the room that a file has on most disks, however short it is.
const blockBytes = 4 << 10

// process is this process in its role as a flow's owner.
type process struct {
	flow     graph.Flow
	dir      folder
	lock     *flock.Flock
	listener net.Listener
	log      *slog.Logger
	// ctx ends when the flow is asked to stop, or has ended by itself.
	ctx  context.Context
	stop context.CancelFunc
	// engine, store and connect are set before opened is closed.
	opened  chan struct{}
	engine  *engine.Engine
	store   *state.Store
	connect home.Connector

	mu sync.Mutex
	// published is the report in the status file.
	published report
}

// host runs a flow in this process until it completes or fails, or ctx ends.
func (c *Controller) host(ctx context.Context, id string, claimed func()) error {
	// The reader of a detached process's stderr may exit, and a write there must not end the flow.
	if os.Getenv(occasionVariable) != "" {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	p := &process{opened: make(chan struct{})}
	p.ctx, p.stop = context.WithCancel(ctx)
	defer p.stop()
	err := c.exclusively(ctx, id, func(flow graph.Flow) error {
		p.flow, p.dir = flow, c.folder(flow)
		if err := c.checkClusterSharers(flow.ID); err != nil {
			return err
		}
		return p.claim()
	})
	if errors.Is(err, context.Canceled) {
		return nil // stopped before it began
	} else if err != nil {
		return c.explainDisk(err)
	}
	defer p.lock.Close()
	log, closeLog := p.dir.openLog()
	defer closeLog()
	p.log = log
	p.log.Info("flow started", "flow", p.flow.Name, "pid", os.Getpid())

	var server sync.WaitGroup
	server.Go(func() { serve(p.listener, p.answer) })
	claimed()
	err = p.finish(c.explainDisk(p.run(c)))
	_ = p.listener.Close()
	server.Wait()
	if p.store != nil && !errors.As(err, new(abandonedError)) {
		err = errors.Join(err, p.store.Close())
	}
	return err
}

// claim makes this process the owner. The caller holds the command lock.
func (p *process) claim() error {
	var previous report
	owned, err := p.dir.ifUnowned(func() (err error) {
		previous, err = p.dir.storedReport()
		return err
	})
	if err != nil {
		return err
	}
	if owned {
		return errRunning(p.flow)
	}
	if err := p.dir.admit(takeOccasion()); err != nil {
		return err
	}
	if p.lock, err = p.dir.takeOwnership(); err != nil {
		return err
	}
	first := report{
		Version: reportVersion, HasProgress: previous.HasProgress, Checkpoints: previous.Checkpoints,
		Launch: launch{PID: os.Getpid(), UnixNanos: time.Now().UnixNano()},
		Status: Status{
			ID: p.flow.ID, Name: p.flow.Name, Sync: p.flow.Sync, Status: StatusRunning, Phase: string(engine.PhaseConnecting),
			PID: os.Getpid(), TotalRows: previous.TotalRows, SetAside: previous.SetAside, Loaded: previous.Loaded && p.flow.Sync != graph.SyncFull,
		},
	}
	if err = p.publish(first); err == nil {
		p.listener, err = p.dir.listen()
	}
	if err != nil {
		_ = p.publishLast(first.ended(StatusError, err)) // it could only repeat err
		return errors.Join(err, p.lock.Unlock())
	}
	return nil
}

func errRunning(flow graph.Flow) error {
	return connectors.WithRemedy(errors.New("the flow is already running"), "to move it here, first run: stop %s", flow.Name)
}

// run runs the engine, and keeps the status file fresh meanwhile.
func (p *process) run(c *Controller) (err error) {
	paceCollector(p.flow)
	outOfMemory, err := watchMemory(p.ctx)
	if err != nil {
		return err
	}
	if err := c.deleted().bequeath(p.flow.ID); err != nil {
		return err
	}
	if p.store, err = state.Open(p.dir.path(stateDir)); err != nil {
		return err
	}
	p.connect = c.home.Connector(p.log)
	p.engine = engine.New(engine.Config{
		Flow: p.flow, Store: p.store, Log: p.log, Connect: p.connect,
		Ledger: ledger(p.dir.path(ledgerFile)), Samples: ledger(p.dir.path(samplesFile)),
		Peers: peers{c, p.flow.ID}, CheckPlan: c.checkPlanForCycles(p.flow),
		Checkpoints: p.lastPublished().checkpoints(),
	})
	close(p.opened)
	return p.drive(outOfMemory, func() {
		if err := p.publish(p.measure()); err != nil {
			p.log.Warn("cannot write the status file", "error", err)
		}
	})
}

// drive runs the engine until it ends or must be given up, and calls publish whenever there may be news.
func (p *process) drive(outOfMemory <-chan int, publish func()) error {
	result := make(chan error, 1)
	go func() { result <- p.engine.Run(p.ctx) }()
	ticker := time.NewTicker(publishInterval)
	defer ticker.Stop()
	ready, stopping := p.engine.Ready(), p.ctx.Done()
	var overdue <-chan time.Time
	for {
		select {
		case err := <-result:
			return err
		case <-overdue:
			return abandonedError{fmt.Errorf("it did not stop within %v; the next start resumes from the last checkpoint", stopGrace)}
		case megabytes := <-outOfMemory:
			return p.errMemory(megabytes)
		case <-stopping:
			stopping, overdue = nil, time.After(stopGrace)
		case <-ready:
			ready = nil
		case <-ticker.C:
		}
		publish()
	}
}

// finish records how the run ended.
func (p *process) finish(cause error) error {
	last, status := p.measure(), StatusStop
	p.stop()
	switch {
	case cause != nil:
		status = StatusError
		p.log.Error("flow failed", "error", cause)
		if damaged, found := errors.AsType[state.DamagedError](cause); found {
			p.log.Error("the damage to the state", "detail", damaged.Detail.Error())
		}
	case p.isOpen() && p.engine.Stats().Phase == engine.PhaseComplete:
		status = StatusComplete
		p.log.Info("flow complete", "total_rows", last.TotalRows)
	default:
		p.log.Info("flow stopped", "total_rows", last.TotalRows)
	}
	return cmp.Or(cause, p.publishLast(last.ended(status, cause)))
}

// publishLast falls back on overwriting the status file, which takes no room on
// a full disk. Nobody reads the file until this process has let go of the flow.
func (p *process) publishLast(last report) error {
	err := p.publish(last)
	if err == nil {
		return nil
	}
	file, openErr := os.OpenFile(p.dir.path(statusFile), os.O_WRONLY, 0)
	if openErr != nil {
		return err
	}
	defer file.Close()
	// Their progress makes way for the cause, and spaces cover the rest of the old text.
	last.Tables, last.Steps = nil, nil
	text, _ := json.Marshal(last) // it has encoded for publish
	info, statErr := file.Stat()
	if statErr != nil || len(text) > max(int(info.Size()), blockBytes) {
		return err
	}
	_, err = fmt.Fprintf(file, "%s%s", text, bytes.Repeat([]byte(" "), max(0, int(info.Size())-len(text))))
	return err
}

// publish replaces the status file. Only the goroutine in host calls it.
func (p *process) publish(next report) error {
	if reflect.DeepEqual(next, p.published) {
		return nil
	}
	err := home.WriteFile(p.dir.path(statusFile), next)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.published = next
	return err
}
