package removal

import (
	"strconv"
	"strings"
	"testing"
	"time"

	"tap/internal/expect"
)

// rows is a pass with the keys from first up to, but without, end.
func rows(first, end int) (pass Sample) {
	for key := first; key < end; key++ {
		pass.Add(strconv.Itoa(key))
	}
	return pass
}

type memory []byte

func (m *memory) Load() ([]byte, error) { return *m, nil }

func (m *memory) Save(content []byte) error {
	*m = content
	return nil
}

// judge makes each pass when it is due, and spells the verdicts.
func judge(g *Guard, passes ...Sample) string {
	var verdicts []string
	for _, pass := range passes {
		verdicts = append(verdicts, [...]string{"believed", "doubted", "confirmed"}[g.Judge("t", pass, g.Due("t"))])
	}
	return strings.Join(verdicts, " ")
}

func TestOnlyAPassThatLacksMostRowsIsDoubted(t *testing.T) {
	for name, c := range map[string]struct {
		before, pass Sample
		want         string
	}{
		"half":             {rows(0, 6), rows(0, 3), "believed"},
		"under half":       {rows(0, 6), rows(0, 2), "doubted"},
		"the only row":     {rows(0, 1), rows(0, 0), "doubted"},
		"other rows":       {rows(0, 6), rows(6, 12), "doubted"},
		"still empty":      {rows(0, 0), rows(0, 0), "believed"},
		"grown":            {rows(0, 6), rows(0, 100_000), "believed"},
		"large, most kept": {rows(0, 100_000), rows(35_000, 120_000), "believed"},
		"large, most gone": {rows(0, 100_000), rows(0, 35_000), "doubted"},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewGuard(nil, 0)
			g.Accept("t", c.before)
			expect.Equal(t, judge(g, c.pass), c.want)
		})
	}
}

func TestARemovalNeedsThreePassesInARowThatAgree(t *testing.T) {
	all, two, none := rows(0, 6), rows(0, 2), rows(0, 0)
	expect.Equal(t, judge(NewGuard(nil, 0), all, none, none, none, none), "believed doubted doubted confirmed believed")
	expect.Equal(t, judge(NewGuard(nil, 0), all, none, none, all, none), "believed doubted doubted believed doubted")
	expect.Equal(t, judge(NewGuard(nil, 0), all, two, two, none, two), "believed doubted doubted doubted confirmed")
	expect.Equal(t, judge(NewGuard(nil, 0), none, none, none), "doubted doubted confirmed")
}

func TestPassesThatComeTooSoonProveNothing(t *testing.T) {
	g, start := NewGuard(nil, 0), time.Now()
	for after := time.Duration(0); after < defaultPeriod; after += time.Second / 10 {
		expect.Equal(t, g.Judge("t", Sample{}, start.Add(after)), Doubted)
	}
	expect.Equal(t, g.Judge("t", Sample{}, start.Add(defaultPeriod)), Confirmed)
}

func TestSamplesOutlastAGuardAndGrowWithPartialPasses(t *testing.T) {
	store := new(memory("damaged"))
	g := NewGuard(store, 0)
	g.Accept("t", rows(0, 2))
	g.Extend("t", rows(2, 10))
	expect.NoError(t, g.Save())
	expect.Equal(t, judge(NewGuard(store, 0), rows(0, 2), rows(0, 5)), "doubted believed")
}
