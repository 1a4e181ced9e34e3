package hunt

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/gotest"
)

// timing searches one package for tests that fail under a short delay. Screens run
// the whole suite with many scopes delayed. A failure in one is a lead, which is
// then shrunk and confirmed; see shrink.go.
type timing struct {
	*suite
	pkg      *gotest.Package
	controls [][]*fault.Record
	tests    int // that ran in every control
	screens  []*screen
	// explained says that a conflict finding has that failure, or that the user has
	// accepted it. It is final once conflictsKnown is closed.
	explained      func(lead) bool
	conflictsKnown <-chan struct{}
	found          func(*suspect)

	group    *errgroup.Group
	mu       sync.Mutex
	suspects []*suspect
	strays   []lead // failures that came before any delay
}

// screen is one planned trial, and what came of it.
type screen struct {
	fault.Delay
	done    bool
	trouble string // why it can't be done
	surplus []surplus
}

func (s *timing) run(ctx context.Context) error {
	s.group, ctx = errgroup.WithContext(ctx)
	for i, sc := range s.screens {
		s.group.Go(func() error { return s.screen(ctx, sc, firstScreenRank+i) })
	}
	return s.group.Wait()
}

// The conflict search has rank 0, and leads are followed before more are sought.
const leadRank, firstScreenRank = 1, 2

// place tells one failure from another. A shared line is one flake, whichever test is in it.
func place(f gotest.Failure) string {
	if f.Location == "" {
		return f.Test.Name
	}
	return f.Location
}

// screen makes a planned trial, and again for the scopes that its delay didn't reach.
func (s *timing) screen(ctx context.Context, sc *screen, rank int) error {
	delay := sc.Delay
	for vain := 0; vain < tries; {
		traces, err := s.sweep(ctx, sc, delay, rank)
		if err != nil || sc.trouble != "" {
			return err
		}
		missed := slices.DeleteFunc(slices.Clone(delay.Scopes), func(scope fault.Scope) bool { return !s.missed(delay.Kind, scope, traces) })
		if sc.done = len(missed) == 0; sc.done {
			return nil
		} else if len(missed) == len(delay.Scopes) {
			vain++
		}
		delay.Scopes = missed
	}
	sc.trouble = "some of its requests were never delayed"
	return nil
}

// missed reports whether a scope got no delay, though it would have but for the
// allowance or a failure. A controller makes some writes only now and then.
func (s *timing) missed(kind string, scope fault.Scope, traces []*trace) bool {
	used := func(records []*fault.Record) bool {
		return slices.ContainsFunc(records, func(r *fault.Record) bool {
			return r.Qualified() == scope.Resource && (kind == fault.LagWatch && !r.Reads() || r.Suffers(kind) && r.Scope() == scope)
		})
	}
	usual, due := !slices.ContainsFunc(s.controls, func(records []*fault.Record) bool { return !used(records) }), false
	for _, t := range traces {
		if slices.ContainsFunc(t.records, func(r *fault.Record) bool { return r.Fault == kind && r.Scope() == scope }) {
			return false
		}
		// Alone, a scope has the whole allowance. A watch may not cover the objects written.
		due = due || usual && len(s.failures(t)) > 0 || used(t.records) && len(t.delay.Scopes) > 1
	}
	return due
}

// failuresBut leaves out the tests that are done with.
func (s *timing) failuresBut(t *trace, done []gotest.Event) []gotest.Event {
	return slices.DeleteFunc(s.failures(t), func(e gotest.Event) bool {
		return slices.ContainsFunc(done, func(old gotest.Event) bool { return old.Test == e.Test })
	})
}

// sweep takes a delay through every test. A run's later failures may be the cascade
// of its first; so if there are any, or the first hid other tests, another round
// spares the tests up to there.
func (s *timing) sweep(ctx context.Context, sc *screen, delay fault.Delay, rank int) (traces []*trace, err error) {
	var done []gotest.Event
	for vain := 0; ; {
		var seen []gotest.Event // the failures that this round has dealt with
		enough := func(t *trace) bool {
			for _, e := range s.failuresBut(t, slices.Concat(done, seen)) {
				if len(seen) == 0 {
					s.follow(ctx, lead{delay, t, e})
				} else if !s.familiar(e, slices.Concat(done, seen)) {
					return true
				} else if previous := seen[len(seen)-1]; t.passedBetween(previous, e) {
					rest := delay
					rest.Spared = testsUpTo(t, previous, delay.Spared)
					s.follow(ctx, lead{rest, t, e})
				}
				seen = append(seen, e)
			}
			return s.stalled(t)
		}
		given := delay
		t, err := s.trial(ctx, order{delay: &given, rank: rank}, enough)
		if err != nil {
			return nil, err
		}
		if traces = append(traces, t); sc.Kind == fault.LagWatch {
			sc.surplus = append(sc.surplus, surpluses(t.records, s.controls)...)
		}
		enough(t)
		hidden := !t.ended || t.cut || t.failed() && t.ran() < s.tests || len(s.failuresBut(t, slices.Concat(done, seen))) > 0
		switch i := slices.IndexFunc(t.records, func(r *fault.Record) bool { return r.Refused != "" }); {
		case i >= 0:
			sc.trouble = t.records[i].Refused
		case len(t.records) == 0:
			sc.trouble = "its runs failed before any request"
		case !hidden:
		case len(seen) > 0:
			done, delay.Spared = append(done, seen...), testsUpTo(t, seen[len(seen)-1], delay.Spared)
			continue
		case t.cut:
			sc.trouble = "the suite hung under it"
		case vain < tries-1:
			vain++
			continue
		default:
			sc.trouble = "a failure kept the later tests from running"
		}
		return traces, nil
	}
}

// familiar reports whether a failure comes by itself now and then, or has been seen
// in another test. It isn't worth a round of its own.
func (s *timing) familiar(e gotest.Event, seen []gotest.Event) bool {
	return s.natural(*e.Failure).Failures > 0 || slices.ContainsFunc(seen, func(other gotest.Event) bool { return place(*other.Failure) == place(*e.Failure) })
}

// testsUpTo adds the tests that had run by that event, named as a Delay spares them.
func testsUpTo(t *trace, last gotest.Event, names []string) []string {
	names = add(slices.Clone(names), "")
	for _, r := range t.records {
		if r.Caller != fault.ByTest || r.Start.After(last.At) || slices.Contains(names, r.During) {
			continue
		}
		// The end of a Go test is seen a moment late, when the next may have begun.
		ended := func(e gotest.Event) bool { return !e.At.After(last.At) && e.Within(r.TestFunc) }
		if last.IsSpec() || r.TestFunc == "" || r.TestFunc == "TestMain" || last.Test.Name == "" || slices.ContainsFunc(t.events, ended) {
			names = add(names, r.During)
		}
	}
	for _, e := range t.events {
		if e.IsSpec() && !e.At.After(last.At) {
			names = add(names, e.Test.Name)
		}
	}
	return names
}
