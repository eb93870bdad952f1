package control

import (
	"context"
	"time"

	"tap/internal/await"
	"tap/runtime/engine"
)

// answer carries out a request from the socket.
func (p *process) answer(ctx context.Context, question request) (answer response, err error) {
	switch question.Op {
	case opStatus:
	case opStop:
		p.stop()
	default:
		select {
		case <-p.opened:
			err = p.instruct(ctx, question, &answer)
		case <-p.ctx.Done():
			err = errNoAnswer
		}
	}
	answer.Report = p.live()
	return answer, err
}

func (p *process) instruct(ctx context.Context, question request, answer *response) error {
	switch question.Op {
	case opWait:
		return p.wait(ctx)
	case opRestart:
		select {
		case <-p.engine.Restart():
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	err := onStore(ctx, p.store, p.flow, p.connect, question, answer)
	if err == nil && (question.Op == opReload || question.Op == opRetry) {
		p.engine.Restart()
	}
	return err
}

// wait holds back an error until the process is stopping, as it is about to be
// when the engine fails. The client then takes the cause from the final status,
// so it never hears of a failure that status does not show yet.
func (p *process) wait(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.ctx, cancel)()
	err := p.engine.Wait(ctx)
	if err != nil {
		select {
		case <-ctx.Done():
		case <-time.After(answerTimeout):
		}
	}
	return err
}

// live is the report for the socket. It says running for as long as the process
// owns the flow, and ready only once the status file does.
func (p *process) live() report {
	published, now := p.lastPublished(), p.measure()
	now.Ready, now.HasProgress = published.Ready, published.HasProgress
	now.Status.Status, now.PID = StatusRunning, now.Launch.PID
	if p.ctx.Err() != nil {
		now.Phase = phaseStopping
	}
	return now
}

// measure brings the last published report up to date with the engine.
func (p *process) measure() report {
	now := p.lastPublished()
	if !p.isOpen() || !await.IsClosed(p.engine.Ready()) {
		return now
	}
	stats := p.engine.Stats()
	now.Ready, now.HasProgress, now.Checkpoints = true, true, stats.Checkpoints
	now.Phase, now.Loaded, now.Retries, now.Error = string(stats.Phase), stats.Loaded, stats.Retries, ""
	now.TotalRows, now.QPS, now.DelayMillis = stats.TotalRows, stats.QPS, stats.Delay.Milliseconds()
	now.SetAside, now.Tables, now.Steps, now.StateBytes = stats.SetAside, stats.Tables, stats.Steps, p.store.Size()
	now.LeftOut = stats.LeftOut
	if stats.Phase == engine.PhaseRetrying || stats.Phase == engine.PhaseStalled {
		now.Error = stats.LastError
	}
	return now
}

func (p *process) lastPublished() report {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.published
}

func (p *process) isOpen() bool { return await.IsClosed(p.opened) }
