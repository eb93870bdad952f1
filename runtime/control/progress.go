package control

import (
	"context"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"
)

const (
	progressPoll = 100 * time.Millisecond
	// progressInterval spaces the lines that tell only of more rows.
	progressInterval = 5 * time.Second
)

// showProgress writes a line whenever a flow has news, until that run of it ends.
func (f folder) showProgress(ctx context.Context, name string, w io.Writer) (last report, err error) {
	var shown report
	var shownAt time.Time
	err = pollUntil(ctx, progressPoll, func() (_ bool, err error) {
		if last, err = f.observe(ctx); err != nil {
			return false, err
		}
		if shown.running() && last.Launch != shown.Launch {
			return true, nil
		}
		moreRows := last.TotalRows != shown.TotalRows && time.Since(shownAt) >= progressInterval
		if moreRows || last.Phase != shown.Phase || last.Retries != shown.Retries || !last.running() {
			fmt.Fprintf(w, "%s: %s\n", name, last.progressLine())
			shown, shownAt = last, time.Now()
		}
		return !last.running(), nil
	})
	return last, err
}

func (r report) progressLine() string {
	switch {
	case !r.running():
		return fmt.Sprintf("%s, %d rows", r.Status.Status, r.TotalRows)
	case r.Error != "":
		cause, _, _ := strings.Cut(r.Error, "\n")
		return fmt.Sprintf("%s, %d rows: %s", r.Phase, r.TotalRows, cause)
	}
	return fmt.Sprintf("%s, %d rows, %.0f rows/s, delay %dms", r.Phase, r.TotalRows, r.QPS, r.DelayMillis)
}

// lockedWriter lets several flows write whole lines to one writer.
type lockedWriter struct {
	mu sync.Mutex
	w  io.Writer
}

func (l *lockedWriter) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.w.Write(line)
}
