package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"tap/connectors"
	"tap/runtime/plan"
)

// releaseTimeout bounds a clean-up at a source.
const releaseTimeout = 5 * time.Second

// narrower is a log source that can give up single tables.
type narrower interface {
	// CaptureOnly stops keeping the changes of any other tables for the consumer.
	CaptureOnly(ctx context.Context, consumer string, tables []connectors.Table) error
}

// lostLog is an error that says that a source no longer has what kept its log
// for the flow, so that whatever else Capture made is of no use.
type lostLog interface {
	error
	LogIsLost()
}

// releaseFirstCaptures is for a start that fails before its positions are stored.
// No flow would read what the sources then keep, such as a slot's growing log.
func (s *session) releaseFirstCaptures(ctx context.Context) {
	for _, source := range s.sources {
		if source.firstCapture != nil {
			s.releaseSource(context.WithoutCancel(ctx), source, source.firstCapture)
		}
	}
}

// releaseIfLost leaves the position, so that every start asks for a reset.
func (s *session) releaseIfLost(ctx context.Context, source *source, log connectors.LogSource, refusal error) {
	if _, lost := errors.AsType[lostLog](refusal); lost {
		s.releaseSource(ctx, source, log)
	}
}

// releaseUnread frees what a source keeps of tables that the flow no longer
// follows. The stored state must have forgotten them first. Every session asks,
// since the one that forgot them may have ended before it could.
func (s *session) releaseUnread(ctx context.Context, source *source) {
	log, hasLog := source.conn.(connectors.LogSource)
	if !hasLog || !s.Flow.FollowsChanges() || s.sharesCapture(source) {
		return
	}
	if source.Position == nil {
		s.releaseSource(ctx, source, log)
	} else if log, narrows := log.(narrower); narrows {
		s.cleanUp(ctx, source, func(ctx context.Context) error {
			return log.CaptureOnly(ctx, s.Flow.ID, plan.Schemas(s.logRequest(source).Tables))
		})
	}
}

// sharesCapture reports whether the flow follows the same database through another
// data source. Only a retainer keeps the two apart; a file has one set of triggers.
func (s *session) sharesCapture(of *source) bool {
	_, apart := of.conn.(connectors.Retainer)
	return !apart && slices.ContainsFunc(s.sources, func(other *source) bool {
		return other != of && other.Position != nil && other.Identity == of.Identity
	})
}

func (s *session) releaseSource(ctx context.Context, source *source, log connectors.LogSource) {
	s.cleanUp(ctx, source, func(ctx context.Context) error { return log.Release(ctx, s.Flow.ID) })
}

// cleanUp only warns of a failure, which harms no row.
func (s *session) cleanUp(ctx context.Context, source *source, free func(context.Context) error) {
	limited, cancel := context.WithTimeout(ctx, releaseTimeout)
	defer cancel()
	if err := free(limited); err != nil && ctx.Err() == nil {
		s.Log.Warn("a source still keeps changes that the flow will not read; reset frees them", "error", source.fault(err))
	}
}
