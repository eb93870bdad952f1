package mongodb

import (
	"context"
	"errors"
	"fmt"

	"tap/connectors"
)

// head is the place after the server's latest write.
func (c *conn) head(ctx context.Context) (place, error) {
	server, err := c.hello(ctx)
	switch {
	case err != nil:
		return place{}, err
	case server.OperationTime.IsZero():
		return place{}, connectors.WithRemedy(errors.New("the server is standalone, and CDC needs a replica set"),
			"restart mongod with --replSet rs0 and run rs.initiate() once, or copy without CDC by full_sync()")
	case c.sharded:
		latest, err := c.syncShards(ctx)
		return place{Time: latest}, err
	}
	return place{Time: timeOf(server.OperationTime)}, nil
}

func (c *conn) CheckLog(ctx context.Context, request connectors.LogRequest) connectors.Findings {
	var findings connectors.Findings
	head, err := c.head(ctx)
	if err != nil {
		findings.Refuse(err)
		return findings
	}
	for _, table := range request.Tables {
		findings.Refuse(c.checkFollowed(ctx, table))
	}
	trial, err := c.openStream(ctx, head, request.Tables)
	if findings.Refuse(err); err == nil {
		trial.close()
	}
	return findings
}

func (c *conn) checkFollowed(ctx context.Context, table connectors.LogTable) error {
	name := table.Table.Name
	info, err := c.existing(ctx, name)
	switch {
	case err != nil:
		return err
	case info.isView():
		return connectors.WithRemedy(fmt.Errorf("%s is a %s, which has no change stream", name, info.Type), "copy it without CDC by full_sync()")
	case table.Before && !info.Options.PreImages.Enabled:
		return connectors.WithRemedy(fmt.Errorf("%s does not record pre-images, which enablePreImage() needs", name), "run %s", enablePreImages(name))
	default:
		return nil
	}
}

func enablePreImages(collection string) string {
	return fmt.Sprintf("db.runCommand({collMod: %q, changeStreamPreAndPostImages: {enabled: true}})", collection)
}

// Capture has nothing to set up, since the oplog holds every collection's changes.
func (c *conn) Capture(ctx context.Context, _ string, _ []connectors.Table) (connectors.Position, error) {
	identity, err := c.Identity(ctx)
	if err != nil {
		return nil, err
	}
	head, err := c.head(ctx)
	if err != nil {
		return nil, err
	}
	witness, err := c.findWitness(ctx, head.Time)
	return head.position(identity.Server, witness), err
}

func (c *conn) Release(context.Context, string) error { return nil }
