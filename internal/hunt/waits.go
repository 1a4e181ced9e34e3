package hunt

import (
	"maps"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
)

// This file sees to it that a wait which is bound to fail costs its whole timeout only once.

// longTimeout is from where it is quicker to let one run sit a wait out before the others start.
const longTimeout = 30 * time.Second

// planFor returns the plan of a trial.
func (s *search) planFor(t *experiment.Trial) probe.Plan {
	questions := t.Asked
	// A run's goroutine reads the plan while the search goes on learning.
	plan := probe.Plan{Orders: experiment.OrdersOf(questions), UsualWaits: maps.Clone(s.usualWaits), SatOut: s.satOut(questions)}
	if len(questions) > 0 {
		plan.Sequence = questions[0].Sequence
	}
	switch {
	case t.First && s.target != nil:
		plan.Survey = probe.SurveySteps
	case t.First:
		plan.Survey = probe.SurveyFirsts
	}
	return plan
}

// failedWaits returns the answers to a question in which its test has failed in a wait.
func (s *search) failedWaits(q experiment.Question) []experiment.Answer {
	answers := s.history.Answers(q)
	if q.Fault == "" {
		answers = s.history.Controls(q)
	}
	return slices.DeleteFunc(answers, func(a experiment.Answer) bool { return a.Wait.Path == "" })
}

// ranOut returns the call paths of the waits that are known to run out under a question. Once is enough under its very
// orders, for a wait that has also been seen to succeed. Under others it may be only slow, and one that has never
// succeeded may be slow in any run. But one that has run out in as many controls as a hunt begins with is not sound.
func (s *search) ranOut(q experiment.Question) (paths []string) {
	times := func(q experiment.Question) map[string]int {
		counts := map[string]int{}
		for _, a := range s.failedWaits(q) {
			if a.Wait.RanOut {
				counts[a.Wait.Path]++
			}
		}
		return counts
	}
	for path, n := range times(q) {
		if _, succeeds := s.usualWaits[path]; succeeds || n >= controls {
			paths = append(paths, path)
		}
	}
	for path, n := range times(experiment.Control(q.Test, nil)) {
		if n >= controls {
			paths = add(paths, path)
		}
	}
	return paths
}

// satOut returns probe.Plan.SatOut for a trial.
func (s *search) satOut(questions []experiment.Question) map[string][]string {
	paths, orders := map[string][]string{}, experiment.OrdersOf(questions)
	for _, test := range s.history.Tests() {
		if _, ordered := orders[test]; !ordered {
			paths[test] = s.ranOut(experiment.Control(test, nil))
		}
	}
	for _, q := range questions {
		paths[q.Test] = s.ranOut(q)
	}
	maps.DeleteFunc(paths, func(_ string, waits []string) bool { return waits == nil })
	return paths
}

// awaitsTimeout reports whether a question would sit out the same long wait as one that is under way.
func (s *search) awaitsTimeout(q experiment.Question, running []experiment.Question) bool {
	sits := func(other experiment.Question) bool { return other.Orders[other.Test].Patient && other.Repeats(q) }
	if !sits(q) || !slices.ContainsFunc(running, sits) {
		return false
	}
	known := s.ranOut(q)
	return slices.ContainsFunc(s.failedWaits(q), func(a experiment.Answer) bool {
		_, succeeds := s.usualWaits[a.Wait.Path]
		return a.Wait.Limit >= longTimeout && succeeds && !slices.Contains(known, a.Wait.Path)
	})
}
