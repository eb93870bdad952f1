package cluster

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"go.temporal.io/api/common/v1"

	"tap/internal/expect"
)

func TestAHolderGivesUpAThirdOfALeaseBeforeTemporalCanHandItOn(t *testing.T) {
	for _, answerTakes := range []time.Duration{0, 4 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			const answered = 20
			received, lost := make(chan time.Time, answered), make(chan time.Time, 1)
			p := &heartbeat{lease: 15 * time.Second, measure: func() (progress, error) { return progress{}, nil }, onLoss: func(error) { lost <- time.Now() }}
			p.renew = func(context.Context, *common.Payloads) (bool, error) {
				if len(received) == answered {
					runtime.Goexit() // no answer ever comes
				}
				received <- time.Now()
				time.Sleep(answerTakes)
				return false, nil
			}
			p.start()
			gaveUp := <-lost
			for range answered - 1 {
				<-received
			}
			expect.Equal(t, gaveUp.Sub(<-received), 10*time.Second)
		})
	}
}
