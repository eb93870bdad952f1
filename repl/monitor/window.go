package monitor

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"tap/internal/canvas"
)

// frame is one drawing. In a window the head stays put while the body scrolls.
type frame struct{ head, body []string }

func (m *Monitor) frame(width int) frame {
	p := painter{m.palette, width}
	var f frame
	switch {
	case len(m.flows) == 0 && m.problem == nil:
		f.head = []string{"No flow is saved yet."}
	case len(m.flows) == 0:
	case m.only != "":
		f = p.detail(m.flows[0])
	default:
		f = p.overview(m.flows)
	}
	return f
}

// Text is the whole of the latest sample, for a place that is not redrawn.
func (m *Monitor) Text(width int) string {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.frame(width)
	return strings.Join(cutAll(slices.Concat(f.head, f.body), width), "\n")
}

// Draw fits the latest sample into a window, above a line that names the keys.
func (m *Monitor) Draw(columns, rows int) []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	f := m.frame(columns)
	if m.problem != nil {
		f.head = append(painter{m.palette, columns}.paragraph(canvas.Red, "", m.problem.Error(), errorLines), f.head...)
	}
	room := max(rows-1, 1)
	if len(f.head)+min(len(f.body), 2) > room {
		f = frame{body: slices.Concat(f.head, f.body)}
	}
	m.page = room - len(f.head)
	m.scrolled = max(0, min(m.scrolled, len(f.body)-m.page))
	end := min(m.scrolled+m.page, len(f.body))
	keys := "q leaves"
	if len(f.body) > m.page {
		keys += fmt.Sprintf("  ↑↓ scroll  lines %d-%d of %d", m.scrolled+1, end, len(f.body))
	}
	lines := slices.Concat(f.head, f.body[m.scrolled:end])
	lines = slices.Concat(lines, make([]string, room-len(lines)), []string{m.palette.Paint(canvas.Faint, keys)})
	return cutAll(lines[:min(len(lines), rows)], columns)
}

func cutAll(lines []string, width int) []string {
	for i, line := range lines {
		lines[i] = canvas.Cut(strings.TrimRight(line, " "), width)
	}
	return lines
}

// Press scrolls, or reports that key leaves.
func (m *Monitor) Press(key string) (leave bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch key {
	case "q", "Q", "\x04":
		return true
	case "j", "\x1b[B", "\x1bOB":
		m.scrolled++
	case "k", "\x1b[A", "\x1bOA":
		m.scrolled--
	case " ", "\x1b[6~":
		m.scrolled += m.page
	case "b", "\x1b[5~":
		m.scrolled -= m.page
	case "g", "\x1b[H", "\x1bOH", "\x1b[1~":
		m.scrolled = 0
	case "G", "\x1b[F", "\x1bOF", "\x1b[4~":
		m.scrolled = math.MaxInt32
	}
	return false
}
