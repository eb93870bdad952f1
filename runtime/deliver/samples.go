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

func (s *sample) isGone(found version) bool { return s.Now != absent && found == absent }

// isUndone reports whether the row is as it was before a write.
func (s *sample) isUndone(found version) bool {
	return s.isGone(found) || s.Now != unread && slices.Contains(s.Earlier, found)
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

// Loss is what a target is found to have lost. It completes "the table ...".
type Loss string

// The losses. The empty one is none.
const (
	Emptied    Loss = "has been emptied"
	RolledBack Loss = "has gone back to an earlier state, as after a restore or a failover to a standby that lagged"
)

// judge tells a table that has lost writes from one in which a few rows were edited,
// which is for verify to report. An edit gives a row a value that it never had,
// or takes one row of many. A restore undoes whole batches. found has the
// versions by stored id.
func judge(groups []*group, found map[string]version) Loss {
	var loss Loss
	present, gone := 0, 0
	for _, g := range groups {
		var groupGone, undone, held int
		for _, s := range g.Samples {
			now := found[s.storedID]
			if s.Now != absent {
				present++
			}
			if s.isGone(now) {
				groupGone++
			}
			switch {
			case s.isUndone(now) && now != absent && s.Now != absent:
				loss = RolledBack
			case len(s.Earlier) == 0: // the write changed nothing
			case s.isUndone(now):
				undone++
			default:
				held++
			}
		}
		gone += groupGone
		if undone > 0 && held == 0 || groupGone > 0 && groupGone == len(g.Samples) {
			loss = RolledBack
		}
	}
	if gone > 0 && gone == present {
		return Emptied
	}
	return loss
}
