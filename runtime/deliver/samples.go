package deliver

import (
	"hash/fnv"
	"slices"

	"tap/connectors"
)

// version is a digest of a row's written fields, as the table gives them back.
type version uint64

// The versions that are no digest.
const (
	absent version = iota
	// unread is that of a row that has been written, and not read back since.
	unread
)

// maxVersions is how many earlier versions of a row are remembered.
const maxVersions = 6

// versionOf leaves out nulls and order, so that a new column changes no version.
func versionOf(row connectors.Record, fields []string) version {
	var sum uint64
	var buffer []byte
	for i, name := range row.Names {
		if !row.Values[i].IsNull() && slices.Contains(fields, name) {
			hash := fnv.New64a()
			buffer = connectors.AppendBinary(append(buffer[:0], name...), row.Values[i])
			hash.Write(buffer)
			sum += hash.Sum64()
		}
	}
	return max(version(sum), unread+1)
}

// sample is one row that a flow has written or deleted.
type sample struct {
	// Key is the packed stored key. ID is that of the key as the flow writes it, if that is known.
	Key []byte `json:"k"`
	ID  []byte `json:"i,omitempty"`
	// Now is what the flow has left there, and Earlier what it had found there before, oldest first.
	Now     version   `json:"n,omitempty"`
	Earlier []version `json:"e,omitempty"`

	key      connectors.Key
	storedID string
}

// advance notes a new version. It keeps the oldest, which the most dumps have.
func (s *sample) advance(to version) {
	if s.Now != unread && !slices.Contains(s.Earlier, s.Now) {
		s.Earlier = append(s.Earlier, s.Now)
	}
	s.Now = to
	s.Earlier = slices.DeleteFunc(s.Earlier, func(v version) bool { return v == to })
	if len(s.Earlier) > maxVersions {
		s.Earlier = slices.Delete(s.Earlier, 1, 2)
	}
}

// verdict is what a row that was read back says of the write that made it a sample.
type verdict int

const (
	// mute is that of a write that changed nothing, or of a row that has been written again since.
	mute verdict = iota
	held
	undone
	// edited is a version that the flow has never seen.
	edited
)

func (s *sample) verdict(found version) verdict {
	switch {
	case len(s.Earlier) == 0:
		return mute
	case found == absent && s.Now != absent:
		return undone
	case s.Now == unread:
		return mute
	case found == s.Now:
		return held
	case slices.Contains(s.Earlier, found):
		return undone
	default:
		return edited
	}
}

// group is the samples of one batch.
type group struct {
	Samples []*sample `json:"samples"`
	// Checked means that the table has been found to hold them since.
	Checked bool `json:"checked,omitempty"`
}

func (g *group) hasHistory() bool {
	return slices.ContainsFunc(g.Samples, func(s *sample) bool { return len(s.Earlier) > 0 })
}

// lossKind is what a target is found to have lost. It completes "the table ...".
type lossKind string

// The losses. The empty one is none.
const (
	emptied    lossKind = "has been emptied"
	rolledBack lossKind = "has gone back to an earlier state, as after a restore or a failover to a standby that lagged"
	restarted  lossKind = "may have gone back to an earlier state, as its server has restarted or been replaced"
	// altered is as likely to be somebody's edit as a restore.
	altered lossKind = "no longer has the flow's latest writes"
	// overwritten is a topic's, which cannot refuse a write.
	overwritten lossKind = "has messages that are somebody else's, or late ones of an earlier run"
)

// convincingRows is how many rows it takes to tell a loss from an edit.
const convincingRows = 3

// judge tells a table that has lost writes from one in which a few rows were
// edited, which is for verify to report. found has the versions by stored id.
//
// A restore undoes every write from some moment on, and those that came after the
// restore have not been checked yet. So it shows as a run of batches of which no
// write is held, with no checked batch after it that has one.
func judge(groups []*group, found map[string]version) lossKind {
	checked := slices.DeleteFunc(slices.Clone(groups), func(g *group) bool { return !g.Checked })
	if isEmptied(checked, found) || isEmptied(groups, found) {
		return emptied
	}
	var loss lossKind
	var undoneRows, editedBatches int
	for _, g := range slices.Backward(groups) {
		count := map[verdict]int{}
		for _, s := range g.Samples {
			count[s.verdict(found[s.storedID])]++
		}
		if count[held] > 0 && g.Checked {
			break
		}
		if count[held] > 0 {
			undoneRows, editedBatches = 0, 0
			continue
		}
		undoneRows += count[undone]
		editedBatches += min(1, count[edited])
		if undoneRows >= convincingRows {
			return rolledBack
		}
		if undoneRows > 0 || editedBatches >= convincingRows {
			loss = altered
		}
	}
	return loss
}

// isEmptied reports whether the rows are all gone, but for those that have been written again.
func isEmptied(groups []*group, found map[string]version) bool {
	gone := 0
	for _, g := range groups {
		for _, s := range g.Samples {
			switch {
			case s.Now == absent:
			case found[s.storedID] == absent:
				gone++
			case s.Now != unread:
				return false
			}
		}
	}
	return gone >= convincingRows
}
