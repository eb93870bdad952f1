// Package stage sets up what `tap demo` shows: the sample shop, live traffic on
// it, and running flows that join its tables and sum them up.
package stage

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"tap/connectors/rowtext"
	"tap/internal/await"
	"tap/repl/demo"
	"tap/runtime/control"
	"tap/runtime/graph"
)

const (
	initialOrders   = 1000
	trafficInterval = 200 * time.Millisecond
)

// Servers holds the addresses of real servers. An empty one means a SQLite file in the home.
type Servers struct {
	MySQL   string
	MongoDB string
}

// Stage is a demo in a home of its own.
type Stage struct {
	controller *control.Controller
	warnings   io.Writer
	shop       shop
	views      graph.DataSource

	stopTraffic context.CancelFunc
	traffic     sync.WaitGroup
	// turn is held for each change to the shop, and to pause the traffic between two of its own.
	turn   *semaphore.Weighted
	paused atomic.Bool
}

// shop is the database that the traffic writes to.
type shop struct {
	db      *sql.DB
	dialect demo.Dialect
	source  graph.DataSource
}

// New makes a stage on an empty home. It must be closed, even if Open fails.
func New(controller *control.Controller, warnings io.Writer) *Stage {
	return &Stage{controller: controller, warnings: warnings, stopTraffic: func() {}, turn: semaphore.NewWeighted(1)}
}

// Open returns once the flows have loaded. The traffic goes on until Close.
func (s *Stage) Open(ctx context.Context, servers Servers) error {
	if err := s.prepareDatabases(ctx, servers); err != nil {
		return err
	}
	if err := demo.Create(ctx, s.shop.db, s.shop.dialect, initialOrders); err != nil {
		return err
	}
	for _, source := range []graph.DataSource{s.shop.source, s.views} {
		if _, err := s.controller.Home().SaveDataSource(ctx, source); err != nil {
			return err
		}
	}
	flows := []graph.Flow{orderView(), categorySales()}
	for _, flow := range flows {
		warnings, err := s.controller.Save(ctx, flow, control.SaveOptions{})
		rowtext.Warn(s.warnings, warnings)
		if err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context, string) error{s.controller.Start, s.controller.Wait} {
		for _, flow := range flows {
			if err := step(ctx, flow.Name); err != nil {
				return err
			}
		}
	}
	ctx, s.stopTraffic = context.WithCancel(context.WithoutCancel(ctx))
	s.traffic.Go(func() { s.trade(ctx) })
	return nil
}

// prepareDatabases clears away an earlier demo, but only once it has found
// nothing of anyone else's in the way on either server.
func (s *Stage) prepareDatabases(ctx context.Context, servers Servers) (err error) {
	dir := s.controller.Home().Dir()
	s.views = sqliteSource(demo.Views, dir)
	var views *mongoViews
	if servers.MongoDB != "" {
		if views, err = openMongoViews(ctx, s.controller.Home(), servers.MongoDB); err != nil {
			return fmt.Errorf("--mongodb: %w", err)
		}
		defer views.close()
		s.views = views.source
	}
	if servers.MySQL == "" {
		s.shop, err = openSQLiteShop(dir)
	} else if s.shop, err = openMySQLShop(ctx, servers.MySQL); err != nil {
		err = fmt.Errorf("--mysql: %w", err)
	}
	if err == nil && views != nil {
		if err = views.renew(ctx); err != nil {
			err = fmt.Errorf("--mongodb: %w", err)
		}
	}
	return err
}

// trade outlasts a failed step, so that a user can restart a server to see what happens.
func (s *Stage) trade(ctx context.Context) {
	traffic := demo.NewTraffic(s.shop.db, s.shop.dialect, 1)
	var failing bool
	for {
		err := s.inTurn(ctx, func() error {
			if s.paused.Load() {
				return nil
			}
			return traffic.Step(ctx)
		})
		if err != nil && !failing && ctx.Err() == nil {
			rowtext.Warn(s.warnings, []string{err.Error()})
		}
		failing = err != nil
		if await.Sleep(ctx, trafficInterval) != nil {
			return
		}
	}
}

// Close ends the traffic and deletes every flow of the home, the user's too,
// which also frees what they hold in any database.
func (s *Stage) Close() error {
	s.stopTraffic()
	s.traffic.Wait()
	flows, err := s.controller.Home().Flows()
	for _, flow := range flows {
		warnings, failure := s.controller.Delete(context.Background(), flow.ID)
		rowtext.Warn(s.warnings, warnings)
		err = errors.Join(err, failure)
	}
	if s.shop.db != nil {
		err = errors.Join(err, s.shop.db.Close())
	}
	return err
}

func dataSource(name, driver string, options map[string]string) graph.DataSource {
	source := graph.DataSource{Name: name, Driver: driver, Settings: map[string]graph.Setting{}}
	for option, text := range options {
		source.Settings[option] = graph.Setting{Text: text}
	}
	return source
}
