package experiment

import (
	"slices"

	"github.com/flakekit/flakekit/internal/run/gotest"
)

// Experiment puts it to the test whether a failure follows from an intervention.
type Experiment struct {
	// Seen is where the failure was first seen.
	Seen Answer
	// Sham is the same run as the Intervention, with that left out or made harmless.
	Intervention, Sham Question
	Tally              Tally
	// Verdict is the tally's, unless Reason says otherwise.
	Verdict Verdict
	Reason  string
	// Proof holds the answers that had the failure under the intervention, the most telling first.
	Proof []Answer
}

// New returns an experiment whose sham leaves alone every test that the intervention has an order for.
func (h *History) New(seen Answer, intervention Question) Experiment {
	repeats := h.unlisted[seen.Test]
	tally := Tally{Chased: h.Chased, Without: Count{Runs: repeats}, compared: repeats > 0}
	return Experiment{Seen: seen, Intervention: intervention, Sham: Control(seen.Test, intervention.Orders), Tally: tally}
}

// Failure returns the one that the experiment is about.
func (e Experiment) Failure() gotest.Failure { return *e.Seen.Failure }

// Weigh counts the failure in the answers with the intervention and without it, in the sequence in which they came.
// It is called once.
func (e *Experiment) Weigh(with, without []Answer) {
	f := e.Failure()
	inParts := len(with) > 0 && !slices.ContainsFunc(with, func(a Answer) bool { return a.Trial.Part == nil })
	for len(with)+len(without) > 0 {
		if len(without) == 0 || len(with) > 0 && with[0].Number < without[0].Number {
			e.Tally.AddWith(with[0].FailedLike(f))
			if with[0].FailedLike(f) {
				e.Proof = append(e.Proof, with[0])
			}
			with = with[1:]
			continue
		}
		// A run that failed in another place may not have got as far as this failure.
		if a := without[0]; a.Failure == nil || a.FailedLike(f) {
			e.Tally.AddWithout(a.Failure != nil, a.Number > e.Seen.Number && !a.Trial.First && (!inParts || a.Trial.Part != nil))
		}
		without = without[1:]
	}
}

// Decide gives the experiment its tally's verdict, and returns the questions that it still takes to reach one. If none
// can, it gives the reason.
func (e *Experiment) Decide(h *History) []Question {
	e.Verdict = e.Tally.Verdict()
	if e.Verdict != Unknown {
		return nil
	}
	moreWith, moreWithout := e.Tally.Needs()
	switch {
	case moreWith > 0 && h.Stuck(e.Intervention) != "":
		e.Reason = h.Stuck(e.Intervention)
	case moreWithout > 0 && h.Stuck(e.Sham) != "":
		e.Reason = h.Stuck(e.Sham)
	case moreWith+moreWithout == 0 || len(h.Answers(e.Intervention)) > MostRuns+1 || len(h.Answers(e.Sham)) > MostRuns:
		e.Reason = "as many runs as a failure gets didn't tell"
	default:
		return slices.Concat(e.Intervention.Times(moreWith), e.Sham.Times(moreWithout))
	}
	return nil
}

// Times returns the question so many times, or not at all if that is less than one.
func (q Question) Times(n int) []Question { return slices.Repeat([]Question{q}, max(n, 0)) }

// Joined returns some lists of answers as one, in the sequence of their trials and with none twice.
func Joined(lists ...[]Answer) []Answer {
	all := slices.Concat(lists...)
	slices.SortStableFunc(all, func(a, b Answer) int { return a.Number - b.Number })
	return slices.CompactFunc(all, func(a, b Answer) bool { return a.Number == b.Number })
}
