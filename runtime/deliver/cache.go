package deliver

import (
	"context"
	"slices"

	"tap/connectors"
)

// cacheProgress is what a flow knows of a table in a [connectors.Cache].
type cacheProgress struct {
	Note []byte `json:"note,omitempty"`
	// Loss has been found, and no reload has begun since.
	Loss lossKind `json:"loss,omitempty"`
}

// claim fences off the earlier writers of a cache's table, and notes what it has lost.
func (t *Target) claim(ctx context.Context) error {
	if t.cache == nil {
		return nil
	}
	claim, err := t.cache.Claim(ctx, t.config.Flow.ID, t.Name.Table, t.Cache.Note)
	if err != nil {
		return err
	}
	t.Cache.Note = claim.Note
	switch {
	case !t.resumes:
		t.Cache.Loss = ""
	case claim.Emptied:
		t.Cache.Loss = emptied
	case claim.RolledBack:
		t.Cache.Loss = restarted
	}
	return nil
}

// forgetEvicted drops the samples whose rows are missing, if the sink may have evicted them.
func (p *probe) forgetEvicted(ctx context.Context, found map[string]version) error {
	isMissing := func(s *sample) bool { return s.Now != absent && found[s.storedID] == absent }
	if !slices.ContainsFunc(p.samples(), isMissing) {
		return nil
	}
	if evicts, err := connectors.Evicts(ctx, p.sink); !evicts || err != nil {
		return err
	}
	for _, g := range p.record.Groups {
		g.Samples = slices.DeleteFunc(g.Samples, isMissing)
	}
	p.unsaved = true
	p.index()
	return nil
}
