package hunt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/stress"
)

// concludeUnconfirmed lists every failure of the trials that the report has nowhere else:
// as a finding, in the verdict on a site, or among the failures of the controls.
func (h *hunter) concludeUnconfirmed() {
	r := h.report
	var byItself []string
	unknown := 0
	for _, s := range h.searches {
		words := newNarrator(s)
		for _, seen := range s.failuresByMark() {
			u, listed := s.unconfirmed(words, seen)
			if !listed {
				continue
			}
			r.Hunt.Unconfirmed = append(r.Hunt.Unconfirmed, u)
			if u.ControlFailures > 0 {
				byItself = add(byItself, place(seen[0]))
			}
			if !u.Refuted && u.Fault != "" {
				unknown++
			}
		}
	}
	if len(byItself) > 0 && r.FailedRuns == 0 {
		r.Gaps = append(r.Gaps, "the first controls passed, but later runs failed with no fault, at "+listed(byItself)+": measure that with flakekit run")
	}
	if unknown > 0 {
		r.Gaps = append(r.Gaps, fmt.Sprintf("failures neither confirmed nor refuted: %d", unknown))
	}
}

// failuresByMark returns the answers that have each failure, in order.
func (s *search) failuresByMark() (all [][]evidence.Answer) {
	index := map[evidence.Mark]int{}
	for _, a := range s.history.Failures() {
		if _, known := index[a.Mark()]; !known {
			index[a.Mark()] = len(all)
			all = append(all, nil)
		}
		all[index[a.Mark()]] = append(all[index[a.Mark()]], a)
	}
	return all
}

// unconfirmed describes one failure, if it is to be listed.
func (s *search) unconfirmed(words narrator, seen []evidence.Answer) (u stress.Unconfirmed, listed bool) {
	a := seen[max(0, slices.IndexFunc(seen, s.history.Counts))]
	u = stress.Unconfirmed{Package: s.pkg.ImportPath, Test: a.Test, Location: a.Failure.Location, Message: a.Failure.Message, Log: logOf(a)}
	cases := slices.DeleteFunc(slices.Clone(s.review.Cases), func(c evidence.Case) bool { return c.Seen.Mark() != a.Mark() })
	if s.accepts(a) || slices.ContainsFunc(cases, func(c evidence.Case) bool { return c.Verdict == evidence.Confirmed }) {
		return u, false
	}
	// That only a forced conflict fails a write is the verdict on its site.
	told := len(cases) > 0
	cases = slices.DeleteFunc(cases, func(c evidence.Case) bool {
		return c.Verdict == evidence.Refuted && c.Tally.Verdict() == evidence.Confirmed
	})
	if len(cases) > 0 {
		c := cases[max(0, slices.IndexFunc(cases, func(c evidence.Case) bool { return c.Verdict == evidence.Unknown }))]
		u.Fault, u.When, u.Log = c.Question.Fault, words.whenAsked(c), logOf(c.Seen)
		u.Failures, u.Trials = c.Tally.With.Failures, c.Tally.With.Runs
		u.ControlFailures, u.Controls = c.Tally.Without.Failures, c.Tally.Without.Runs
		u.Refuted, u.Reason = c.Verdict == evidence.Refuted, cmp.Or(c.Reason, "the hunt ended before it was repeated")
		if u.Refuted {
			u.Reason = "further runs show that this was not the cause"
		}
		return u, true
	}
	if told || slices.ContainsFunc(seen, func(a evidence.Answer) bool { return a.Trial.First }) {
		return u, false
	}
	s.describeUnfollowed(&u, a)
	return u, true
}

// describeUnfollowed is for a failure that no strategy has taken up.
func (s *search) describeUnfollowed(u *stress.Unconfirmed, a evidence.Answer) {
	spoiler, spoiled := s.history.Spoiler(a)
	asked, _ := s.history.Asked(a)
	u.Refuted, u.Fault = true, asked.Fault
	switch {
	case spoiled:
		u.Follows, u.When, u.Reason = spoiler, fmt.Sprintf("%q had failed", spoiler), "never without that"
	case !s.history.Counts(a):
		u.When, u.Reason = "it ran without the tests before it", "not in the whole suite"
	case a.Cut && !a.Disturbed():
		u.When, u.Reason = "its wait was ended early, after another test had failed", "it might have passed"
	case asked.Fault == Conflict && (len(a.Holds) > 0 || slices.ContainsFunc(a.Writes, func(w trace.Write) bool { return w.Fault == fault.Race })):
		u.When, u.Reason = "writes were held for seconds, to let a rival win", "no conflict is to blame"
	case a.Disturbed():
		u.Refuted, u.Fault = false, cmp.Or(asked.Fault, "a fault of another test's")
		u.When, u.Reason = "it was under "+u.Fault, "no trial could be made to repeat that"
	default:
		u.Refuted, u.Fault = false, ""
		u.When, u.Reason = "no fault touched it", "the first controls didn't show that"
	}
	for _, control := range s.history.Controls(evidence.Control(a.Test, nil)) {
		u.Controls++
		if control.FailedLike(*a.Failure) {
			u.ControlFailures++
		}
	}
}
