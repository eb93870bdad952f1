package local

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
	"tap/internal/await"
	"tap/runtime/control"
	"tap/runtime/engine"
	"tap/runtime/graph"
	"tap/runtime/home"
	"tap/runtime/meter"
	"tap/runtime/plan"
	"tap/runtime/state"
)

// blockBytes is the room that a file has on most disks, however short it is.
const blockBytes = 4 << 10

// process is this process in its role as a flow's owner.
type process struct {
	flow     graph.Flow
	revision graph.Revision
	dir      Folder
	lock     *flock.Flock
	listener net.Listener
	log      *slog.Logger
	// ctx ends when the flow is asked to stop, or has ended by itself.
	ctx  context.Context
	stop context.CancelFunc
	// runner, store and connect are set before opened is closed.
	opened  chan struct{}
	runner  *control.Runner
	store   *state.Store
	connect home.Connector

	mu sync.Mutex
	// published is the report in the status file.
	published report
}

// host runs the flow in this process until it completes or fails, or ctx ends.
func (j job) host(ctx context.Context, claimed func()) error {
	// The reader of a detached process's stderr may exit, and a write there must not end the flow.
	if os.Getenv(triggerVariable) != "" {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}
	p := &process{dir: j.dir, opened: make(chan struct{})}
	p.ctx, p.stop = context.WithCancel(ctx)
	defer p.stop()
	err := j.exclusively(ctx, func(j job) error {
		saved, err := j.home.SavedFlow(j.flow.ID)
		if err != nil {
			return err
		}
		p.flow, p.revision = saved.Flow, saved.Revision
		if err := (peers{j.home, j.flow.ID}).checkClusters(); err != nil {
			return err
		}
		return p.claim()
	})
	if errors.Is(err, context.Canceled) {
		return nil // stopped before it began
	} else if err != nil {
		return explainDisk(j.home, err)
	}
	defer p.lock.Close()
	log, closeLog := p.dir.openLog()
	defer closeLog()
	p.log = log
	p.log.Info("flow started", "flow", p.flow.Name, "pid", os.Getpid())

	var server sync.WaitGroup
	server.Go(func() { serve(p.listener, p.answer) })
	claimed()
	err = p.run(j.home)
	err = p.finish(explainDisk(j.home, err))
	_ = p.listener.Close()
	server.Wait()
	if p.store != nil && !errors.As(err, new(control.AbandonedError)) {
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
	if err := p.dir.recordTrigger(takeTrigger()); err != nil {
		return err
	}
	if p.lock, err = p.dir.takeOwnership(); err != nil {
		return err
	}
	first := report{
		Version: reportVersion, Checkpoints: previous.Checkpoints,
		Launch: launch{PID: os.Getpid(), UnixNanos: time.Now().UnixNano()},
		Observation: control.Observation{HasProgress: previous.HasProgress, Revision: p.revision.Number, Status: control.Status{
			ID: p.flow.ID, Name: p.flow.Name, Sync: p.flow.Sync, Status: control.StatusRunning, Phase: string(meter.PhaseConnecting),
			PID: os.Getpid(), TotalRows: previous.TotalRows, SetAside: previous.SetAside, Loaded: previous.Loaded && p.flow.Sync != graph.SyncFull,
		}},
	}
	first.HasWaited, first.HasEnded, first.HasLoaded = previous.HasWaited, previous.HasEnded, previous.HasLoaded || previous.Loaded
	if err = p.publish(first); err == nil {
		p.listener, err = p.dir.listen()
	}
	if err != nil {
		_ = p.publishLast(first.ended(control.StatusError, err)) // it could only repeat err
		return errors.Join(err, p.lock.Unlock())
	}
	return nil
}

func errRunning(flow graph.Flow) error {
	return connectors.WithRemedy(errors.New("the flow is already running"), "to move it here, first run: stop %s", flow.Name)
}

// run runs the engine, and keeps the status file fresh meanwhile.
func (p *process) run(h *home.Home) (err error) {
	if err := control.InheritTargets(h, p.flow.ID); err != nil {
		return err
	}
	if p.store, err = state.Open(p.dir.path(home.StateDir)); err != nil {
		return err
	}
	checkCycles := func(ctx context.Context, planned *plan.Plan) error {
		now := home.SavedFlow{Flow: p.flow} // with the tables of the moment
		for _, target := range planned.Targets {
			now.Targets = append(now.Targets, graph.TableRef{Table: target.Name.Table})
		}
		return control.CheckCycles(ctx, h, nil, now, planned.Inputs())
	}
	p.connect = h.Connector(p.log)
	p.runner = control.NewRunner(engine.Config{
		Flow: p.flow, Revision: p.revision, Store: p.store, Log: p.log, Connect: p.connect,
		Ledger: p.dir.Ledger(), Samples: home.File(p.dir.path(samplesFile)),
		Peers: peers{h, p.flow.ID}, CheckPlan: checkCycles,
		Checkpoints: p.lastPublished().checkpoints(),
		Secrets: func() string {
			sources, _ := h.DataSources() // an unreadable one cannot be connected to
			return home.DigestOfFiles(sources)
		},
	})
	close(p.opened)
	if open, err := p.awaitEvents(h); !open {
		return err
	}
	return p.runner.Run(p.ctx, func() {
		if err := p.publish(p.measure()); err != nil {
			p.log.Warn("cannot write the status file", "error", err)
		}
	})
}

// finish records how the run ended.
func (p *process) finish(cause error) error {
	last, status := p.measure(), control.StatusStop
	p.stop()
	switch {
	case cause != nil:
		status = control.StatusError
		p.log.Error("flow failed", "error", cause)
		if damaged, found := errors.AsType[state.DamagedError](cause); found {
			p.log.Error("the damage to the state", "detail", damaged.Detail.Error())
		}
	case await.IsClosed(p.opened) && p.runner.Complete():
		status = control.StatusComplete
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

func (p *process) lastPublished() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.published
}

// measure brings the last published report up to date with the engine.
func (p *process) measure() report {
	now := p.lastPublished()
	if !await.IsClosed(p.opened) {
		return now
	}
	if checkpoints, ready := p.runner.Measure(&now.Status); ready {
		now.Ready, now.HasProgress, now.Checkpoints = true, true, checkpoints
		now.HasLoaded = now.HasLoaded || now.Loaded
	}
	return now
}

// live is the report for the socket. It says running for as long as the process
// owns the flow, and ready only once the status file does.
func (p *process) live() report {
	published, now := p.lastPublished(), p.measure()
	now.Ready, now.HasProgress = published.Ready, published.HasProgress
	now.Status.Status, now.PID = control.StatusRunning, now.Launch.PID
	if p.ctx.Err() != nil {
		now.Phase = control.PhaseStopping
	}
	return now
}

// answer carries out a request from the socket.
func (p *process) answer(ctx context.Context, question control.Request) (answer response, err error) {
	switch question.Op {
	case opStatus:
	case opStop:
		p.stop()
	default:
		select {
		case <-p.opened:
			answer.Response, err = p.askEngine(ctx, question)
		case <-p.ctx.Done():
			err = errNoAnswer
		}
	}
	answer.Report = p.live()
	return answer, err
}

func (p *process) askEngine(ctx context.Context, question control.Request) (result control.Response, err error) {
	switch question.Op {
	case opWait:
		return result, p.wait(ctx)
	case opRestart:
		select {
		case <-p.runner.Engine.Restart():
			return result, nil
		case <-ctx.Done():
			return result, ctx.Err()
		}
	}
	result, err = question.Apply(ctx, p.store, p.flow, p.connect)
	if err == nil && question.Reread() != nil {
		p.runner.Engine.Restart()
	}
	return result, err
}

// wait holds back an error until the process is stopping, as it is about to be
// when the engine fails. The client then takes the cause from the final status,
// so it never hears of a failure that status does not show yet.
func (p *process) wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	err := p.runner.Engine.Wait(ctx)
	if err != nil {
		_ = await.Sleep(ctx, answerTimeout)
	}
	return err
}
