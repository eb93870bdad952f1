package bench

import (
	"io/fs"
	"path/filepath"

	"tap/repl/demo"
)

const (
	timeGrowthLimit   = 10.5
	memoryGrowthLimit = 1.2
	copyMemoryLimit   = 150
	viewMemoryLimit   = 400
)

func scaleTheCopy(l *lab) {
	l.grow("copy", copyOrders, l.manyOrders(), copyMemoryLimit, l.orderDigest)
}

func scaleTheView(l *lab) {
	large := l.multiplyShop("large", 10, demo.Tables()...)
	f, peak := l.grow("view", joinOrders, large, viewMemoryLimit, l.viewDigest)
	stored := l.folderSize(f.home)
	l.report.limits = append(l.report.limits, []string{
		"The view's state on disk, compressed", grouped(large.orders) + " orders", megabytes(stored), "more than its peak" + missed(stored <= peak),
	})
}

// grow loads the shop, and then once the large one. It gives that run's flow and peak memory.
func (l *lab) grow(work, methods string, large shop, megabyteLimit float64, want func(shop) digest) (*flow, int64) {
	small, target := l.shop(), l.collection("orders")
	f := l.saveFlow("large_"+work, large.endpoint, l.views(), methods)
	once := target.loadedBy(grouped(small.orders)+" orders", l.saveFlow("small_"+work, small.endpoint, l.views(), methods), want(small))
	tenfold := target.loadedBy(grouped(large.orders)+" orders", f, want(large))
	race(nil, []*contender{once})
	tenfold.runOnce()

	before, after := once.median(), tenfold.median()
	l.report.limit("The "+work+"'s time at ten times the data", seconds(before.elapsed)+", then "+seconds(after.elapsed),
		after.elapsed.Seconds()/before.elapsed.Seconds(), timeGrowthLimit, "×")
	l.report.limit("The "+work+"'s peak memory at ten times the data", megabytes(before.peakBytes)+", then "+megabytes(after.peakBytes),
		float64(after.peakBytes)/float64(before.peakBytes), memoryGrowthLimit, "×")
	l.report.limit("The "+work+"'s peak memory", tenfold.name, float64(after.peakBytes>>20), megabyteLimit, " MB")
	return f, after.peakBytes
}

func (l *lab) folderSize(folder string) (bytes int64) {
	l.must(filepath.Walk(folder, func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			bytes += file.Size()
		}
		return err
	}))
	return bytes
}
