package trial

import (
	"maps"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
	"github.com/flakekit/flakekit/internal/trace"
)

// Watcher follows the attempts at one run. It stops each when the tests that have orders have ended.
type Watcher struct {
	// Ends is from CountEnds of an earlier run. A test that isn't in it ends once.
	Ends map[string]int
	// Awaited, if set, reports whether the tests with no orders that the run is for have ended.
	Awaited  func([]gotest.Event) bool
	MaxDelay time.Duration
	// Hasty times out a run that seems to hang, unless an order asks for patience. Cut says that it has.
	Hasty, Cut bool

	attempt *launch.Attempt
	// done is set when the trial has told all that it can. toEnd is set if the trial must run to its end for
	// that.
	done, toEnd bool
}

// Neither a stuck run nor a hung one is ended sooner than this after its last test.
const leastStuck, leastHung = 30 * time.Second, 2 * time.Minute

// stallsInATest is how many stalls one test may sit out, which don't count as silence.
const stallsInATest = 50

// Watch is called several times a second.
func (w *Watcher) Watch(a *launch.Attempt) error {
	if a != w.attempt {
		w.attempt, w.done, w.toEnd = a, false, false
	}
	// The run is stopped one call after done is set, as Ginkgo prints a failure just after reporting it.
	if w.done {
		a.Stop()
		return nil
	}
	events := a.Timeline.Events()
	last, failed := gotest.Event{At: a.Began}, false
	for _, e := range events {
		last, failed = e, failed || e.Failure != nil
	}
	silence, usual := time.Since(last.At)-stallsInATest*w.MaxDelay, a.Suite.Longest
	switch {
	case usual > 0 && failed && silence > max(leastStuck, usual/2):
		w.done = true // A test seems to wait for what an earlier failure has ruled out.
	case usual > 0 && w.Hasty && silence > 3*usual && isImpatient(a.Plan.Orders):
		w.Cut = true
		a.Expire()
	case usual > 0 && silence > leastHung+3*usual:
		a.Expire()
	}
	// A Go test that fails without a word may be about to print its panic.
	if w.toEnd || last.Failure != nil && last.Failure.Message == "" || !w.allEnded(a.Plan.Orders, events) {
		return nil
	}
	if slices.ContainsFunc(slices.Collect(maps.Values(a.Plan.Orders)), func(o probe.Order) bool { return o.Act.Lasts }) {
		w.toEnd = true
		return nil
	}
	swallowed, err := swallowedConflict(a, events)
	w.toEnd = swallowed
	w.done = w.done || !swallowed
	return err
}

func isImpatient(orders map[string]probe.Order) bool {
	return len(orders) > 0 && !slices.ContainsFunc(slices.Collect(maps.Values(orders)), func(o probe.Order) bool { return o.Patient })
}

func (w *Watcher) allEnded(orders map[string]probe.Order, events []gotest.Event) bool {
	ends := CountEnds(events)
	for test := range orders {
		if ends[test] < max(w.Ends[test], 1) {
			return false
		}
	}
	if w.Awaited != nil {
		return w.Awaited(events)
	}
	return len(orders) > 0
}

// swallowedConflict reports whether a test passed though a write of its never landed. That
// may show only in a later test.
func swallowedConflict(a *launch.Attempt, events []gotest.Event) (bool, error) {
	run, err := ReadTrace(a.Trace)
	run.Events = events
	return slices.ContainsFunc(run.Outcomes(), func(o trace.Outcome) bool {
		return o.Failure == nil && slices.ContainsFunc(o.Writes, func(w trace.Write) bool { return w.Fault != "" && w.Swallowed() })
	}), err
}
