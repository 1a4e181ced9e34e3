package hunt

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// This file runs quick tests again and again, before anything cleverer is tried. Each repeat is a process of its own, as in
// CI: many sound tests can't be run twice in one.

const (
	// Repeating ends after mostRepeats runs, after mostFailedRepeats that fail, or when it has taken longestRepeating.
	mostRepeats, mostFailedRepeats = 200, 10
	longestRepeating               = 10 * time.Second
	// quickRun is how long the tests that are repeated may take together.
	quickRun = 2 * time.Second
)

// repeats is a search's repeating. Its zero value is none.
type repeats struct {
	// part is as in experiment.Trial. length is how long they may go on from when the first began.
	part   []string
	length time.Duration
	began  time.Time

	due, running int
	// passed stands for all that have passed, and failed has the others.
	passed *experiment.Trial
	failed []*experiment.Trial
}

func (r *repeats) underWay() bool { return r.due+r.running > 0 }

// isPlain reports whether the search's tests have no API server, which makes its runs cheap.
func (s *search) isPlain() bool {
	return s.surveyed && !slices.ContainsFunc(s.controls, func(requests []*probe.Record) bool { return len(requests) > 0 })
}

// beginRepeats chooses the quickest of the tests that the search answers for. args are the user's.
func (s *search) beginRepeats(length time.Duration, args []string) {
	if !s.isPlain() || slices.ContainsFunc(s.history.Trials, func(t *experiment.Trial) bool { return t.Repeats > 0 }) {
		return
	}
	// Subtests can't be run without their test.
	groups := map[string][]string{}
	for _, test := range s.history.Tests() {
		name, _, _ := strings.Cut(test, "/")
		if firsts := s.history.Firsts(test); len(firsts) > 0 && firsts[0].Spec {
			name = test
		}
		groups[name] = append(groups[name], test)
	}
	var quick []string
	for _, group := range slices.SortedFunc(maps.Values(groups), func(a, b []string) int { return cmp.Or(cmp.Compare(s.took(a), s.took(b)), slices.Compare(a, b)) }) {
		if s.took(group) <= quickRun-s.took(quick) && slices.ContainsFunc(group, s.owns) && group[0] != "" {
			quick = append(quick, group...)
		}
	}
	s.repeats = repeats{length: length, due: mostRepeats}
	if s.took(s.history.Tests()) > quickRun {
		s.repeats.part = s.filter(quick, args)
		if s.repeats.part == nil {
			s.repeats.due = 0
		}
	}
}

// nextRepeat returns nil if none is due.
func (s *search) nextRepeat() *experiment.Trial {
	r := &s.repeats
	if r.due == 0 {
		return nil
	}
	if r.began.IsZero() {
		r.began = time.Now()
	}
	r.due--
	r.running++
	return &experiment.Trial{Package: s.pkg.ImportPath, Part: r.part, Repeats: 1}
}

// finish takes a repeat, and reports whether its folder is still needed.
func (r *repeats) finish(t *experiment.Trial) (keep bool) {
	r.running--
	switch {
	case slices.ContainsFunc(t.Outcomes, func(o trace.Outcome) bool { return o.Failure != nil }):
		r.failed, keep = append(r.failed, t), true
	case r.passed == nil:
		r.passed, keep = t, true
	default:
		r.passed.Repeats++
	}
	if len(r.failed) >= mostFailedRepeats || time.Since(r.began) >= r.length {
		r.due = 0
	}
	return keep
}

// take returns the trials for the history. They go in together, so that no rate is ever taken from the failures alone.
func (r *repeats) take() (trials []*experiment.Trial) {
	if r.passed != nil {
		trials = append(trials, r.passed)
	}
	trials = append(trials, r.failed...)
	*r = repeats{}
	return trials
}
