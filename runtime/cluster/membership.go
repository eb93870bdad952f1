package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/taskqueue/v1"
	"go.temporal.io/sdk/client"

	"tap/internal/await"
)

const (
	// pollLife is how long after its last poll a worker may still be there.
	pollLife = 70 * time.Second
	// alwaysListed is how many polls Temporal shows at once, one for each partition of a queue. More show as their turns come.
	alwaysListed = 4
	// keyMark comes between a worker's name and its key's fingerprint, in its identity.
	keyMark = " key "
)

func (w *Worker) identity() string { return w.name + keyMark + w.key.fingerprint() }

// agreeOnKey refuses a key that the pool does not use, which would otherwise
// come to light in a failover. The first worker makes one if it has none.
func (w *Worker) agreeOnKey(ctx context.Context, conn client.Client) (Key, error) {
	others, err := w.Settings.workers(ctx, conn)
	if err != nil {
		return "", err
	}
	key, err := findKey()
	if err != nil {
		return "", err
	}
	for _, other := range others {
		name, fingerprint, _ := strings.Cut(other.GetIdentity(), keyMark)
		if fingerprint != key.fingerprint() && time.Since(other.GetLastAccessTime().AsTime()) < pollLife {
			return "", errOtherKey(fmt.Sprintf("worker %s is in the pool, or was a minute ago, with", name))
		}
	}
	if key == "" {
		return makeKey()
	}
	return key, nil
}

// workers lists those that Temporal has heard from in the last few minutes. It goes
// by their polls for leases: with one each, fewer are hidden behind others.
func (s Settings) workers(ctx context.Context, conn client.Client) ([]*taskqueue.PollerInfo, error) {
	limited, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	queue, err := conn.DescribeTaskQueue(limited, taskQueue, enums.TASK_QUEUE_TYPE_ACTIVITY)
	return queue.GetPollers(), s.explain(ctx, err)
}

// awaitListing returns once a start would count this worker and ask it, and the next
// worker would see its key. A worker that is not listed in time works all the same.
func (w *Worker) awaitListing(ctx context.Context, conn client.Client) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	_ = await.Doubling(ctx, firstPause, lastPause, func() (bool, error) {
		listed, err := w.Settings.workers(ctx, conn)
		isThis := func(other *taskqueue.PollerInfo) bool { return other.GetIdentity() == w.identity() }
		return len(listed) >= alwaysListed || slices.ContainsFunc(listed, isThis), err
	})
}
