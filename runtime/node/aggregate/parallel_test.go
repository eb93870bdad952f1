package aggregate_test

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"tap/runtime/node/aggregate"
)

func TestASummaryGivesTheSameBatchesOnAnyNumberOfCores(t *testing.T) {
	const rows = 1200
	for name, planned := range map[string]aggregate.Planned{
		"groups": planGroups(t, "g", "n=count(*); low=min(v); total=sum(v); kinds=count(distinct v); list=group_concat(v order by id)", unknown),
		"total":  planGroups(t, "", "high=max(v); mean=avg(v)", unknown),
		"top":    planTop(t, 2, "v desc", "g"),
	} {
		run := func(cores int) (batches [][]string) {
			defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(cores))
			h, random := harness(t, planned), rand.New(rand.NewPCG(1, 2))
			for range 5 {
				for _, id := range random.Perm(rows)[:rows-random.IntN(rows/2)] {
					text := fmt.Sprintf(`{"id":%d,"g":%d,"v":%g}`, id, random.IntN(200), float64(random.IntN(50))/10)
					if random.IntN(8) == 0 {
						text = fmt.Sprint(id)
					}
					h.Put(0, text)
				}
				batches = append(batches, h.Run()...)
			}
			return batches
		}
		want := run(1)
		for _, cores := range []int{2, 16} {
			if len(want) == 0 || !slices.EqualFunc(run(cores), want, slices.Equal) {
				t.Errorf("%s: %d cores give other batches than one, or there are none", name, cores)
			}
		}
	}
}
