package hunt

import (
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// naturalCases returns a case for each failure that has come with no fault, unless a fault's
// finding has it already, in that test or in a sibling subtest.
func (s *search) naturalCases() (cases []fault.Case) {
	for _, seen := range s.failuresByMark() {
		proof := slices.DeleteFunc(slices.Clone(seen), func(a experiment.Answer) bool { return !s.natural(a) })
		if len(proof) == 0 || s.review.Confirms(proof[0]) {
			continue
		}
		isTwin := func(c fault.Case) bool { return c.Verdict == experiment.Confirmed && c.Seen.IsTwinOf(proof[0]) }
		if (s.passesOver(proof[0]) || slices.ContainsFunc(s.review.Cases, isTwin)) && !s.isBroken(proof[0].Test) {
			continue
		}
		cases = append(cases, s.naturalCase(proof))
	}
	return cases
}

func (s *search) naturalCase(proof []experiment.Answer) fault.Case {
	return fault.Case{Experiment: experiment.Experiment{
		Seen: proof[0], Intervention: experiment.Question{Fault: result.NoFault, Test: proof[0].Test}, Proof: proof,
		Tally: experiment.Tally{With: s.history.ByItself(proof[0])}, Verdict: experiment.Confirmed,
	}}
}

// natural reports whether nothing that the hunt did can have had a part in a failure.
func (s *search) natural(a experiment.Answer) bool {
	disturbed := slices.ContainsFunc(a.Trial.Outcomes[:a.Place+1], func(o trace.Outcome) bool { return o.Disturbed() })
	// Leaving tests out may be the cause, unless the test has passed in other repeats of the same part.
	whole := a.Trial.Part == nil || a.Trial.Repeats > 0 && slices.ContainsFunc(s.history.Of(a.Test), func(other experiment.Answer) bool { return other.Trial.Repeats > 0 && other.Failure == nil })
	return !disturbed && !a.FollowsExplaining() && !a.Cut && whole && s.history.Counts(a)
}

// isBroken reports whether a test fails every time, which neither a baseline nor a comment excuses.
func (s *search) isBroken(test string) bool { return slices.Contains(s.broken, test) }
