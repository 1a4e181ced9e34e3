package hunt

import (
	"context"
	"io"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
	"github.com/flakekit/flakekit/stress"
)

// farIn is how far into a run a test must be for its trials to skip what comes
// before it. That costs a control, and often fails.
const farIn = time.Minute

// runner makes one trial. It calls enough as the trace grows, and ends the run
// when that returns true.
type runner interface {
	trial(ctx context.Context, o order, enough func(*trace) bool) (*trace, error)
}

// order is what a trial is to do.
type order struct {
	targets []fault.Target
	delay   *fault.Delay
	part    string    // a flag that runs only some of the tests
	rank    int       // the lowest starts first
	echo    io.Writer // gets the suite's output too, if set
}

// suite is what both searches have of a package.
type suite struct {
	runner
	// natural says how often a failure came in the controls.
	natural func(gotest.Failure) stress.Rate
	// stall is how long a trial in which something has failed may go with no test ending.
	stall time.Duration
	args  []string // the user's
	far   time.Duration

	parts sync.Map // from the flag to the func that makes its control
}

func newSuite(b *bench, controls *stress.Report, pkg string) *suite {
	run := time.Duration(controls.Load.RunSeconds * float64(time.Second))
	return &suite{runner: b, natural: naturalIn(controls, pkg), stall: max(30*time.Second, run/4), args: b.Args, far: farIn}
}

// naturalIn says how often a failure came in a package's controls.
func naturalIn(r *stress.Report, pkg string) func(gotest.Failure) stress.Rate {
	return func(f gotest.Failure) stress.Rate {
		named := func(name string) bool { return name == f.Test.Name || name == f.Test.Name+" ("+f.Test.Declared+")" }
		rate := stress.Rate{Runs: r.Runs}
		for _, g := range r.Groups {
			if g.Package == pkg && g.Location == f.Location && (len(g.Tests) == 0 || slices.ContainsFunc(g.Tests, named)) {
				rate.Failures = min(rate.Failures+g.Failures, r.Runs)
			}
		}
		return rate
	}
}

// always reports whether f came in every control.
func (s *suite) always(f gotest.Failure) bool {
	rate := s.natural(f)
	return rate.Failures > 0 && rate.Failures == rate.Runs
}

// failures returns those of a trial that didn't come in every control.
func (s *suite) failures(t *trace) []gotest.Event {
	return slices.DeleteFunc(slices.Clone(t.events), func(e gotest.Event) bool {
		// A Go test with no word of its own holds a suite that failed, or is panicking.
		return e.Failure == nil || e.Failure.Message == "" || s.always(*e.Failure)
	})
}

// upTo makes a trial as far as the end of a mark's test.
func (s *suite) upTo(ctx context.Context, m mark, o order) (r result, err error) {
	r.trace, err = s.trial(ctx, o, func(t *trace) bool {
		state, _ := m.in(t)
		return state != pending || s.stalled(t)
	})
	if err == nil {
		r.state, r.event = m.in(r.trace)
	}
	if o.delay != nil {
		r.delay = *o.delay
	}
	return r, err
}

// stalled reports whether a spec seems to wait for what an earlier failure has ruled out.
func (s *suite) stalled(t *trace) bool {
	return slices.ContainsFunc(t.events, func(e gotest.Event) bool { return e.Failure != nil && !s.always(*e.Failure) }) &&
		time.Since(t.events[len(t.events)-1].At) > s.stall
}

// sideBySide calls f for 0 to n-1 at once, and returns the results in that order.
func sideBySide[T any](ctx context.Context, n int, f func(context.Context, int) (T, error)) ([]T, error) {
	results := make([]T, n)
	group, ctx := errgroup.WithContext(ctx)
	for i := range n {
		group.Go(func() (err error) {
			results[i], err = f(ctx, i)
			return err
		})
	}
	return results, group.Wait()
}

// shortcut returns a flag that runs little but the test that sent r, and a control
// that passed with it. Specs lean on earlier tests, so there may be none.
func (s *suite) shortcut(ctx context.Context, h *history, r *fault.Record) (part string, control *trace, err error) {
	if h == nil || r == nil || r.Start.Sub(h.records[0].Start) < s.far {
		return "", nil, nil
	}
	part = partWith(h, r)
	// A second filter of the same sort would widen the user's, or replace it.
	name, _, _ := strings.Cut(strings.TrimPrefix(part, "-"), "=")
	if part == "" || slices.ContainsFunc(s.args, func(arg string) bool { return strings.HasPrefix(strings.TrimLeft(arg, "-"), name) }) {
		return "", nil, nil
	}
	once, _ := s.parts.LoadOrStore(part, sync.OnceValues(func() (*trace, error) { return s.control(ctx, part) }))
	control, err = once.(func() (*trace, error))()
	if control == nil || !slices.ContainsFunc(control.records, func(c *fault.Record) bool { return c.During == r.During }) {
		return "", nil, err
	}
	return part, control, err
}

// control returns nil if the part fails by itself, twice. A 409 doesn't count: that
// is the race, and no sign of leaning on other tests.
func (s *suite) control(ctx context.Context, part string) (*trace, error) {
	broken := func(t *trace) bool {
		return slices.ContainsFunc(s.failures(t), func(e gotest.Event) bool { return !isConflict(*e.Failure) })
	}
	for range 2 {
		t, err := s.trial(ctx, order{part: part}, broken)
		if err != nil || t.cut {
			return nil, err
		}
		if !broken(t) {
			return t, nil
		}
	}
	return nil, nil
}

// partWith returns the flag for r's Go test, or for the innermost container that
// holds its spec and those that first wrote the objects which that spec uses.
func partWith(h *history, r *fault.Record) string {
	common := r.Containers
	if len(common) == 0 && r.TestFunc != "" {
		return "-test.run=^" + regexp.QuoteMeta(r.TestFunc) + "$"
	}
	for _, use := range h.records {
		if use.Caller != fault.ByTest || use.During != r.During || !use.Succeeded() {
			continue
		}
		all := h.byObject[h.objectOf[use]]
		if i := slices.IndexFunc(all, func(first *fault.Record) bool { return first.Caller == fault.ByTest && first.Succeeded() }); i >= 0 && all[i].During != "" {
			n := 0
			for n < min(len(common), len(all[i].Containers)) && common[n] == all[i].Containers[n] {
				n++
			}
			common = common[:n]
		}
	}
	if len(common) == 0 {
		return ""
	}
	return "-ginkgo.focus=" + regexp.QuoteMeta(strings.Join(common, " "))
}
