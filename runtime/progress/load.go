// Package progress tells a person how long work is going: it estimates the end
// of a load, and keeps lines of progress up to date.
package progress

import (
	"fmt"
	"time"

	"tap/internal/canvas"
	"tap/runtime/meter"
)

// paceWindow is how far back an ETA looks for the pace of a load.
const paceWindow = 20 * time.Second

// Load is how far the loading of some tables has come.
type Load struct {
	// Active means that a table is still to be loaded.
	Active bool
	Read   int64
	// Estimate and ETA are zero while unknown.
	Estimate int64
	ETA      time.Duration
}

// Sum adds tables up. The size of the whole is unknown once a table of unknown size is being read.
func Sum(tables ...meter.TableProgress) Load {
	var load Load
	sized := true
	for _, table := range tables {
		load.Active = load.Active || !table.Loaded
		load.Read += table.Read
		load.Estimate += table.Estimate
		sized = sized && table.Estimate >= table.Read
	}
	if !sized {
		load.Estimate = 0
	}
	return load
}

// Fraction reaches 1 only when the load is done, since an estimate may be too low.
func (l Load) Fraction() float64 {
	switch {
	case !l.Active:
		return 1
	case l.Estimate == 0:
		return 0
	}
	return min(float64(l.Read)/float64(l.Estimate), 0.99)
}

func (l Load) sized() bool { return l.Estimate > 0 || !l.Active }

// Bar draws the fraction in width columns. It is empty for a load of unknown size.
func (l Load) Bar(width int) string {
	if !l.sized() {
		return ""
	}
	return canvas.Bar(l.Fraction(), width)
}

// String is as in "42% of 1,000 rows, ETA 12s".
func (l Load) String() string {
	if !l.sized() {
		return canvas.Count(l.Read, "row") + " read"
	}
	text := fmt.Sprintf("%d%% of %s", int(100*l.Fraction()), canvas.Count(l.Estimate, "row"))
	if l.ETA > 0 {
		text += ", ETA " + canvas.Span(l.ETA)
	}
	return text
}

// Gauge works out the ETA of a load from successive looks at it.
type Gauge struct{ looks []look }

type look struct {
	at   time.Time
	read int64
}

// Measure notes the tables' progress at a time.
func (g *Gauge) Measure(now time.Time, tables []meter.TableProgress) Load {
	load := Sum(tables...)
	if !load.Active {
		g.looks = nil
		return load
	}
	if last := len(g.looks) - 1; last >= 0 && load.Read < g.looks[last].read {
		g.looks = nil // a table is being loaded again
	}
	g.looks = append(g.looks, look{now, load.Read})
	for len(g.looks) > 2 && now.Sub(g.looks[1].at) >= paceWindow {
		g.looks = g.looks[1:]
	}
	if first := g.looks[0]; load.Read > first.read && load.Estimate > load.Read {
		seconds := now.Sub(first.at).Seconds() * float64(load.Estimate-load.Read) / float64(load.Read-first.read)
		const longest = 9999 * time.Hour // keeps a crawl from overflowing
		load.ETA = time.Duration(min(max(seconds, 1), longest.Seconds())) * time.Second
	}
	return load
}
