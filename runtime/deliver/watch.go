package deliver

import (
	"context"
	"slices"

	"tap/connectors"
	"tap/runtime/state"
)

// batchWatch is the probe's part in the writing of one batch.
type batchWatch struct {
	probe  *probe
	target connectors.Target
	// picked has new samples, whose Now is the version before the batch.
	picked []*sample
	// places has the index of each one's write.
	places []int
}

// Before is called ahead of a batch's writes, and [batchWatch.After] once they have succeeded.
func (p *probe) Before(ctx context.Context, target connectors.Target, writes []connectors.Write) (batchWatch, error) {
	w := batchWatch{probe: p, target: target}
	if p.isKeyless() || len(writes) == 0 || !p.pace.Allow() {
		return w, nil
	}
	var existing []*sample
	rows := min(p.nextGroupRows(), len(writes))
	for i, size := 0, 0; i < rows && size < groupBytes; i++ {
		place := i * len(writes) / rows
		write := &writes[place]
		stored := connectors.StoredKey(target, write.Key)
		if stored.HasNull() {
			continue
		}
		s := &sample{Key: state.Pack(stored...), ID: []byte(write.Key.ID()), key: stored, storedID: stored.ID()}
		w.picked, w.places = append(w.picked, s), append(w.places, place)
		size += write.Row.Size()
		if !write.New {
			existing = append(existing, s)
		}
	}
	before, err := p.versions(ctx, existing)
	if err != nil {
		return batchWatch{probe: p, target: target}, ignoreMisfit(err)
	}
	for _, s := range existing {
		s.Now = before[s.storedID]
	}
	return w, nil
}

func (p *probe) nextGroupRows() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.record.Groups) == 0 {
		return firstGroupRows
	}
	return groupRows
}

// After notes the batch. rejections has the cause for each write that the table refused.
func (w batchWatch) After(ctx context.Context, writes []connectors.Write, rejections []error) error {
	p := w.probe
	after, err := p.versions(ctx, w.picked)
	if err != nil {
		w.picked = nil
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.isKeyless() {
		for _, cause := range rejections {
			if cause == nil {
				p.record.Rows++
			}
		}
		p.unsaved = true
		return nil
	}
	for i, s := range w.picked {
		// The table may have been emptied in this very moment.
		if place := w.places[i]; after[s.storedID] == absent && !writes[place].Delete && rejections[place] == nil {
			after[s.storedID] = unread
		}
	}
	if w.picked != nil {
		p.add(w.picked, after)
	}
	w.noteOverwrites(writes, rejections)
	return ignoreMisfit(err)
}

// add makes a group of rows that have just been written. A row that was a sample already brings its history along.
func (p *probe) add(picked []*sample, after map[string]version) {
	added := &group{}
	for _, s := range picked {
		now := after[s.storedID]
		earlier := p.byID[s.storedID]
		if earlier != nil && now == s.Now {
			continue // a write that changed nothing leaves the row's place among the batches
		}
		if earlier != nil {
			s.Earlier = earlier.Earlier
			p.drop(earlier)
		}
		if now != absent || s.Now != absent {
			s.advance(now)
			added.Samples = append(added.Samples, s)
		}
	}
	// Writes that changed nothing, as those of a reload, must not push out the evidence.
	if added.hasHistory() || len(p.record.Groups) < keptGroups {
		p.record.Groups = append(p.record.Groups, added)
	}
	p.unsaved = true
	p.evict(false)
}

func (p *probe) drop(s *sample) {
	for _, g := range p.record.Groups {
		g.Samples = slices.DeleteFunc(g.Samples, func(other *sample) bool { return other == s })
	}
	delete(p.byID, s.storedID)
	p.unsaved = true
}

// noteOverwrites finds the older samples that the batch has written again.
func (w batchWatch) noteOverwrites(writes []connectors.Write, rejections []error) {
	p := w.probe
	var id []byte
	hasDeleted := slices.ContainsFunc(p.samples(), func(s *sample) bool { return s.Now == absent })
	for i := range writes {
		if writes[i].New && !hasDeleted {
			continue
		}
		id = id[:0]
		for _, part := range writes[i].Key {
			id = connectors.AppendKey(id, part)
		}
		s := p.byID[string(id)]
		// Spellings of a key share an id, but the table may have a row for each.
		if s != nil || p.storedOnly {
			s = p.byID[connectors.StoredKey(w.target, writes[i].Key).ID()]
		}
		switch {
		case s == nil, slices.Contains(w.picked, s), rejections[i] != nil:
		case writes[i].Delete:
			p.drop(s)
		case s.Now != unread:
			s.advance(unread)
			p.unsaved = true
		}
	}
}
