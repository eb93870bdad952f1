package deliver

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"

	"golang.org/x/time/rate"

	"tap/connectors"
	"tap/runtime/state"
)

const (
	// A batch gives at most groupRows samples, and fewer once they come to groupBytes.
	groupRows = 6
	// firstGroupRows is more, as a small table may have no other batch.
	firstGroupRows = 16
	groupBytes     = 64 << 10
	// keptGroups bounds the groups that have been checked, and likewise the newer ones.
	keptGroups = 4
	// Sampling a batch costs two small reads, so a busy flow samples only some.
	groupsPerSecond = 3
	groupBurst      = 16
)

// ProbeSpace has what a flow's probes remember.
var ProbeSpace = state.Lasting("probes")

// probeRecord is stored with each batch that changes it.
type probeRecord struct {
	// Groups are oldest first.
	Groups []*group `json:"groups,omitempty"`
	// Rows counts those of a table with no key.
	Rows int64 `json:"rows,omitempty"`
	// Loss has been found, and no reload has begun since.
	Loss lossKind `json:"loss,omitempty"`
}

// probe remembers a few of the rows that a flow has written to a table, and what
// they replaced. It needs no more than the right to read the table. Writes may
// overlap; every other method is called while none is under way.
type probe struct {
	sink connectors.ReadBackSink
	spec func() connectors.TargetSpec
	name string
	pace *rate.Limiter

	mu     sync.Mutex
	record probeRecord
	// isNew means that nothing was stored, and unsaved that the record has changed since it was.
	isNew, unsaved bool
	// byID finds a sample by either form of its key. storedOnly means that some have only one.
	byID       map[string]*sample
	storedOnly bool
	rows       connectors.ReadBack
}

func newProbe(txn *state.Txn, sink connectors.ReadBackSink, name string, spec func() connectors.TargetSpec) *probe {
	record, known := state.Load[probeRecord](txn, ProbeSpace, name)
	p := &probe{sink: sink, spec: spec, name: name, record: record, isNew: !known, pace: rate.NewLimiter(groupsPerSecond, groupBurst)}
	for _, g := range record.Groups {
		for _, s := range g.Samples {
			s.key, _ = txn.Unpack(s.Key)
			s.storedID = s.key.ID()
		}
	}
	p.index()
	return p
}

func (p *probe) index() {
	p.byID, p.storedOnly = map[string]*sample{}, false
	p.record.Groups = slices.DeleteFunc(p.record.Groups, func(g *group) bool { return len(g.Samples) == 0 })
	for _, s := range p.samples() {
		p.byID[s.storedID] = s
		if s.ID == nil {
			p.storedOnly = true
		} else {
			p.byID[string(s.ID)] = s
		}
	}
}

func (p *probe) samples() (all []*sample) {
	for _, g := range p.record.Groups {
		all = append(all, g.Samples...)
	}
	return all
}

func (p *probe) isKeyless() bool { return len(p.spec().Table.Key) == 0 }

// Save passes the record to set, which is a transaction's Set or SetLate, if it has changed.
func (p *probe) Save(set func(space state.Space, group, member string, value []byte)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.unsaved {
		data, _ := json.Marshal(p.record) // plain fields always encode
		set(ProbeSpace, "", p.name, data)
		p.unsaved = false
	}
}

// read opens the table again once after a failure, as its columns may have changed.
func (p *probe) read(ctx context.Context, keys []connectors.Key, emit func(connectors.Key, connectors.Record) error) (err error) {
	p.mu.Lock()
	rows := p.rows
	p.mu.Unlock()
	if rows != nil {
		if err = rows.Rows(ctx, keys, emit); err == nil || connectors.IsTransient(err) || errors.Is(err, errFound) {
			return err
		}
	}
	if rows, err = p.sink.OpenReadBack(ctx, p.spec()); err != nil {
		return err
	}
	p.mu.Lock()
	p.rows = rows
	p.mu.Unlock()
	return rows.Rows(ctx, keys, emit)
}

// versions reads the samples' rows, and gives their versions by stored id.
func (p *probe) versions(ctx context.Context, samples []*sample) (map[string]version, error) {
	found, fields := map[string]version{}, p.spec().Written
	if len(samples) == 0 {
		return found, nil
	}
	keys := make([]connectors.Key, len(samples))
	for i, s := range samples {
		keys[i] = s.key
	}
	err := p.read(ctx, keys, func(key connectors.Key, row connectors.Record) error {
		found[key.ID()] = versionOf(row, fields)
		return nil
	})
	return found, err
}

// Check reads the samples, and says what the table has lost. Writes that a
// crash kept from being committed can look like a loss, until they are repeated.
func (p *probe) Check(ctx context.Context) (lossKind, error) {
	if p.record.Rows > 0 {
		return p.unlessEmpty(ctx, "")
	}
	found, err := p.versions(ctx, p.samples())
	if err == nil {
		err = p.forgetEvicted(ctx, found)
	}
	if err != nil {
		return "", err
	}
	loss := judge(p.record.Groups, found)
	lacksRow := slices.ContainsFunc(p.samples(), func(s *sample) bool { return s.Now != absent && found[s.storedID] == absent })
	if lacksRow && loss != emptied {
		loss, err = p.unlessEmpty(ctx, loss)
	}
	if loss != "" || err != nil {
		return loss, err
	}
	for _, g := range p.record.Groups {
		p.unsaved = p.unsaved || !g.Checked
		g.Checked = true
		for _, s := range g.Samples {
			if now := found[s.storedID]; s.Now == unread && now != absent {
				s.advance(now)
				p.unsaved = true
			}
		}
	}
	p.evict(true)
	return "", nil
}

// unlessEmpty gives the loss, or [emptied] for a table with no rows at all.
func (p *probe) unlessEmpty(ctx context.Context, loss lossKind) (lossKind, error) {
	found, err := p.sink.Inspect(ctx, p.spec().Table.Name)
	if found.Empty && err == nil {
		return emptied, nil
	}
	return loss, err
}

// evict drops all but the newest of the groups that are checked, or of those that
// are not. The oldest with a row stays too: it shows an emptied table even when
// the newer rows are so hot that they have been written again.
func (p *probe) evict(checked bool) {
	groups := p.record.Groups
	anchor := slices.IndexFunc(groups, func(g *group) bool {
		return slices.ContainsFunc(g.Samples, func(s *sample) bool { return s.Now != absent })
	})
	kept := 0
	for i, g := range slices.Backward(groups) {
		if g.Checked != checked || i == anchor {
			continue
		}
		kept++
		if kept > keptGroups {
			g.Samples = nil
		}
	}
	p.index()
}

// Dismiss takes what the last check found for somebody's edit, and drops the samples that it has touched.
func (p *probe) Dismiss(ctx context.Context) error {
	found, err := p.versions(ctx, p.samples())
	if err != nil {
		return err
	}
	for _, g := range p.record.Groups {
		g.Samples = slices.DeleteFunc(g.Samples, func(s *sample) bool {
			verdict := s.verdict(found[s.storedID])
			return verdict == undone || verdict == edited
		})
	}
	p.unsaved = true
	p.index()
	return nil
}

// Loss is the one that has been noted, if no reload has begun since.
func (p *probe) Loss() lossKind { return p.record.Loss }

// NoteLoss keeps a loss on record, for the flow's next session to act on.
func (p *probe) NoteLoss(loss lossKind) { p.record.Loss, p.unsaved = loss, true }

// Forget is called when the table is cleared, or every row is about to be written again.
func (p *probe) Forget() {
	p.record, p.isNew, p.unsaved = probeRecord{}, false, true
	p.index()
}

// Reopen is called when the table has gained a column. After any other change to
// its columns, reshaped says that the remembered versions are of no use.
func (p *probe) Reopen(reshaped bool) {
	p.rows = nil
	if !reshaped {
		return
	}
	for _, s := range p.samples() {
		s.Now, s.Earlier = min(s.Now, unread), nil
	}
	p.unsaved = true
}

func (p *probe) hasEvidence() bool {
	return p.record.Rows > 0 || slices.ContainsFunc(p.checkedSamples(), func(s *sample) bool { return s.Now > unread })
}

// checkedSamples leaves out rows that may have been written after the table was replaced.
func (p *probe) checkedSamples() (samples []*sample) {
	for _, g := range p.record.Groups {
		if g.Checked {
			samples = append(samples, g.Samples...)
		}
	}
	return samples
}

// recognises reports whether the table has a row just as the flow once wrote it.
// With no key, it must have as many rows as the flow wrote, or at most as many as it sent.
func (p *probe) recognises(ctx context.Context, sent int64) (bool, error) {
	if p.isKeyless() {
		rows, err := p.count(ctx)
		return rows > 0 && rows >= p.record.Rows && rows <= max(sent, p.record.Rows), ignoreMisfit(err)
	}
	samples := p.checkedSamples()
	found, err := p.versions(ctx, samples)
	return slices.ContainsFunc(samples, func(s *sample) bool {
		now := found[s.storedID]
		return now != absent && (now == s.Now || slices.Contains(s.Earlier, now))
	}), ignoreMisfit(err)
}

// ignoreMisfit passes over a table that cannot be read by the flow's key. Opening it for writing reports that.
func ignoreMisfit(err error) error {
	if connectors.IsTransient(err) || errors.Is(err, context.Canceled) {
		return err
	}
	return nil
}

func (p *probe) count(ctx context.Context) (rows int64, err error) {
	err = p.read(ctx, nil, func(connectors.Key, connectors.Record) error {
		rows++
		return nil
	})
	return rows, err
}

// canWatch is false of a key with a null that no row of the flow's has.
func (p *probe) canWatch(key connectors.Key) bool {
	return !key.HasNull() || p.spec().ForbiddenNull(p.spec().Table.Key, key) < 0
}

// adoptRows takes all the rows of a table with no key for the flow's.
func (p *probe) adoptRows(ctx context.Context) (err error) {
	p.record.Rows, err = p.count(ctx)
	p.isNew, p.unsaved = false, true
	return err
}

// Seed gives a probe that has nothing stored the table's first rows to watch. It
// reports whether it found the table empty.
func (p *probe) Seed(ctx context.Context) (empty bool, err error) {
	if !p.isNew || p.isKeyless() {
		return false, nil
	}
	p.Forget()
	first, fields, size := &group{Checked: true}, p.spec().Written, 0
	empty = true
	err = p.read(ctx, nil, func(key connectors.Key, row connectors.Record) error {
		empty = false
		if !p.canWatch(key) {
			return errFound
		}
		first.Samples = append(first.Samples, &sample{Key: state.Pack(key...), Now: versionOf(row, fields), key: key, storedID: key.ID()})
		size += row.Size()
		if len(first.Samples) == firstGroupRows || size > groupBytes {
			return errFound
		}
		return nil
	})
	p.record.Groups = []*group{first}
	p.index()
	return empty && err == nil, ignoreMisfit(err)
}

// batchWatch is the probe's part in the writing of one batch.
type batchWatch struct {
	probe  *probe
	target connectors.Target
	// picked has new samples, whose Now is the version before the batch.
	picked []*sample
	// places has the index of each one's write.
	places []int
}

// Before is called ahead of a batch's writes, and [batchWatch.After] once they have succeeded. The probe may be nil.
func (p *probe) Before(ctx context.Context, target connectors.Target, writes []connectors.Write) (batchWatch, error) {
	w := batchWatch{probe: p, target: target}
	if p == nil || p.isKeyless() || len(writes) == 0 || !p.pace.Allow() {
		return w, nil
	}
	var existing []*sample
	rows := min(p.nextGroupRows(), len(writes))
	for i, size := 0, 0; i < rows && size < groupBytes; i++ {
		place := i * len(writes) / rows
		write := &writes[place]
		stored := connectors.StoredKey(target, write.Key)
		if !p.canWatch(stored) {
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
	if p == nil {
		return nil
	}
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

// NoteWrites tells the probe, which may be nil, of writes that it has not sampled.
func (p *probe) NoteWrites(target connectors.Target, writes []connectors.Write) {
	_ = batchWatch{probe: p, target: target}.After(context.Background(), writes, make([]error, len(writes))) // it reads nothing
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
		id = writes[i].Key.AppendID(id[:0])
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
