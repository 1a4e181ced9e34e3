package hunt

import (
	"context"
	"errors"
	"fmt"
	"time"
)

// The default budget is the greater of these.
const (
	leastBudget  = 10 * time.Minute
	runsInBudget = 6
)

var errBudget = errors.New("the budget ran out")

// budget ends a context. It counts from the first run, so compiling is free.
type budget struct {
	length time.Duration // 0 until it is known
	began  time.Time
	timer  *time.Timer
	cancel context.CancelCauseFunc
	spent  func() bool
}

func newBudget(ctx context.Context, length time.Duration) (context.Context, *budget) {
	ctx, cancel := context.WithCancelCause(ctx)
	return ctx, &budget{length: length, cancel: cancel, spent: func() bool { return errors.Is(context.Cause(ctx), errBudget) }}
}

// begin says that runs have been under way for that long. Only the first call counts.
func (b *budget) begin(elapsed time.Duration) {
	if b.began.IsZero() {
		b.began = time.Now().Add(-elapsed)
		b.arm()
	}
}

// settle fills in the default, now that a plain run is known to take so many seconds.
func (b *budget) settle(run float64) time.Duration {
	if b.length == 0 {
		b.length = max(leastBudget, time.Duration(runsInBudget*run)*time.Second)
		b.arm()
	}
	return b.length
}

func (b *budget) arm() {
	if b.length > 0 && !b.began.IsZero() {
		b.timer = time.AfterFunc(time.Until(b.began.Add(b.length)), func() { b.cancel(errBudget) })
	}
}

func (b *budget) close() {
	if b.timer != nil {
		b.timer.Stop()
	}
	b.cancel(nil)
}

func (b *budget) gap() string {
	return fmt.Sprintf("the budget of %v ran out: raise --budget, or hunt fewer tests or --faults", b.length)
}
