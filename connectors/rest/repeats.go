package rest

import "crypto/sha256"

// recentPages is how far back a repeat is noticed the first time that it comes.
const recentPages = 1000

// history notices that a sequence repeats, in bounded memory. A loop longer than
// recentPages is caught at the landmark, which moves at each power of two.
type history struct {
	recent   [recentPages]sighting
	landmark sighting
	count    int
}

type sighting struct {
	digest [16]byte
	page   int
}

// note records that a page had this content, and gives an earlier page that had it too, or 0.
func (h *history) note(page int, content []byte) (earlier int) {
	sum := sha256.Sum256(content)
	now := sighting{[16]byte(sum[:16]), page}
	if h.landmark.digest == now.digest {
		return h.landmark.page
	}
	for _, before := range h.recent[:min(h.count, recentPages)] {
		if before.digest == now.digest {
			return before.page
		}
	}
	h.recent[h.count%recentPages] = now
	h.count++
	if h.count&(h.count-1) == 0 {
		h.landmark = now
	}
	return 0
}
