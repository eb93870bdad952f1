package monitor

import (
	"cmp"
	"strings"

	"tap/internal/canvas"
)

// The widths of the overview's columns, each with the gap before it.
const (
	stateWidth = 14
	rowsWidth  = 12
	rateWidth  = 8
	lagWidth   = 7

	narrowestName, widestSparkline = 10, 40
)

// columns says how wide the overview's flexible parts are, and which of the others fit.
type columns struct {
	name, sparkline int
	rows, trends    bool
}

func fitColumns(flows []*history, width int) columns {
	c := columns{name: len("flow")}
	for _, h := range flows {
		c.name = max(c.name, canvas.Width(canvas.OneLine(h.flow.Name)))
	}
	c.name = min(c.name, max(narrowestName, width*3/10))
	left := width - c.name - stateWidth
	c.trends = left >= rateWidth+lagWidth
	if c.trends {
		left -= rateWidth + lagWidth
	}
	c.rows = left >= rowsWidth
	if c.rows {
		left -= rowsWidth
	}
	if each := left/2 - 2; c.trends && each >= narrowestChart/2 {
		c.sparkline = min(each, widestSparkline)
	}
	return c
}

func (c columns) line(name, state, rows, rates, rate, lags, lag string) string {
	line := canvas.Left(name, c.name) + "  " + canvas.Left(state, stateWidth-2)
	if c.rows {
		line += canvas.Right(" "+rows, rowsWidth)
	}
	trend := func(sparkline, figure string, width int) string {
		if c.sparkline == 0 {
			return canvas.Right(" "+figure, width)
		}
		return "  " + canvas.Left(sparkline, c.sparkline) + canvas.Right(" "+figure, width)
	}
	if c.trends {
		line += trend(rates, rate, rateWidth) + trend(lags, lag, lagWidth)
	}
	return line
}

// overview gives each flow a line, and further ones for its load and its last error.
func (p painter) overview(flows []*history) frame {
	const margin = "  "
	c := fitColumns(flows, p.width)
	f := frame{head: []string{p.Paint(canvas.Bold, strings.TrimRight(c.line("flow", "status", "rows", "", "rows/s", "", "lag"), " "))}}
	for _, h := range flows {
		status, name := h.status, canvas.OneLine(h.flow.Name)
		if status.Status == "" {
			f.body = append(f.body, name)
			continue
		}
		f.body = append(f.body, c.line(name, p.Paint(colourOf(status), cmp.Or(status.Phase, status.Status)), canvas.Number(status.TotalRows),
			p.Paint(canvas.Green, canvas.Sparkline(h.rates, c.sparkline)), formatRate(status.QPS),
			p.Paint(canvas.Yellow, canvas.Sparkline(h.lags, c.sparkline)), formatLag(float64(status.DelayMillis))))
		if h.load.Active {
			f.body = append(f.body, margin+p.loadBar(h.load, min(p.width-len(margin)-figureWidth, widestSparkline)))
		}
		f.body = append(f.body, p.failure(h, margin, 1)...)
	}
	return f
}
