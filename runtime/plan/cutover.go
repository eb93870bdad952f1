package plan

import (
	"context"
	"fmt"
	"time"

	"tap/connectors"
)

// CutOverError is about a target that its application has taken over.
type CutOverError struct {
	Flow  string
	Table TableName
	At    time.Time
}

func (e CutOverError) Error() string {
	return fmt.Sprintf("%s was cut over at %s UTC, so no flow writes it"+
		"\n  to have the flow overwrite what the application has written there, run: cutover %s --undo", e.Table, e.At.Format(time.DateTime), e.Flow)
}

// CheckCutOver gives a [CutOverError] for the first such target.
func (c *Connections) CheckCutOver(ctx context.Context, targets ...*Target) error {
	for _, target := range targets {
		sink, err := c.Sink(ctx, target.Name.DataSource)
		if err != nil {
			return err
		}
		at, err := connectors.CutoverTime(ctx, sink, target.Name.Table)
		if err != nil {
			return fmt.Errorf("%s: %w", target.Name, err)
		} else if !at.IsZero() {
			return CutOverError{c.flow.Name, target.Name, at}
		}
	}
	return nil
}
