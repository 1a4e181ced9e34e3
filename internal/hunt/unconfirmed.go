package hunt

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
)

const endedFirst = "the hunt ended before it was repeated"

// concludeUnconfirmed lists every failure of the trials that the report has nowhere else:
// as a finding, in the verdict on a site, or among the failures of the controls.
func (h *hunter) concludeUnconfirmed() {
	r := h.report
	var byItself []string
	unknown := 0
	for _, s := range h.searches {
		all := s.unconfirmedInOtherOrders()
		rearranged := len(all)
		for _, seen := range s.failuresByMark() {
			if u, listed := s.unconfirmed(seen); listed {
				all = append(all, u)
			}
		}
		for i, u := range all {
			r.Hunt.Unconfirmed = append(r.Hunt.Unconfirmed, u)
			if h.config.accepted.Has(u.Key) {
				continue
			}
			if u.ControlFailures > 0 && i >= rearranged {
				byItself = add(byItself, cmp.Or(u.Location, u.Test, u.Package))
			}
			if !u.Refuted && (u.Fault != "" || u.ControlFailures == 0) {
				unknown++
			}
		}
	}
	if len(byItself) > 0 && r.FailedRuns == 0 {
		r.Gaps = append(r.Gaps, "the first runs passed, but later runs failed with no fault, at "+fault.Listed(byItself)+": measure that with flakekit run")
	}
	if unknown > 0 {
		r.Gaps = append(r.Gaps, fmt.Sprintf("failures neither confirmed nor refuted: %d", unknown))
	}
}

// unconfirmedInOtherOrders lists the tests whose results changed with the order of tests, but that are not
// findings.
func (s *search) unconfirmedInOtherOrders() (all []result.Unconfirmed) {
	for _, c := range s.review.Cases {
		if !c.Rearranges() || s.review.Confirms(c.Seen) {
			continue
		}
		count := s.history.ByItself(c.Seen)
		u := result.Unconfirmed{
			Refuted: c.Verdict == experiment.Refuted, Dependent: c.Dependent, Fault: c.Intervention.Fault, When: s.when(c), Reason: c.Reason,
			Key: s.keyOf(c), Package: s.pkg.ImportPath, Test: c.Seen.Test, Location: c.Seen.Failure.Location, Message: c.Seen.Failure.Message, Log: logOf(c.Seen),
			Failures: c.Tally.With.Failures, Trials: c.Tally.With.Runs, ControlFailures: count.Failures, Controls: count.Runs,
		}
		if u.Refuted && !c.Dependent {
			u.Refuted, u.Reason = false, "not often enough to put it down to the order, so it may fail by chance"
		}
		u.Reason = cmp.Or(u.Reason, endedFirst)
		all = append(all, u)
	}
	return all
}

// failuresByMark returns the answers that have each failure, in order.
func (s *search) failuresByMark() (all [][]experiment.Answer) {
	index := map[experiment.Mark]int{}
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
func (s *search) unconfirmed(seen []experiment.Answer) (u result.Unconfirmed, listed bool) {
	cases := slices.DeleteFunc(slices.Clone(s.review.Cases), func(c fault.Case) bool {
		return c.Seen.Mark() != seen[0].Mark() || c.Rearranges()
	})
	// A failure that came by itself is a finding. That a fault has a part in it too may still be open.
	natural := slices.ContainsFunc(seen, s.natural) && !slices.ContainsFunc(cases, func(c fault.Case) bool { return c.Verdict == experiment.Unknown })
	if s.passesOver(seen[0]) || s.review.Confirms(seen[0]) || natural {
		return u, false
	}
	// A failure under a forced conflict is already reported, in the verdict on its site.
	if i := slices.IndexFunc(cases, func(c fault.Case) bool {
		return c.Forced && c.Verdict == experiment.Refuted && c.Tally.Verdict() == experiment.Confirmed
	}); i >= 0 {
		forced := cases[i].Proof
		cases = slices.Delete(cases, i, i+1)
		seen = slices.DeleteFunc(slices.Clone(seen), func(a experiment.Answer) bool {
			lost, _ := a.Lost()
			return lost != nil && lost.Fault != "" || slices.ContainsFunc(forced, func(proof experiment.Answer) bool { return proof.Number == a.Number })
		})
	}
	if len(seen) == 0 || len(cases) == 0 && seen[0].Trial.First {
		return u, false
	}
	a := seen[max(0, slices.IndexFunc(seen, s.history.Counts))]
	u = result.Unconfirmed{Key: s.keyOfFailure(a), Package: s.pkg.ImportPath, Test: a.Test, Location: a.Failure.Location, Message: a.Failure.Message, Log: logOf(a)}
	count := s.history.ByItself(a)
	u.ControlFailures, u.Controls = count.Failures, count.Runs
	if len(cases) == 0 {
		s.describeUnfollowed(&u, a)
		return u, true
	}
	c := cases[max(0, slices.IndexFunc(cases, func(c fault.Case) bool { return c.Verdict == experiment.Unknown }))]
	u.Fault, u.When, u.Log = c.Intervention.Fault, s.when(c), logOf(c.Seen)
	u.Failures, u.Trials = c.Tally.With.Failures, c.Tally.With.Runs
	sure := slices.DeleteFunc(slices.Clone(seen), func(a experiment.Answer) bool { return a.Cut || !s.history.Counts(a) })
	switch {
	case c.Verdict == experiment.Unknown:
		u.Reason = cmp.Or(c.Reason, endedFirst)
	case c.Reason == "" && len(sure) > 0 && u.ControlFailures == 0:
		// The evidence rule has refuted only that the fault causes the failure most of the time.
		u.Reason = fmt.Sprintf("too seldom to confirm: %d in all, and none without a fault", len(sure))
	default:
		u.Refuted, u.Reason = true, cmp.Or(c.Reason, "further runs show that this was not the cause")
	}
	return u, true
}

// describeUnfollowed is for a failure that no strategy has taken up.
func (s *search) describeUnfollowed(u *result.Unconfirmed, a experiment.Answer) {
	spoiler, spoiled := s.history.Spoiler(a)
	switch {
	case spoiled:
		u.Refuted, u.Follows = true, spoiler
		u.When, u.Reason = fmt.Sprintf("%q had failed", spoiler), "never without that"
	case !s.history.Counts(a):
		u.Refuted = true
		u.When, u.Reason = "it ran without the tests before it", "not in the whole suite"
	case u.ControlFailures == 0:
		asked, _ := s.history.Asked(a)
		u.Fault = asked.Fault
		u.When, u.Reason = "it was under "+cmp.Or(u.Fault, "another test's fault"), "no run could be made to repeat that"
	default:
		u.When, u.Reason = "no fault touched it", "the first runs didn't show that"
	}
}
