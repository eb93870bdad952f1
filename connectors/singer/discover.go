package singer

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"tap/connectors"
	"tap/connectors/singer/protocol"
)

// sampleTime is how long a tap with no catalog is watched for its schemas.
const sampleTime = 20 * time.Second

// streams is what a tap offers.
type streams struct {
	// catalog is nil for a tap that has no --discover.
	catalog *protocol.Catalog
	tables  map[string]connectors.Table
}

// add makes the table Open, since a tap may send another SCHEMA at any time.
func (s *streams) add(table connectors.Table) {
	table.Open, table.Sequential = true, true
	s.tables[table.Name] = table
}

func (c *conn) Tables(ctx context.Context) ([]string, error) {
	found, err := c.streams(ctx)
	if err != nil {
		return nil, err
	}
	return slices.Sorted(maps.Keys(found.tables)), nil
}

func (c *conn) Describe(ctx context.Context, name string) (connectors.Table, error) {
	found, err := c.streams(ctx)
	if err != nil {
		return connectors.Table{}, err
	}
	table, ok := found.tables[name]
	if !ok {
		return table, fmt.Errorf("stream %q: %w", name, connectors.ErrNoTable)
	}
	return table, nil
}

// streams asks the tap once.
func (c *conn) streams(ctx context.Context) (_ *streams, err error) {
	if err := c.discovering.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.discovering.Release(1)
	if c.discovered != nil {
		return c.discovered, nil
	}
	found, err := c.discover(ctx)
	if lacksDiscovery(err) {
		if sampled, failure := c.sampleRun(ctx); failure == nil {
			found, err = sampled, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("discover the streams: %w", c.conceal(err))
	}
	c.discovered = found
	return found, nil
}

var errNoCatalog = errors.New("it printed neither a catalog nor a SCHEMA, as a tap would")

// lacksDiscovery tells a tap that refuses the flag from one that failed at the job.
func lacksDiscovery(err error) bool {
	return errors.Is(err, errNoCatalog) || refusesFlag(err, "discover")
}

// refusesFlag reports whether a program has failed for its usage, or with the flag's name.
func refusesFlag(err error, flag string) bool {
	var exit *exitError
	if !errors.As(err, &exit) {
		return false
	}
	const wrongUsage = 2
	var status interface{ ExitCode() int }
	return errors.As(err, &status) && status.ExitCode() == wrongUsage || strings.Contains(strings.Join(exit.stderr, "\n"), "-"+flag)
}

func (p *program) discover(ctx context.Context) (*streams, error) {
	out, err := p.startTap(ctx, invocation{flags: []string{"--discover"}})
	if err != nil {
		return nil, err
	}
	defer out.Close()
	printed := bufio.NewReaderSize(out, keptBytes)
	first, _ := printed.ReadSlice('\n') // an error comes again
	whole := io.MultiReader(bytes.NewReader(bytes.Clone(first)), printed)
	if !bytes.Contains(first, []byte(`"streams"`)) && regexp.MustCompile(`(?i)"type"\s*:\s*"(schema|state|activate_version)"`).Match(first) {
		// It has ignored the flag.
		return p.sample(ctx, out, whole)
	}
	data, err := io.ReadAll(io.LimitReader(whole, protocol.MaxBytes+1))
	if err != nil {
		return nil, err
	} else if len(bytes.TrimSpace(data)) == 0 {
		return nil, fmt.Errorf("%s: %w", p.name, errNoCatalog)
	}
	catalog, err := protocol.ParseCatalog("the catalog of "+p.name, data)
	if err != nil {
		return nil, err
	}
	found := &streams{catalog, map[string]connectors.Table{}}
	for _, table := range catalog.Tables() {
		found.add(table)
	}
	return found, nil
}

func (p *program) sampleRun(ctx context.Context) (*streams, error) {
	out, err := p.startTap(ctx, invocation{})
	if err != nil {
		return nil, err
	}
	defer out.Close()
	return p.sample(ctx, out, out)
}

// sample takes the streams from a run's SCHEMA messages. A fault after the first
// is left for the run that reads the rows.
func (p *program) sample(ctx context.Context, out *output, printed io.Reader) (*streams, error) {
	defer time.AfterFunc(sampleTime, out.cancel).Stop()
	found := &streams{tables: map[string]connectors.Table{}}
	reader := protocol.NewReader(printed, p.name, p.log)
	for {
		m, err := reader.Next()
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case m.Type == protocol.TypeSchema:
			found.add(m.Table)
		case err == nil:
		case len(found.tables) > 0:
			return found, nil
		case errors.Is(err, io.EOF), errors.Is(err, context.Canceled):
			return nil, fmt.Errorf("%s: %w", p.name, errNoCatalog)
		default:
			return nil, err
		}
	}
}
