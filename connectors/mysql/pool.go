package mysql

import (
	"context"
	"sync"
	"time"

	"tap/connectors/internal/sqlsource"
)

const (
	maxIdleSessions = 16
	// A session idle for longer than this is pinged before use.
	trustIdleFor = 5 * time.Second
)

// pool keeps sessions between uses.
type pool struct {
	mutex  sync.Mutex
	idle   []*session
	closed bool
}

// take returns the most recently used session, or nil.
func (p *pool) take() *session {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	s := p.idle[len(p.idle)-1]
	p.idle = p.idle[:len(p.idle)-1]
	return s
}

func (p *pool) put(s *session) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.closed || len(p.idle) == maxIdleSessions {
		s.close()
		return
	}
	s.idleSince = time.Now()
	p.idle = append(p.idle, s)
}

func (p *pool) closeIdle() {
	for s := p.take(); s != nil; s = p.take() {
		s.close()
	}
}

func (p *pool) close() {
	p.mutex.Lock()
	p.closed = true
	p.mutex.Unlock()
	p.closeIdle()
}

// with lends use a session, which is cut if ctx ends. A session left broken or
// inside a transaction is closed, which rolls back; any other is used again, so
// use must not leave its settings changed.
func (c *conn) with(ctx context.Context, use func(*session) error) error {
	s, err := c.liveSession(ctx)
	if err != nil {
		return err
	}
	err = s.during(ctx, func() error { return use(s) })
	if s.broken || s.client.IsInTransaction() {
		s.close()
	} else {
		c.pool.put(s)
	}
	return err
}

// withToken is with, once tokens has room.
func (c *conn) withToken(ctx context.Context, tokens sqlsource.Tokens, use func(*session) error) error {
	return tokens.During(ctx, func() error { return c.with(ctx, use) })
}

func (c *conn) liveSession(ctx context.Context) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	for s := c.pool.take(); s != nil; s = c.pool.take() {
		if time.Since(s.idleSince) < trustIdleFor || s.answers(ctx) {
			return s, nil
		}
		s.close()
	}
	return c.dial(ctx)
}
