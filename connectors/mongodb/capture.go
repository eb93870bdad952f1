package mongodb

import (
	"context"
	"errors"
	"fmt"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readconcern"

	"tap/connectors"
)

// logSource checks that changes can be captured, finds positions in the oplog, and opens change streams.
type logSource struct {
	client *client
	oplog  *oplog
	reader *reader
}

func (src *logSource) CheckLog(ctx context.Context, request connectors.LogRequest) connectors.Findings {
	var findings connectors.Findings
	head, err := src.oplog.head(ctx)
	if err != nil {
		findings.Refuse(err)
		return findings
	}
	for _, table := range request.Tables {
		src.checkFollowed(ctx, table, request.EveryVersion, &findings)
	}
	trial, err := src.openStream(ctx, head, request.Tables)
	findings.Refuse(err)
	if err == nil {
		trial.close()
	}
	return findings
}

func (src *logSource) checkFollowed(ctx context.Context, table connectors.LogTable, everyVersion bool, findings *connectors.Findings) {
	name := table.Table.Name
	info, err := src.client.existing(ctx, name)
	switch {
	case err != nil:
		findings.Refuse(err)
	case info.isView():
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s is a %s, which has no change stream", name, info.Type), "copy it without CDC by full_sync()"))
	case info.Options.PreImages.Enabled:
	case table.Before:
		findings.Refuse(connectors.WithRemedy(fmt.Errorf("%s does not record pre-images, which enablePreImage() needs", name), "run %s", enablePreImages(name)))
	case everyVersion:
		findings.Warn("%s does not record post-images, so every version is recorded only while the flow is less than about five minutes behind. "+
			"Past that, an update is recorded with the latest document, or as a delete if that is gone. To record every version exactly, run %s", name, enablePreImages(name))
	}
}

func enablePreImages(collection string) string {
	return fmt.Sprintf("db.runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", collection)
}

// Capture has nothing to set up, since the oplog holds every collection's changes.
func (src *logSource) Capture(ctx context.Context, _ string, _ []connectors.Table) (connectors.Position, error) {
	identity, err := src.client.Identity(ctx)
	if err != nil {
		return nil, err
	}
	head, err := src.oplog.head(ctx)
	if err != nil {
		return nil, err
	}
	witness, err := src.oplog.findWitness(ctx, head.Time)
	return head.position(identity.Server, witness), err
}

func (src *logSource) Release(context.Context, string) error { return nil }

// clockTolerance is how far the caller's clock may run ahead of the server's.
const clockTolerance = 2 * time.Second

// PositionAt starts a little early, since cluster times count whole seconds,
// and passes over the events whose wall time is before start.
func (src *logSource) PositionAt(ctx context.Context, start time.Time, tables []connectors.Table) (connectors.Position, error) {
	identity, err := src.client.Identity(ctx)
	if err != nil {
		return nil, err
	}
	head, err := src.oplog.head(ctx)
	if err != nil {
		return nil, err
	}
	if err := src.oplog.checkStart(ctx, start); err != nil {
		return nil, err
	}
	followed := make([]connectors.LogTable, len(tables))
	for i, table := range tables {
		followed[i].Table = table
	}
	early := place{Time: min(head.Time, timeOf(bson.Timestamp{T: uint32(start.Unix() - 1)}))}
	at, err := src.skipUntil(ctx, start, early, head, followed)
	if errors.Is(err, errHistoryLost) {
		return nil, beforeOplog(start)
	}
	return at.position(identity.Server, 0), err
}

func (src *logSource) skipUntil(ctx context.Context, start time.Time, from, head place, tables []connectors.LogTable) (place, error) {
	s, err := src.openStream(ctx, from, tables)
	if err != nil {
		return place{}, err
	}
	defer s.close()
	s.await(head.Time)
	for !s.at.covers(head) && int64(s.at.Time.timestamp().T) <= start.Unix()+1 {
		before := s.at
		event, err := s.next(ctx)
		if err != nil || event != nil && committedAt(event).UnixMilli() >= start.UnixMilli() {
			return before, err
		}
	}
	return s.at, nil
}

// checkStart also reads the oplog's first entry where the user may: a server
// accepts any early time until its oplog has rolled over once.
func (o *oplog) checkStart(ctx context.Context, start time.Time) error {
	server, err := o.client.hello(ctx)
	if err != nil {
		return err
	}
	if start.After(server.LocalTime.Add(clockTolerance)) {
		return connectors.WithRemedy(fmt.Errorf("%s is in the server's future", start.UTC().Format(time.RFC3339)), "choose an earlier time, and check its zone")
	}
	oldest := struct{ Wall time.Time }{time.Unix(1, 0)}
	if server.SetName != "" {
		oplog := o.client.db.Client().Database("local").Collection("oplog.rs", options.Collection().SetReadConcern(readconcern.Local()))
		if err := oplog.FindOne(ctx, bson.D{}).Decode(&oldest); err != nil && !hasCode(err, codeUnauthorized) {
			return o.client.explain(err)
		}
	}
	if start.Before(oldest.Wall) {
		return beforeOplog(start)
	}
	return nil
}

func beforeOplog(start time.Time) error {
	return connectors.WithRemedy(fmt.Errorf("the oplog does not reach back to %s", start.UTC().Format(time.RFC3339)),
		"choose a later time, or let the flow do its initial load")
}
