package order

import (
	"slices"

	"github.com/flakekit/flakekit/internal/hunt/evidence"
)

// victim is a test that has failed in one order, and not in the other.
type victim struct {
	suite
	failed, passed evidence.Answer
}

// suspects returns the tests that came before the victim only in the run where it failed: first the tests
// whose objects it met, and then the nearest.
func (v victim) suspects() (tests []string) {
	met := slices.Concat(v.failed.Named, v.failed.Listed)
	nearest := before(v.failed)
	slices.Reverse(nearest)
	innocent := before(v.passed)
	for _, test := range slices.Concat(met, nearest) {
		sameUnit := func(other string) bool { return v.unit(other) == v.unit(test) }
		if !sameUnit(v.failed.Test) && !slices.Contains(innocent, test) && !slices.ContainsFunc(tests, sameUnit) {
			tests = append(tests, test)
		}
	}
	return tests
}

// after returns the question that runs the victim after the given tests, in the order in which it failed.
func (v victim) after(tests []string) evidence.Question {
	kept := slices.DeleteFunc(before(v.failed), func(test string) bool { return !slices.Contains(tests, test) })
	return v.question(evidence.Confirm, append(kept, v.failed.Test))
}

// decide repeats the search for the polluter on the answers so far, and asks the first question that has no
// answer yet.
func (v victim) decide(r *evidence.Review) evidence.Case {
	h, suspects := v.history, v.suspects()
	c := evidence.Case{Seen: v.failed, Question: v.after(suspects)}
	var next *evidence.Question
	fails := func(tests []string) bool {
		q := v.after(tests)
		answers := h.Answers(q)
		if len(answers) == 0 && next == nil {
			next = &q
		}
		return len(answers) > 0 && (answers[0].FailedLike(*v.failed.Failure) || tests == nil && answers[0].Failure != nil)
	}
	if fails(nil) {
		return dependent(v.failed, "it fails alone too")
	}
	needed := fewest(suspects, fails)
	switch {
	case next != nil && h.Stuck(*next) != "":
		c.Reason = h.Stuck(*next)
		return c
	case next != nil:
		r.Questions = append(r.Questions, *next)
		return c
	case needed == nil:
		c.Reason = "it passed in that order the next time, so it may fail by chance"
		return c
	}

	alone := v.alone(v.failed.Test)
	c.Question, c.Polluter, c.Passes = v.after(needed), v.unit(needed[len(needed)-1]), h.Answers(alone)
	without := c.Passes
	if !h.AlwaysFails(v.failed.Test) {
		without = slices.Concat(without, h.Controls(evidence.Control(v.failed.Test, nil)))
		slices.SortFunc(without, func(a, b evidence.Answer) int { return a.Number - b.Number })
	}
	with := h.Answers(c.Question)
	c.Proof = slices.DeleteFunc(slices.Clone(with), func(a evidence.Answer) bool { return !a.FailedLike(*v.failed.Failure) })
	c.Tally = evidence.Weigh(evidence.Tally{Chased: h.Chased}, *v.failed.Failure, with, without, v.failed.Number)
	if h.AlwaysFails(v.failed.Test) {
		r.Ask(h, &c, alone)
	} else {
		r.Ask(h, &c, evidence.Control(v.failed.Test, nil))
	}
	return c
}

// fewest returns a single suspect that fails the victim, or else the shortest prefix of suspects that does,
// whose last member is needed. It returns nil if all the suspects together don't fail the victim.
func fewest(suspects []string, fails func([]string) bool) []string {
	switch {
	case len(suspects) == 0:
		return nil
	case fails(suspects[:1]):
		return suspects[:1]
	case !fails(suspects):
		return nil
	}
	tooFew, enough := 1, len(suspects)
	for enough-tooFew > 1 {
		if middle := (tooFew + enough) / 2; fails(suspects[:middle]) {
			enough = middle
		} else {
			tooFew = middle
		}
	}
	if single := suspects[enough-1 : enough]; fails(single) {
		return single
	}
	return suspects[:enough]
}
