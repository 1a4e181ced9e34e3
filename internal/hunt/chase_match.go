package hunt

import (
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// markUnlike records, for each failure of the target's tests that isn't the chased failure, how it differs.
func markUnlike(target *aim.Target, t *experiment.Trial, run *trace.Run) {
	orders := experiment.OrdersOf(t.Asked)
	for i, o := range t.Outcomes {
		if o.Failure != nil && target.Names(o.Test) {
			t.Outcomes[i].Unlike = unlike(target, o, run, orders[o.Test].Stall)
		}
	}
}

func unlike(target *aim.Target, o trace.Outcome, run *trace.Run, stall time.Duration) string {
	switch {
	case !target.Fails(*o.Failure, run.FailedThrough(o.Test)):
		return "that is another line than the one that is chased"
	case !target.SameKind(o.Failure.Message):
		return "with another kind of message than the log's"
	}
	for _, timeout := range run.Timeouts(o.Test, o.Failure.Message) {
		held := min(timeout.Held, stall)
		// Beyond what a busy machine does, half a timeout is enough to fail a sound wait.
		if held > 0 && (held >= timeout.Limit*9/10 || stall > DefaultDelay && held >= timeout.Limit/2) {
			return "only because the delay used up the wait's timeout"
		}
	}
	return ""
}

// isTarget reports whether an answer has the failure that its search is for.
func (s *search) isTarget(a experiment.Answer) bool {
	return a.Failure != nil && a.Unlike == "" && s.mayBeTarget(a)
}

func (s *search) mayBeTarget(a experiment.Answer) bool {
	return a.Frame == s.target.Outside && s.target.Names(a.Test)
}

// targetIn returns the answer of one trial that has the target's failure.
func (s *search) targetIn(number int) (experiment.Answer, bool) {
	answers := s.history.AnswersIn(number)
	if i := slices.IndexFunc(answers, s.isTarget); i >= 0 {
		return answers[i], true
	}
	return experiment.Answer{}, false
}

// candidates returns the tests that have run, and that may have the target's failure.
func (s *search) candidates() []string {
	var tests []string
	for number := range s.history.Trials {
		for _, a := range s.history.AnswersIn(number) {
			if s.mayBeTarget(a) {
				tests = add(tests, a.Test)
			}
		}
	}
	return tests
}

// ever reports whether any test that may have the target's failure has an answer that counts and satisfies
// such.
func (s *search) ever(such func(experiment.Answer) bool) bool {
	return slices.ContainsFunc(s.candidates(), func(test string) bool { return slices.ContainsFunc(s.history.Of(test), such) })
}

func (s *search) hasPassed() bool {
	return s.ever(func(a experiment.Answer) bool { return a.Failure == nil && (!a.Parent || s.target.Test != "") })
}

// buildsOnOthers reports whether the target's test has only failed when run alone, and
// has created nothing. What it works on must then be another test's.
func (s *search) buildsOnOthers() bool {
	creates := func(r *probe.Record) bool {
		return r.Caller == call.ByTest && r.Verb == call.Create && r.Succeeded() && s.target.Names(r.During)
	}
	return s.scope.Alone && !s.isPlain() && !s.hasPassed() && len(s.controls) > 0 && !slices.ContainsFunc(s.controls[0], creates)
}

func (s *search) hasFailedUnaided() bool {
	return s.ever(func(a experiment.Answer) bool { return s.isTarget(a) && s.natural(a) })
}

// mostlyFailsUnaided reports whether the target comes with no fault in most runs, though not in all. A chase has too few
// runs to show that a fault adds to that. It needs none either: explaining looks for an order in which the test always fails.
func (s *search) mostlyFailsUnaided() bool {
	return slices.ContainsFunc(s.naturalTargets(), func(c fault.Case) bool {
		failures, passes := c.Tally.With.Failures, c.Tally.With.Runs-c.Tally.With.Failures
		return failures >= controls && failures > passes && passes > 0
	})
}
