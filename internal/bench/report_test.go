package bench

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// contender is one way to do a scenario's work.
type contender struct {
	name string
	// run does the work once, and checks the output.
	run     func() sample
	samples []sample
}

// race runs tap's contenders and then the baselines, over and over. prepare, if
// not nil, comes before each round.
func race(prepare func(), taps []*contender, others ...*contender) {
	if !*baselines {
		others = nil
	}
	for range *runs {
		if prepare != nil {
			prepare()
		}
		for _, c := range slices.Concat(taps, others) {
			c.runOnce()
		}
	}
}

func (c *contender) runOnce() {
	s := c.run()
	c.samples = append(c.samples, s)
	fmt.Printf("  %-44s %7s   servers' CPU %7s", c.name, seconds(s.elapsed), seconds(s.serverCPU))
	if s.peakBytes > 0 {
		fmt.Printf("   tap's CPU %7s   peak %s", seconds(s.cpu), megabytes(s.peakBytes))
	}
	if s.p99 > 0 {
		fmt.Printf("   p50 %s   p99 %s", milliseconds(s.p50), milliseconds(s.p99))
	}
	fmt.Println()
}

// median has the median of each measure.
func (c *contender) median() sample {
	return sample{
		elapsed:   medianOf(c.samples, func(s sample) time.Duration { return s.elapsed }),
		serverCPU: medianOf(c.samples, func(s sample) time.Duration { return s.serverCPU }),
		cpu:       medianOf(c.samples, func(s sample) time.Duration { return s.cpu }),
		peakBytes: medianOf(c.samples, func(s sample) int64 { return s.peakBytes }),
		p50:       medianOf(c.samples, func(s sample) time.Duration { return s.p50 }),
		p99:       medianOf(c.samples, func(s sample) time.Duration { return s.p99 }),
	}
}

func medianOf[S any, M ~int64](samples []S, measure func(S) M) M {
	measures := make([]M, len(samples))
	for i, s := range samples {
		measures[i] = measure(s)
	}
	slices.Sort(measures)
	return (measures[(len(measures)-1)/2] + measures[len(measures)/2]) / 2
}

// report gathers the rows of the Markdown tables.
type report struct{ rates, lags, strains, limits [][]string }

// rate is the rows a second, to a hundred.
func (s sample) rate(rows int) string {
	return grouped(int(float64(rows)/s.elapsed.Seconds()/100) * 100)
}

// compare records how fast tap did some work on a number of rows, against a baseline.
func (r *report) compare(work string, rows int, tap, baseline *contender, goal float64) {
	ours := tap.median()
	theirRate, ratio, verdict, theirCPU := "", "", "", ""
	if len(baseline.samples) > 0 {
		theirs := baseline.median()
		times := theirs.elapsed.Seconds() / ours.elapsed.Seconds()
		theirRate, ratio, verdict, theirCPU = theirs.rate(rows), fmt.Sprintf("%.2f×", times), missed(times < goal), " / "+seconds(theirs.serverCPU)
	}
	r.rates = append(r.rates, []string{
		work, baseline.name, ours.rate(rows), theirRate, ratio, fmt.Sprintf("%g×%s", goal, verdict),
		seconds(ours.cpu), megabytes(ours.peakBytes), seconds(ours.serverCPU) + theirCPU,
	})
}

func (r *report) compareLag(work string, tap, baseline *contender, limit float64) {
	lag := func(s sample) string { return milliseconds(s.p50) + " / " + milliseconds(s.p99) }
	ours := tap.median()
	theirLag, ratio, verdict := "", "", ""
	if len(baseline.samples) > 0 {
		theirs := baseline.median()
		times := ours.p99.Seconds() / theirs.p99.Seconds()
		theirLag, ratio, verdict = lag(theirs), fmt.Sprintf("%.2f×", times), missed(times > limit)
	}
	verdict = fmt.Sprintf("%g×%s", limit, verdict)
	r.lags = append(r.lags, []string{work, baseline.name, lag(ours), theirLag, ratio, verdict, seconds(ours.cpu), megabytes(ours.peakBytes)})
}

// limit records a figure that should not pass a limit, and what it comes from.
func (r *report) limit(measure, from string, figure, limit float64, unit string) {
	r.limits = append(r.limits, []string{
		measure, from, fmt.Sprintf("%g%s", math.Round(figure*100)/100, unit), fmt.Sprintf("%g%s%s", limit, unit, missed(figure > limit)),
	})
}

func missed(is bool) string {
	if is {
		return ", missed"
	}
	return ""
}

func (r *report) print(w io.Writer) {
	printTable(w, r.rates, "Work", "Baseline", "`tap`, rows/s", "Baseline, rows/s", "Ratio", "Goal", "`tap`'s CPU", "`tap`'s peak", "Servers' CPU, `tap` / baseline")
	printTable(w, r.lags, "Lag of", "Baseline", "`tap`, p50 / p99", "Baseline, p50 / p99", "Ratio of p99", "Limit", "`tap`'s CPU", "`tap`'s peak")
	printTable(w, r.limits, "Measure", "From", "Figure", "Limit")
	printTable(w, r.strains, "Strain", "Rows", "Peak", "Peak at a tenth of the rows")
}

func printTable(w io.Writer, rows [][]string, headings ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(w, "\n| %s |\n%s|\n", strings.Join(headings, " | "), strings.Repeat("|---", len(headings)))
	for _, row := range rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
	}
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func milliseconds(d time.Duration) string { return fmt.Sprintf("%.1f ms", d.Seconds()*1000) }

func megabytes(bytes int64) string { return fmt.Sprintf("%d MB", bytes>>20) }

func grouped(n int) string { return message.NewPrinter(language.English).Sprint(n) }
