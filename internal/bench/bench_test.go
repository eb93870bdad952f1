package bench

import (
	"flag"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"
)

var (
	binary    = flag.String("tap", "../../bin/tap", "the `binary` to measure")
	only      = flag.String("only", "", "the scenarios to run, with commas between; all by default")
	scale     = flag.Float64("scale", 1, "a factor on the size of the data")
	runs      = flag.Int("runs", 3, "how many runs each median is taken from")
	baselines = flag.Bool("baselines", true, "also run the baselines")
	profiles  = flag.String("profiles", "", "a `folder` for the CPU and heap profiles of the flows")
)

type scenario struct {
	name string
	run  func(*lab)
}

func scenarios() []scenario {
	return []scenario{
		{"load", loadIntoMongoDB},
		{"drain", drainMixedIntoMongoDB},
		{"hot", drainHotIntoMongoDB},
		{"view", buildView},
		{"mysql-load", loadIntoMySQL},
		{"mysql-drain", drainIntoMySQL},
		{"postgres-load", loadIntoPostgres},
		{"postgres-schema", movePostgresSchema},
		{"postgres-drain", drainIntoPostgres},
		{"opensearch-load", loadIntoOpenSearch},
		{"kafka-load", loadIntoKafka},
		{"valkey-load", loadIntoValkey},
		{"lag", measureLag},
		{"copy-scaling", scaleTheCopy},
		{"view-scaling", scaleTheView},
		{"groups", loadIntoGroups},
		{"report-load", loadAReport},
		{"report-drain", drainIntoAReport},
		{"cascade", cascadeIntoALargeTable},
		{"wide", widenTheSchema},
		{"idle", measureIdleFlows},
		{"startup", measureStartUp},
		{"strain", strainMemory},
	}
}

func chosenScenarios(b *testing.B) []scenario {
	all := scenarios()
	if *only == "" {
		return all
	}
	var names []string
	for _, s := range all {
		names = append(names, s.name)
	}
	var chosen []scenario
	for name := range strings.SplitSeq(*only, ",") {
		i := slices.Index(names, name)
		if i < 0 {
			b.Fatalf("there is no scenario %q; choose from %s", name, strings.Join(names, ", "))
		}
		chosen = append(chosen, all[i])
	}
	return chosen
}

// BenchmarkTap fails on a wrong output. A missed goal is only marked in the tables.
func BenchmarkTap(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("the CPU time and memory of processes are read from /proc, which only Linux has")
	}
	if *runs < 1 || *scale < 0.05 {
		b.Fatal("-runs must be 1 or more, and -scale 0.05 or more")
	}
	l := newLab(b)
	defer l.report.print(os.Stdout)
	for _, s := range chosenScenarios(b) {
		started := time.Now()
		fmt.Println(s.name)
		s.run(l)
		fmt.Printf("  done in %.0f s\n", time.Since(started).Seconds())
	}
	b.ReportMetric(0, "ns/op")
}

// scaled is a size after the -scale flag.
func scaled(size int) int { return int(float64(size) * *scale) }
