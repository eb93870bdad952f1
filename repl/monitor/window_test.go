package monitor

import (
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"time"

	"tap/internal/canvas"
	"tap/runtime/control"
	"tap/runtime/graph"
	"tap/runtime/meter"
)

// loading has seen each of its flows read 100 rows a second of 30 tables, and then fail.
func loading(flows int, only string) *Monitor {
	m := New(nil, only, canvas.Palette{})
	for i := range flows {
		h := &history{flow: graph.New(fmt.Sprintf("注文 %d \x1b[2J", i))}
		h.flow.Steps = []graph.Step{{Read: &graph.Read{DataSource: "Shop", Pattern: "t.*"}}, {Write: &graph.Write{DataSource: "Views"}}}
		for second := range int64(4) {
			status := control.Status{
				Status: control.StatusRunning, Phase: "initial_sync", QPS: float64(100 * second), DelayMillis: 700, TotalRows: 1234567,
				Tables: []meter.TableProgress{{Name: "Shop.t0", Read: 100 * second, Estimate: 1000}}, Steps: []meter.StepCount{{Step: 1, In: 300, Out: 299}},
			}
			for table := 1; table < 30; table++ {
				status.Tables = append(status.Tables, meter.TableProgress{Name: fmt.Sprint("Shop.t", table), Estimate: 100})
			}
			if second == 2 {
				status.Error = "lost\r\nthe connection"
			}
			h.record(time.Unix(second, 0), status)
		}
		m.flows = append(m.flows, h)
	}
	return m
}

func TestEveryWindowIsFilledAndNoneOverflows(t *testing.T) {
	for _, m := range []*Monitor{loading(1, "id"), loading(12, ""), loading(0, "")} {
		for _, rows := range []int{1, 2, 5, 9, 24} {
			for columns := 1; columns <= 130; columns += 3 {
				lines := m.Draw(columns, rows)
				if len(lines) != rows {
					t.Fatalf("%d lines in %d by %d", len(lines), columns, rows)
				}
				for _, line := range lines {
					if canvas.Width(line) > columns || strings.ContainsAny(line, "\x1b\r\n") {
						t.Fatalf("in %d by %d: %q", columns, rows, line)
					}
				}
			}
		}
	}
}

func TestScrollingReachesTheEndAndKeepsTheHead(t *testing.T) {
	for last, m := range map[string]*Monitor{"write_to Views": loading(1, "id"), "注文 39": loading(40, "")} {
		shows := func(key string, want bool) {
			t.Helper()
			m.Press(key)
			screen := strings.Join(m.Draw(80, 24), "\n")
			if strings.Contains(screen, last) != want {
				t.Errorf("after %q, want %q shown: %v\n%s", key, last, want, screen)
			}
			for _, always := range []string{"▁▄▆█", "rows/s", "700ms", "1,234,567", "7% of 3,900 rows, ETA 36s", "last error, at", "lost ; the connection", "scroll"} {
				if !strings.Contains(screen, always) {
					t.Fatalf("%q is missing:\n%s", always, screen)
				}
			}
		}
		shows("k", false)
		shows("G", true)
		shows("j", true)
		shows("b", false)
		shows(" ", true)
	}
}

func TestAFailureBetweenTwoSamplesIsFoundInTheLog(t *testing.T) {
	var text strings.Builder
	log := slog.New(slog.NewTextHandler(&text, nil))
	log.Warn("retrying", "in", time.Second, "error", "EOF")
	log.Warn("retrying", "in", time.Second, "error", `Shop: "db" has error=3`)
	log.Info("caught up")
	if got := lastFailureIn(text.String()); got.cause != `Shop: "db" has error=3` || got.at.IsZero() {
		t.Errorf("got %+v", got)
	}
}
