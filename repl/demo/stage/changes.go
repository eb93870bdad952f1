package stage

import (
	"context"

	"tap/repl/demo"
)

// Apply changes the shop's rows, between two steps of the traffic, and says what it did.
func (s *Stage) Apply(ctx context.Context, edit demo.Edit) (done string, err error) {
	err = s.inTurn(ctx, func() (err error) {
		done, err = edit.Apply(ctx, s.shop.db)
		return err
	})
	return done, err
}

// PauseTraffic pauses or resumes the traffic. Once it has paused, no more is committed.
func (s *Stage) PauseTraffic(ctx context.Context, paused bool) error {
	return s.inTurn(ctx, func() error {
		s.paused.Store(paused)
		return nil
	})
}

// TrafficPaused reports whether the traffic is paused.
func (s *Stage) TrafficPaused() bool { return s.paused.Load() }

func (s *Stage) inTurn(ctx context.Context, do func() error) error {
	if err := s.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.turn.Release(1)
	return do()
}
