package progress

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"tap/internal/canvas"
	"tap/runtime/meter"
)

// byStage puts the tables that are being read first, and the loaded ones last.
func byStage(tables []meter.TableProgress) []meter.TableProgress {
	stage := func(table meter.TableProgress) int {
		switch {
		case table.Loaded:
			return 2
		case table.Read == 0:
			return 1
		}
		return 0
	}
	return slices.SortedStableFunc(slices.Values(tables), func(a, b meter.TableProgress) int { return cmp.Compare(stage(a), stage(b)) })
}

// TableLines gives each table a line of its name, a bar and its figures, in [byStage] order.
// The bars fit into width, and are left out if that is zero.
func TableLines(tables []meter.TableProgress, width int, palette canvas.Palette) (lines []string) {
	const figureWidth, leastBar, mostBar = 24, 12, 60
	names := 0
	for _, table := range tables {
		names = max(names, canvas.Width(canvas.OneLine(table.Name)))
	}
	if width > 0 {
		names = min(names, max(width/3, width-figureWidth-leastBar))
	}
	for _, table := range byStage(tables) {
		load, bar := Sum(table), ""
		if width > 0 {
			bar = palette.Paint(canvas.Cyan, load.Bar(min(width-names-figureWidth-2, mostBar)))
		}
		lines = append(lines, canvas.Left(canvas.OneLine(table.Name), names)+" "+strings.TrimPrefix(bar+" "+load.String(), " "))
	}
	return lines
}

// CountTables is as in "3 of 11 tables loaded".
func CountTables(tables []meter.TableProgress) string {
	loaded := slices.DeleteFunc(slices.Clone(tables), func(table meter.TableProgress) bool { return !table.Loaded })
	return fmt.Sprintf("%d of %s loaded", len(loaded), canvas.Count(int64(len(tables)), "table"))
}
