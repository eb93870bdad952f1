package protocol

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"testing"

	"tap/connectors"
	"tap/internal/expect"
)

func readAll(r io.Reader) (messages []Message, err error) {
	reader := NewReader(r, "input", slog.New(slog.DiscardHandler))
	for {
		m, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return messages, nil
		} else if err != nil {
			return messages, err
		}
		messages = append(messages, m)
	}
}

func readLines(lines ...string) ([]Message, error) {
	return readAll(strings.NewReader(strings.Join(lines, "\n")))
}

// shop is a source with the table orders and the view totals.
type shop struct{ connectors.Source }

func (shop) Identity(context.Context) (connectors.Identity, error) {
	return connectors.Identity{Database: "shop"}, nil
}

func (shop) Tables(context.Context) ([]string, error) { return []string{"orders", "totals"}, nil }

func (shop) Count(context.Context, string, bool) (int64, error) { return 12, nil }

func (shop) Describe(_ context.Context, name string) (connectors.Table, error) {
	text := func(name string) connectors.Column {
		return connectors.Column{Name: name, Kind: connectors.KindText, Length: 9, Native: "varchar(9)"}
	}
	table := connectors.Table{Name: name, View: name == "totals", Columns: []connectors.Column{
		{Name: "id", Kind: connectors.KindInt}, {Name: "changed", Kind: connectors.KindInstant}, text("note"), text("email"),
		{Name: "lines", Kind: connectors.KindArray, Fields: []connectors.Column{text("sku"), text("cost")}},
	}}
	if !table.View {
		table.Key = []string{"id"}
	}
	return table, nil
}

// entry is a selected stream with more root metadata, and metadata by field name or by breadcrumb.
func entry(id, root string, fields ...string) string {
	metadata := []string{fmt.Sprintf(`{"breadcrumb": [], "metadata": {%s}}`, strings.TrimSuffix(`"selected": true,`+root, ","))}
	for i := 0; i < len(fields); i += 2 {
		breadcrumb := fields[i]
		if breadcrumb[0] != '[' {
			breadcrumb = fmt.Sprintf(`["properties", %q]`, breadcrumb)
		}
		metadata = append(metadata, fmt.Sprintf(`{"breadcrumb": %s, "metadata": {%s}}`, breadcrumb, fields[i+1]))
	}
	return fmt.Sprintf(`{"tap_stream_id": %q, "metadata": [%s]}`, id, strings.Join(metadata, ","))
}

func catalogOf(t testing.TB, entries ...string) *Catalog {
	t.Helper()
	catalog, err := ParseCatalog("catalog.json", []byte(`{"streams": [`+strings.Join(entries, ",")+`]}`))
	expect.NoError(t, err)
	return catalog
}

func selectOne(t testing.TB, entry string) (Selection, []string) {
	t.Helper()
	selections, warnings, err := catalogOf(t, entry).Select(t.Context(), shop{})
	expect.NoError(t, err)
	if len(selections) != 1 {
		t.Fatalf("got %d selections", len(selections))
	}
	return selections[0], warnings
}
