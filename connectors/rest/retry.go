package rest

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/cenkalti/backoff/v5"

	"tap/connectors"
)

// The longest that one request waits on Retry-After, over all its retries: briefWait where a person may be at the prompt.
const (
	briefWait = time.Minute
	longWait  = 24 * time.Hour
)

// get asks for an address until it has an answer or the retries are used up.
func (c *client) get(ctx context.Context, s *stream, address *url.URL, maxWait time.Duration) (*page, error) {
	waits := backoff.ExponentialBackOff{InitialInterval: c.retryWait, Multiplier: 2, RandomizationFactor: 0.25, MaxInterval: max(c.retryWait, 30*time.Second)}
	for retry := 0; ; retry++ {
		answer, err := c.getPage(ctx, s, address)
		var asked time.Duration
		if refusal, ok := errors.AsType[*statusError](err); ok {
			asked = refusal.retryAfter
		}
		switch {
		case ctx.Err() != nil:
			return nil, ctx.Err()
		case !connectors.IsTransient(err):
			return answer, err
		case asked > maxWait:
			return nil, connectors.WithRemedy(fmt.Errorf("%w, and asks for a wait of %s", err, asked), "try again after that")
		case isDial(err) && !c.reached.Load(): // a wrong address should fail at once
			return nil, connectors.WithRemedy(err, "check url, and that the server is up")
		case retry == c.retries:
			// The caller may try again at once, so the wait that the server asked for is spent here.
			return nil, errors.Join(fmt.Errorf("attempt %d of %[1]d: %w", retry+1, err), c.pause(ctx, asked))
		}
		maxWait -= asked
		wait := max(asked, waits.NextBackOff())
		c.log.Warn("the request will be sent again", "stream", s.name, "cause", err.Error(), "wait", wait.Round(time.Millisecond))
		if err := c.pause(ctx, wait); err != nil {
			return nil, err
		}
	}
}

func isDial(err error) bool {
	network, ok := errors.AsType[*net.OpError](err)
	return ok && network.Op == "dial"
}

// retryAfter reads seconds or a date. A date is measured from the server's own clock.
func retryAfter(header http.Header) time.Duration {
	text := header.Get("Retry-After")
	if seconds, err := strconv.ParseFloat(text, 64); err == nil && seconds > 0 {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	now, err := http.ParseTime(header.Get("Date"))
	if err != nil {
		now = time.Now()
	}
	return max(until.Sub(now), 0)
}
