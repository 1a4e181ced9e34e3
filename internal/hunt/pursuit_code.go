package hunt

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/clock"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/maporder"
	"github.com/flakekit/flakekit/internal/faults/slowgoroutine"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

// This file has the steps of a chase that act at points in Go code.

// inCode are those faults, the cheapest first.
var inCode = []spots.Kind{maporder.Fault{}, clock.Fault{}, slowgoroutine.Fault{}}

// repeat is for tests that have no API server.
func (p *pursuit) repeat(s *search) {
	if p.over() || len(s.candidates()) == 0 {
		return
	}
	s.beginRepeats(cmp.Or(p.config.repeating, longestRepeating)/2, nil)
	if s.repeats.underWay() {
		p.note(s, "many runs")
		p.ask(s, askNothing)
	}
}

// tryPlain is the rest of the chase of a test that has no API server, once it has passed in a scope.
func (p *pursuit) tryPlain(narrow *search, wider []aim.Scope) {
	p.tryCode(narrow, spots.Kind.Screens)
	p.tryCode(narrow, spots.Kind.Further)
	p.measureIfUnaided(narrow)
	for _, scope := range wider {
		s := p.wider(narrow, scope)
		if s == nil {
			continue
		}
		p.repeat(s)
		p.tryCode(s, spots.Kind.Screens)
		p.tryOrder(s)
		// A parallel test's rivals are only in a wider scope.
		if s.ever(func(a experiment.Answer) bool { return a.Parallel != "" }) {
			p.tryCode(s, spots.Kind.Further)
		}
		p.measureIfUnaided(s)
	}
}

func (p *pursuit) measureIfUnaided(s *search) {
	if !p.over() && s.hasFailedUnaided() {
		p.measure(s)
	}
}

// screens is a method of a Kind.
type screens func(spots.Kind, fault.Suite, spots.Surveyed) []probe.Act

// screensAtATime bounds those that a chase has under way, so that it stops soon after the first that fails.
const screensAtATime = 24

// tryCode tries each of those faults on the target, on the tests around it, and on the one before it.
func (p *pursuit) tryCode(s *search, actsOf screens) {
	tests := slices.Concat(s.candidates(), s.before(s.candidates()))
	for _, test := range s.history.Tests() {
		encloses := slices.ContainsFunc(tests, func(other string) bool { return strings.HasPrefix(other, test+"/") })
		overlaps := slices.ContainsFunc(s.history.Firsts(test), func(a experiment.Answer) bool { return a.Parallel != "" })
		if encloses || overlaps || p.target.Outside {
			tests = add(tests, test)
		}
	}
	for _, kind := range inCode {
		if p.over() {
			return
		}
		search := spots.Search{Suite: s.chased(p.stallInCode(s)), Kind: kind}
		acts := map[string][]probe.Act{}
		for _, test := range tests {
			acts[test] = actsOf(kind, search.Suite, search.Survey(test))
		}
		p.ask(s, func(r *fault.Review) {
			search.Follow(r)
			if slices.ContainsFunc(r.Cases, func(c fault.Case) bool { return c.Verdict == experiment.Confirmed || c.IsOpen() }) {
				return
			}
			for _, test := range tests {
				var own fault.Review
				search.Screen(&own, test, acts[test])
				r.Ask(own.Questions[:min(len(own.Questions), screensAtATime)]...)
			}
			if len(r.Questions) > 0 {
				p.note(s, kind.About().Name)
			}
		})
	}
}

// explainInCode is for a failure beside a server that comes by itself, and whose cause no order of requests has shown.
func (p *pursuit) explainInCode() {
	natural, s := p.found, p.where
	if natural == nil || natural.Intervention.Fault != result.NoFault || s.isPlain() || !s.hasPassed() {
		return
	}
	if explained, _, _ := s.explanation(*natural); explained.Cause != result.CauseUnknown {
		return
	}
	p.found = nil
	p.tryCode(s, spots.Kind.Screens)
	if p.found == nil {
		p.found = natural
		return
	}
	p.explain()
}

// stallInCode returns the longest at a point in Go code. A chase's usual longest would fail sound timeouts there, which
// the probe doesn't know of.
func (h *hunter) stallInCode(s *search) time.Duration {
	if s.target != nil && h.config.MaxDelay == ChaseDelay {
		return DefaultDelay
	}
	return h.config.MaxDelay
}
