package home

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"regexp"

	"tap/connectors"
	"tap/runtime/graph"
)

// Location is where a data source leads.
type Location struct {
	connectors.Identity
	// Address is a digest of the hosts and ports that led there.
	Address string `json:"address,omitempty"`
}

// IsLeftFor reports whether a flow that has been using l cannot go on at next. Another
// server at the same address may be a promoted replica, which only a reader can follow.
func (l Location) IsLeftFor(next Location, isWritten bool) bool {
	return l.Identity != next.Identity && (isWritten || l.Database != next.Database || l.Address != next.Address)
}

// Locate connects to a data source, which need not be saved. It creates no missing database.
func (h *Home) Locate(ctx context.Context, source graph.DataSource) (Location, error) {
	source, err := h.normalize(source)
	if err != nil {
		return Location{}, err
	}
	dry, discard, err := OpenDry(h.dir, h.drivers)
	if err != nil {
		return Location{}, err
	}
	defer func() { _ = discard() }() // it is a temporary folder
	conn, err := dry.connect(ctx, source, connectors.Config{Log: slog.New(slog.DiscardHandler)})
	if err != nil {
		return Location{}, err
	}
	identity, err := conn.Identity(ctx)
	return h.LocationOf(source, dry.draft.asIfCreated(identity)), errors.Join(err, conn.Close())
}

// LocationOf is for a data source that has just been found to have this identity.
func (h *Home) LocationOf(source graph.DataSource, identity connectors.Identity) Location {
	if identity.Server == "" {
		return Location{Identity: identity}
	}
	driver, _ := h.Driver(source.Driver)           // it has connected,
	options, _ := resolve(driver, source.Settings) // so its settings are good
	hosts := regexp.MustCompile(`://(?:.*@)?([^/?]*)`).FindStringSubmatch(options["uri"])
	digest := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", options["host"], options["port"], hosts[min(1, len(hosts)):]))
	return Location{identity, fmt.Sprintf("%x", digest[:6])}
}
