package connectors

import (
	"errors"
	"fmt"
	"slices"
	"testing"
)

func TestMarksAndCausesSurviveWrapping(t *testing.T) {
	err := fmt.Errorf("read: %w", WithRemedy(Transient(ErrNoTable), "create %q", "t"))
	if !IsTransient(err) || !errors.Is(err, ErrNoTable) || err.Error() != "read: no such table\n  create \"t\"" {
		t.Errorf("got %q", err)
	}
	if IsTransient(ErrNoTable) || Transient(nil) != nil {
		t.Error("an unmarked error is transient")
	}
}

func TestFindingsAreLabelledAndNotRepeated(t *testing.T) {
	var step, all Findings
	step.Refuse(nil)
	step.RefuseIfCertain(false, nil)
	step.RefuseIfCertain(false, errors.New("it is odd"))
	if step.Err() != nil {
		t.Fatalf("got %v", step.Err())
	}
	step.RefuseIfCertain(true, ErrNoTable)
	for _, subject := range []string{"a", "a", "b"} {
		all.Add(subject, step)
	}
	if err := all.Err(); !errors.Is(err, ErrNoTable) || err.Error() != "a: no such table\nb: no such table" {
		t.Errorf("got %v", err)
	}
	if want := []string{"a: as far as is known, it is odd", "b: as far as is known, it is odd"}; !slices.Equal(all.Warnings, want) {
		t.Errorf("got %q", all.Warnings)
	}
}
