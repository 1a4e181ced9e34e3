package delay

import (
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
)

// Amplifiers returns the schedules under which a failure may come every time, as questions. Those that have had it come
// first, and those under which the test has passed are left out.
func (s Search) Amplifiers(seen experiment.Answer) []experiment.Question {
	var failed, untried []experiment.Question
	for _, schedule := range s.Schedules {
		q := question(schedule.Fault, probe.Hold{Schedule: schedule.Schedule, Stall: s.MaxDelay}, []string{seen.Test}, nil)
		answers := slices.Concat(s.History.Answers(s.screenOf(seen.Test, schedule)), s.History.Answers(q))
		switch {
		case !applies(s.History.Of(seen.Test), schedule.At):
		case len(answers) == 0:
			untried = append(untried, q)
		case !slices.ContainsFunc(answers, func(a experiment.Answer) bool { return !a.FailedLike(*seen.Failure) }):
			failed = append(failed, q)
		}
	}
	return append(failed, untried...)
}
