// Package apierror is the strategy that finds controllers which don't recover from a failed write.
//
// In each test, each line at which a controller writes is failed once in each way. A run fails
// one line a test: the retry that a second error sets off would make up for the first.
package apierror

import (
	"slices"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
)

// Fault is the name of the fault of a controller's write that fails.
const Fault = "api-errors"

const (
	// mostTries is how often a test is run to fail a write, before giving up on that write.
	mostTries = 2
	// leastShams is how many shams a finding needs: runs that keep the test waiting at the write, with no
	// error.
	leastShams = 2
)

// Strategy fails controllers' writes. It must come before the strategies that would put its failures down to
// an earlier test's holds.
type Strategy struct {
	// Ignored reports whether the user has accepted an answer's failure, or the line of a call path.
	Ignored func(a evidence.Answer, path string) bool
}

// Review implements evidence.Strategy.
func (s Strategy) Review(h *evidence.History, r *evidence.Review) {
	followed := map[lead]bool{}
	for _, a := range h.Failures() {
		if !h.Counts(a) || h.AlwaysFails(a.Test) {
			continue
		}
		for _, l := range leadsTo(h, a) {
			if followed[l] || r.Confirms(a) || r.Follows(a) || s.Ignored(a, l.failure.Path) {
				continue
			}
			followed[l] = true
			r.Cases = append(r.Cases, l.decide(h, a, r))
		}
	}
	for _, test := range h.Tests() {
		screen(h, r, test)
	}
}

func question(test string, failure fault.WriteError) evidence.Question {
	orders := map[string]fault.Order{test: {Error: failure, Patient: true}}
	return evidence.Question{Fault: Fault, Stage: evidence.Confirm, Test: test, Orders: orders}
}

// usualSends returns the controllers' writes that most of a test's passes in the first controls have.
func usualSends(h *evidence.History, test string) (sends []trace.Send) {
	counts, passes := map[trace.Send]int{}, 0
	for _, a := range h.Of(test) {
		if !a.Trial.First || a.Failure != nil || a.Frame {
			continue
		}
		passes++
		for _, send := range a.Sends {
			counts[send]++
			if counts[send] == 1 {
				sends = append(sends, send)
			}
		}
	}
	return slices.DeleteFunc(sends, func(send trace.Send) bool { return 2*counts[send] <= passes })
}

func screen(h *evidence.History, r *evidence.Review, test string) {
	sends := usualSends(h, test)
	reach := evidence.Reach{Test: test, Fault: Fault, Applies: len(sends) > 0, Reached: len(sends) > 0}
	for _, send := range sends {
		for _, way := range []string{fault.ByServerError, fault.ByLostResponse, fault.ByConflict} {
			q := question(test, fault.WriteError{Scope: send.Scope, Way: way})
			q.Stage = evidence.Screen
			answers := h.Answers(q)
			switch {
			case way == fault.ByConflict && !send.Locked:
			case slices.ContainsFunc(answers, func(a evidence.Answer) bool { return a.Erred }):
			case len(answers) >= mostTries && !slices.ContainsFunc(answers, func(a evidence.Answer) bool { return slices.Contains(a.Sends, send) }):
				// The write comes in this test only now and then, as the tail of the one before.
			case len(answers) >= mostTries:
				reach.Reached, reach.Reason = false, "the write at "+send.Path+" could not be made to fail"
			case h.Stuck(q) != "":
				reach.Reached, reach.Reason = false, h.Stuck(q)
			default:
				reach.Reached = false
				r.Questions = append(r.Questions, q)
			}
		}
	}
	r.Reaches = append(r.Reaches, reach)
}

// lead is a suspicion to follow up: a test's failure, and an injected error that came in that test or an
// earlier test.
type lead struct {
	mark    evidence.Mark
	test    string
	failure fault.WriteError
}

// leadsTo returns a lead for each error injected in a's test, in the test just before, or in a test that
// shares objects with a's. The latest comes first.
func leadsTo(h *evidence.History, a evidence.Answer) (leads []lead) {
	for place, o := range slices.Backward(a.Trial.Outcomes[:a.Place+1]) {
		if !o.Erred || place < a.Place && (o.Failure != nil || place < a.Place-1 && !h.Lean(o.Test, a.Test)) {
			continue
		}
		for _, q := range a.Trial.Asked {
			if failure := q.Orders[o.Test].Error; failure.Way != "" && failure.Way != fault.NoError {
				leads = append(leads, lead{a.Mark(), o.Test, failure})
			}
		}
	}
	return leads
}

func (l lead) question(way string) evidence.Question {
	q := question(l.test, fault.WriteError{Scope: l.failure.Scope, Way: way})
	if l.mark.Test != l.test {
		q.Test = l.mark.Test
		q.Orders[q.Test] = fault.Order{Patient: true}
	}
	q.Risky = way != fault.NoError
	return q
}

// decide weighs the error against the controls, and against shams: runs that keep the test
// waiting for a recovery though nothing has failed. That wait can fail a test by itself.
func (l lead) decide(h *evidence.History, seen evidence.Answer, r *evidence.Review) evidence.Case {
	c := evidence.Case{Seen: seen, Question: l.question(l.failure.Way)}
	sham := l.question(fault.NoError)
	var with []evidence.Answer
	hurried := 0
	for _, a := range h.Answers(c.Question) {
		erred := slices.ContainsFunc(a.Trial.Outcomes, func(o trace.Outcome) bool { return o.Test == l.test && o.Erred })
		switch {
		case a.Cut:
			hurried++
		case a.Number > seen.Number && erred:
			with = append(with, a)
		}
	}
	c.Proof = slices.DeleteFunc(slices.Clone(with), func(a evidence.Answer) bool { return !a.FailedLike(*seen.Failure) })
	shams := h.Answers(sham)
	without := slices.Concat(shams, h.Controls(c.Question))
	slices.SortFunc(without, func(a, b evidence.Answer) int { return a.Number - b.Number })
	without = slices.CompactFunc(without, func(a, b evidence.Answer) bool { return a.Number == b.Number })
	c.Tally = evidence.Weigh(evidence.Tally{}, *seen.Failure, with, without, seen.Number)

	passed := len(slices.DeleteFunc(slices.Clone(shams), func(a evidence.Answer) bool { return a.FailedLike(*seen.Failure) }))
	switch {
	case hurried >= mostTries && len(c.Proof) == 0:
		c.Verdict, c.Reason = evidence.Refuted, "the controller was still recovering when the test's time ran out"
	case len(shams)-passed >= leastShams && passed < leastShams:
		c.Verdict, c.Reason = evidence.Refuted, "it does so with no error too, if it is kept waiting at that write"
	case c.Tally.Verdict() == evidence.Refuted || passed >= leastShams:
		r.Ask(h, &c, sham)
	case h.Stuck(sham) != "":
		c.Reason = h.Stuck(sham)
	default:
		r.Questions = append(r.Questions, slices.Repeat([]evidence.Question{sham}, leastShams-passed)...)
	}
	return c
}
