package engine

import (
	"context"
	"sync"
	"time"

	"tap/connectors"
)

// patrol ends a session whose calls have stalled or whose state has failed. It
// also probes each data source, so that an outage shows when the flow is idle
// or in a call that may rightly take long, such as building an index.
type patrol struct {
	engine *Engine
	ctx    context.Context
	cancel context.CancelFunc
	group  sync.WaitGroup
	// verdict is why the patrol ended the session. It is read after stop.
	verdict error
}

func (e *Engine) startPatrol(ctx context.Context, endSession func()) *patrol {
	p := &patrol{engine: e}
	p.ctx, p.cancel = context.WithCancel(context.WithoutCancel(ctx))
	p.group.Go(func() {
		for p.verdict == nil && p.rest() {
			if p.verdict = e.Store.Err(); p.verdict == nil {
				p.verdict = e.dog.giveUp()
			}
		}
		endSession()
	})
	return p
}

// rest waits a little, and reports whether the patrol goes on.
func (p *patrol) rest() bool {
	select {
	case <-p.ctx.Done():
		return false
	case <-time.After(p.engine.dog.tick / 3):
		return true
	}
}

// connect is the engine's Connect, with the connection probed until the patrol stops.
func (p *patrol) connect(ctx context.Context, dataSource string, maxConnections int) (connectors.Conn, error) {
	conn, err := p.engine.Connect(ctx, dataSource, maxConnections)
	if err == nil {
		p.group.Go(func() {
			for p.rest() {
				p.probe(dataSource, conn)
			}
		})
	}
	return conn, err
}

// probe returns once the data source answers. A refusal is an answer, and is
// left for the flow's own calls to report.
func (p *patrol) probe(dataSource string, conn connectors.Conn) {
	ctx, call := p.engine.dog.begin(p.ctx, "reach "+dataSource, true)
	defer call.end()
	for {
		if _, err := conn.Identity(ctx); !connectors.IsTransient(err) || !p.rest() {
			return
		}
	}
}

// stop gives the error that the session should end with, in place of err.
func (p *patrol) stop(err error) error {
	p.cancel()
	p.group.Wait()
	if err != nil && p.verdict != nil {
		return p.verdict
	}
	return err
}

// write is Write under watch. An append-only sink is waited for, since it would repeat rows.
func (t *target) write(ctx context.Context, dog *watchdog, writes []connectors.Write) ([]connectors.Rejection, error) {
	ctx, call := dog.begin(ctx, "write "+t.Name.String(), t.appends == nil)
	defer call.end()
	return t.handle.Write(ctx, writes)
}

// watchRead notes a read of an input. Only one that resumes by key is given up.
func (s *session) watchRead(ctx context.Context, in *input) (context.Context, *call) {
	return s.dog.begin(ctx, "read "+in.Name.String(), !in.isKeyless() && !in.Table.Sequential && !in.Table.KeyDeclared)
}
