package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/diagram"
	"tap/runtime/progress"
)

const (
	errorLines = 3
	labelWidth = 6
	// figureWidth is kept for what follows a chart.
	figureWidth                 = 38
	narrowestChart, widestChart = 6, 120
)

// painter draws for one width.
type painter struct {
	canvas.Palette
	width int
}

// detail is the view of one flow.
func (p painter) detail(h *history) frame {
	status := h.status
	f := frame{head: []string{p.Paint(canvas.Bold, canvas.OneLine(h.flow.Name)) + "  " + p.state(status)}}
	if status.Status == "" {
		return f
	}
	if status.PID != 0 {
		f.head[0] += p.Paint(canvas.Faint, fmt.Sprintf("  pid %d", status.PID))
	}
	chart := min(p.width-labelWidth-figureWidth, widestChart)
	if chart < narrowestChart {
		chart = min(narrowestChart, p.width/5)
	}
	f.head = append(f.head,
		p.trend("rate", h.rates, chart, canvas.Green, func(rate float64) string { return formatRate(rate) + " rows/s" }),
		p.trend("lag", h.lags, chart, canvas.Yellow, formatLag),
		label("rows")+totals(status))
	if h.load.Active {
		f.head = append(f.head, label("load")+p.loadBar(h.load, chart))
	}
	if status.Building != nil {
		f.head = append(f.head, label("load")+status.Building.String())
	}
	f.head = append(f.head, p.failure(h, "", errorLines)...)
	f.body = append([]string{""}, diagram.Of(h.flow, status.Status, status.Steps).Draw(diagram.Style{Width: p.width, Palette: p.Palette, Brief: true})...)
	if h.load.Active {
		f.body = slices.Concat([]string{""}, progress.TableLines(status.Tables, p.width, p.Palette), f.body)
	}
	return f
}

func label(text string) string { return canvas.Left(text, labelWidth) }

// state is the status, or for a running flow the phase too.
func (p painter) state(status control.Status) string {
	return p.Paint(colourOf(status), strings.TrimSuffix(status.Status+", "+status.Phase, ", "))
}

func colourOf(status control.Status) canvas.Colour {
	switch {
	case status.Status == control.StatusError:
		return canvas.Red
	case status.Error != "", status.Waiting():
		return canvas.Yellow
	case status.Status == control.StatusRunning || status.Status == control.StatusComplete:
		return canvas.Green
	}
	return canvas.Faint
}

func (p painter) trend(name string, values []float64, width int, colour canvas.Colour, format func(float64) string) string {
	line := label(name) + p.Paint(colour, canvas.Sparkline(values, width)) + " " + format(values[len(values)-1])
	highest := canvas.Peak(canvas.Latest(values, width))
	peak := "  peak " + format(highest)
	if len(values) == 1 || highest == 0 || canvas.Width(line+peak) > p.width {
		return line
	}
	return line + p.Paint(canvas.Faint, peak)
}

func formatRate(rate float64) string {
	if rate > 0 && rate < 10 {
		return fmt.Sprintf("%.1f", rate)
	}
	return canvas.Number(int64(rate))
}

func formatLag(millis float64) string { return canvas.Span(time.Duration(millis) * time.Millisecond) }

func totals(status control.Status) string {
	text := canvas.Number(status.TotalRows) + " written"
	if status.SetAside > 0 {
		text += fmt.Sprintf(", %s set aside", canvas.Number(int64(status.SetAside)))
	}
	if status.Retries > 0 {
		text += fmt.Sprintf(", retries %d", status.Retries)
	}
	return text
}

func (p painter) loadBar(load progress.Load, width int) string {
	return strings.TrimPrefix(p.Paint(canvas.Cyan, load.Bar(width))+" "+load.String(), " ")
}

// failure is the present error, or else the last one that the flow has recovered from.
func (p painter) failure(h *history, margin string, most int) []string {
	switch {
	case h.status.Error != "":
		return p.paragraph(colourOf(h.status), margin, "error: "+h.status.Error, most)
	case h.status.Waiting():
		return p.paragraph(canvas.Yellow, margin, "waiting for "+h.status.Awaits(), most)
	case h.lastError.cause != "":
		return p.paragraph(canvas.Faint, margin, fmt.Sprintf("last error, at %s: %s", h.lastError.at.Local().Format(time.TimeOnly), h.lastError.cause), most)
	}
	return nil
}

func (p painter) paragraph(colour canvas.Colour, margin, text string, most int) []string {
	lines := canvas.Wrap(canvas.OneLine(strings.ReplaceAll(text, "\n", "; ")), p.width-len(margin), most)
	for i, line := range lines {
		lines[i] = margin + p.Paint(colour, line)
	}
	return lines
}
