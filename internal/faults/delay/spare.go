package delay

import (
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
)

// Two opposite sequences show each pair of things both ways round. These further screens are for what takes more than a
// pair. They are no part of a hunt's coverage.

// leastKinds is how many a test's controllers must watch, for the two sequences to leave one that is never last.
const leastKinds = 3

// Further returns the questions that are left for a test which has passed under each schedule of watch events: a timer
// that fires while an event is late, and each watched kind released last. schedule is the one that lingers.
func (s Search) Further(test string, schedule Schedule) (questions []experiment.Question) {
	var watched []string
	timed := false
	for _, a := range s.History.Of(test) {
		if a.Trial.First && !a.Frame {
			watched = append(watched, a.Watched...)
			timed = timed || a.Timer > 0 && a.Timer < s.MaxDelay
		}
	}
	watched = slices.Compact(slices.Sorted(slices.Values(watched)))
	if timed {
		still := schedule
		still.Stills = true
		questions = append(questions, s.screenOf(test, still))
	}
	for _, resource := range watched {
		if len(watched) >= leastKinds {
			only := func(o *probe.Order) { o.Only, o.Inherits = []probe.Scope{{Resource: resource}}, false }
			questions = append(questions, s.screenOf(test, schedule).With(only))
		}
	}
	return slices.DeleteFunc(questions, func(q experiment.Question) bool { return s.History.TimesAsked(q) > 0 })
}

// screenFurther asks those of each test that has got through a fault's screens with no failure, or only one that
// didn't come back. That may have been a glimpse of what these bring about.
func (s Search) screenFurther(r *fault.Review) {
	i := slices.IndexFunc(s.Schedules, func(schedule Schedule) bool { return schedule.At == probe.AtEvent && schedule.Lingers })
	if i < 0 || !s.HasTimeToSpare {
		return
	}
	stands := func(a experiment.Answer) bool { return a.Failure != nil && (!a.Disturbed() || !r.Refutes(a)) }
	for _, test := range s.History.Tests() {
		passed := !slices.ContainsFunc(s.Schedules, func(schedule Schedule) bool { return len(s.History.Answers(s.screenOf(test, schedule))) == 0 }) &&
			!slices.ContainsFunc(s.History.Of(test), stands)
		if !passed {
			continue
		}
		for _, q := range s.Further(test, s.Schedules[i]) {
			q.Stage, q.Optional = experiment.Spare, true
			r.Ask(q)
		}
	}
}
