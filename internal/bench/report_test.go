package bench

import (
	"cmp"
	"fmt"
	"io"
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
	fmt.Println()
}

// median has the median of each measure.
func (c *contender) median() sample {
	return sample{
		elapsed:   medianOf(c.samples, func(s sample) time.Duration { return s.elapsed }),
		serverCPU: medianOf(c.samples, func(s sample) time.Duration { return s.serverCPU }),
		cpu:       medianOf(c.samples, func(s sample) time.Duration { return s.cpu }),
		peakBytes: medianOf(c.samples, func(s sample) int64 { return s.peakBytes }),
	}
}

func medianOf[S any, M cmp.Ordered](samples []S, measure func(S) M) M {
	measures := make([]M, len(samples))
	for i, s := range samples {
		measures[i] = measure(s)
	}
	slices.Sort(measures)
	return measures[len(measures)/2]
}

// report gathers the rows of the Markdown tables.
type report struct{ rates, limits [][]string }

// compare records how fast tap did some work on a number of rows, against a baseline.
func (r *report) compare(work string, rows int, tap, baseline *contender, goal float64) {
	rate := func(s sample) string { return grouped(int(float64(rows)/s.elapsed.Seconds()/100) * 100) }
	ours := tap.median()
	theirRate, ratio, verdict, theirCPU := "", "", "", ""
	if len(baseline.samples) > 0 {
		theirs := baseline.median()
		times := theirs.elapsed.Seconds() / ours.elapsed.Seconds()
		theirRate, ratio, verdict, theirCPU = rate(theirs), fmt.Sprintf("%.2f×", times), missed(times < goal), " / "+seconds(theirs.serverCPU)
	}
	r.rates = append(r.rates, []string{
		work, baseline.name, rate(ours), theirRate, ratio, fmt.Sprintf("%g×%s", goal, verdict),
		seconds(ours.cpu), megabytes(ours.peakBytes), seconds(ours.serverCPU) + theirCPU,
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
	printTable(w, r.limits, "Measure", "From", "Figure", "Limit")
}

func printTable(w io.Writer, rows [][]string, headings ...string) {
	if len(rows) == 0 {
		return
	}
	fmt.Fprintf(w, "\n| %s |\n%s|\n", strings.Join(headings, " | "), strings.Repeat("|---", len(headings)))
	for _, row := range rows {
		fmt.Fprintf(w, "| %s |\n", strings.Join(row, " | "))
	}
	fmt.Fprintln(w)
}

func seconds(d time.Duration) string { return fmt.Sprintf("%.2f s", d.Seconds()) }

func megabytes(bytes int64) string { return fmt.Sprintf("%d MB", bytes>>20) }

func grouped(n int) string { return message.NewPrinter(language.English).Sprint(n) }
