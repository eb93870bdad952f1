package graph

import (
	"bytes"
	"encoding/json"
	"slices"
)

// Difference says what saving a flow again would do to its progress.
type Difference int

// The differences, from the mildest.
const (
	// SameLogic means that at most the tuning or the list of tables differs.
	SameLogic Difference = iota
	// LogicChanged means that rows would come out differently, but the flow's
	// stored state still fits.
	LogicChanged
	// ShapeChanged means that sources, targets, keys or lookups differ.
	ShapeChanged
)

// Compare says how next differs from saved.
func Compare(saved, next Flow) Difference {
	switch {
	case saved.Sync != next.Sync, !saved.CDCStart.Equal(next.CDCStart),
		!sameStored(shape(saved), shape(next)), !samePairs(saved, next), !sameStreams(saved, next, Stream.shape):
		return ShapeChanged
	case !sameStored(logic(saved), logic(next)), !sameStreams(saved, next, func(s Stream) Stream { return s }):
		return LogicChanged
	default:
		return SameLogic
	}
}

// sameStored compares the stored forms, where a nil list and an empty one are alike.
func sameStored[T Step | Stream](a, b []T) bool {
	first, firstErr := json.Marshal(a)
	second, secondErr := json.Marshal(b)
	return firstErr == nil && secondErr == nil && bytes.Equal(first, second)
}

// logic is the steps without tuning, table lists and streams.
func logic(f Flow) []Step {
	steps := slices.Clone(f.Steps)
	for i, step := range steps {
		if step.Read != nil {
			read := *step.Read
			read.Tables, read.Pattern, read.Excluded, read.Tuning = nil, "", nil, ReadTuning{}
			read.Stream, read.Streams = Stream{}, nil
			steps[i].Read = &read
		} else if step.Lookup != nil {
			lookup := *step.Lookup
			lookup.Stream, lookup.Tuning = Stream{}, ReadTuning{}
			if lookup.Chain != nil {
				lookup.Chain = &Chain{Steps: chainLogic(*lookup.Chain)}
			}
			steps[i].Lookup = &lookup
		} else if step.Write != nil {
			write := *step.Write
			write.Tables, write.Existing, write.Atomic, write.Tuning = nil, KeepData, false, WriteTuning{}
			write.CopySchema = nil
			steps[i].Write = &write
		} else if step.Py != nil {
			steps[i].Py = &Py{Source: step.Py.Source, Function: step.Py.Function}
		}
	}
	return steps
}

// chainLogic keeps the tables too. A join stores the chain's rows, so all of this is a part of the flow's shape.
func chainLogic(chain Chain) []Step {
	steps := logic(chain.Flow())
	for i, step := range chain.Steps {
		if step.Read != nil {
			steps[i].Read.Tables, steps[i].Read.Pattern, steps[i].Read.Excluded = step.Read.Tables, step.Read.Pattern, step.Read.Excluded
		}
	}
	return steps
}

// shape is the steps that the stored state depends on. Adjacent lookups share
// their state, so it also keeps the gaps between lookups.
func shape(f Flow) []Step {
	var steps []Step
	all := logic(f)
	for i, step := range all {
		if step.Read != nil {
			step.Read = &Read{DataSource: step.Read.DataSource, Query: step.Read.Query}
		}
		if i > 0 && (step.Lookup != nil && all[i-1].Lookup == nil || step.Aggregate != nil && all[i-1].GroupBy == nil) {
			steps = append(steps, Step{})
		}
		if step.Mask != nil { // a table must not have rows from before it
			steps = append(steps, Step{Mask: &Mask{Rules: step.Mask.Rules}})
		}
		if step.Read != nil || step.Write != nil || step.Union != nil || step.Lookup != nil || step.Unwind != nil || step.RenameTable != nil || step.Summarises() {
			steps = append(steps, step)
		}
	}
	return steps
}

// sameStreams compares an aspect of how two flows of one shape read the tables
// that both of them read.
func sameStreams(saved, next Flow, aspect func(Stream) Stream) bool {
	readers := func(f Flow) []Step {
		return slices.DeleteFunc(f.AllSteps(), func(s Step) bool { return s.Read == nil && s.Lookup == nil })
	}
	var before, after []Stream
	add := func(a, b Stream) { before, after = append(before, aspect(a)), append(after, aspect(b)) }
	nextReaders := readers(next)
	for i, step := range readers(saved) {
		if step.Lookup != nil {
			add(step.Lookup.Stream, nextReaders[i].Lookup.Stream)
			continue
		}
		was, now := *step.Read, *nextReaders[i].Read
		add(was.Stream, now.Stream)
		for _, table := range was.Tables {
			if slices.Contains(now.Tables, table) {
				add(was.StreamOf(table), now.StreamOf(table))
			}
		}
	}
	return sameStored(before, after)
}

// shape is what the stored state depends on: the method and the key.
func (s Stream) shape() Stream {
	if s.Method == MethodDefault && s.ReplicationKey != "" {
		s.Method = MethodIncremental
	}
	return Stream{Method: s.Method, KeyProperties: s.KeyProperties}
}

// samePairs reports whether two flows of one shape differ at most by whole
// pairs of a source table and its own target.
func samePairs(saved, next Flow) bool {
	nextBranches := next.Branches()
	for i, branch := range saved.Branches() {
		was, now := *branch.Source.Read, *nextBranches[i].Source.Read
		sameTables := was.Pattern == now.Pattern && sameSet(was.Excluded, now.Excluded) && sameSet(was.Tables, now.Tables)
		if len(nextBranches) > 1 && !sameTables {
			return false
		}
		nextWrites := nextBranches[i].writes()
		for j, write := range branch.writes() {
			if !pairsAgree(was, write, now, nextWrites[j], sameTables) {
				return false
			}
		}
	}
	return true
}

func sameSet(a, b []string) bool {
	return slices.Equal(slices.Sorted(slices.Values(a)), slices.Sorted(slices.Values(b)))
}

func pairsAgree(was Read, wrote Write, now Read, writes Write, sameTables bool) bool {
	if was.Pattern != "" || now.Pattern != "" {
		return slices.Equal(wrote.Tables, writes.Tables) && (sameTables || len(writes.Tables) == 0)
	}
	shared := false
	for _, old := range was.Tables {
		for _, table := range now.Tables {
			sameTarget := wrote.TargetTable(was, old) == writes.TargetTable(now, table)
			if old == table && !sameTarget || old != table && sameTarget && !sameTables {
				return false
			}
			shared = shared || old == table
		}
	}
	return shared
}

func (b Branch) writes() []Write {
	var writes []Write
	for _, step := range b.Steps {
		if step.Write != nil {
			writes = append(writes, *step.Write)
		}
	}
	return writes
}
