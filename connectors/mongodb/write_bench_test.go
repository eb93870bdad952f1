package mongodb_test

import (
	"testing"
	"time"

	"tap/connectors"
	"tap/internal/expect"
	"tap/internal/testserver"
)

func BenchmarkInsertTenColumns(b *testing.B) {
	conn, err := tryConnect(b, testserver.MongoDB(b).Options)
	expect.NoError(b, err)
	target, err := conn.OpenTarget(b.Context(), keyedBy("id"))
	expect.NoError(b, err)
	writes := make([]connectors.Write, 5000)
	for i := range writes {
		order := row("id", 0, "customer", i, "status", "delivered", "city", "Valparaíso", "note", "leave it at the door",
			"total", connectors.Decimal("129.90"), "weight", 1.25, "paid", true, "placed", time.Unix(1e9, 0), "shipped", nil)
		writes[i] = connectors.Write{Key: order.Values[:1], Row: order, New: true}
	}
	rows := 0
	b.ReportAllocs()
	for b.Loop() {
		for i := range writes {
			rows++
			writes[i].Row.Values[0] = connectors.Int(int64(rows))
		}
		if rejections, err := target.Write(b.Context(), writes); err != nil || len(rejections) > 0 {
			b.Fatal(rejections, err)
		}
	}
	b.ReportMetric(float64(rows)/b.Elapsed().Seconds(), "rows/s")
}
