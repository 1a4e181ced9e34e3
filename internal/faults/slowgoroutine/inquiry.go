package slowgoroutine

import (
	"slices"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/slowgoroutine/woven"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// This file finds the other side of a race: the one thing that has overtaken the stalled goroutine, and without which the
// test passes.

// inquiry goes through the same steps at each review, as far as the first that needs a run.
type inquiry struct {
	fault.Suite
	c fault.Case
	// test has the stall, which has those settings.
	test     string
	settings woven.Settings
	next     []experiment.Question
}

// Explain implements fault.Explainer.
func (Fault) Explain(s fault.Suite, c fault.Case) (explain.Result, []experiment.Question) {
	q := &inquiry{Suite: s, c: c}
	q.test, q.settings = stallOf(c.Intervention)
	for batch := range slices.Chunk(q.candidates(), atATime) {
		if q.next != nil {
			break
		}
		for _, other := range batch {
			question := q.enforcing(other, false)
			q.ask(question, 1-len(s.History.Answers(question)))
		}
		for _, other := range batch {
			if evidence := q.prove(other); evidence != "" {
				return q.cause(other, evidence), nil
			}
		}
	}
	return q.unknown(), q.next
}

// Of each sort, the last mostOfASort overtakers are tried, atATime in one step.
const mostOfASort, atATime = 12, 3

// candidates returns the test's own statements, then the timers, and then what other goroutines have done. Of each
// the latest come first: a stop at any earlier place may cure the test too, but isn't the line to change.
func (q *inquiry) candidates() []trace.Overtaker {
	var own, timers, others, firsts []trace.Overtaker
	all := q.c.Proof[0].Overtakers
	for i, o := range all {
		switch {
		case o.Limit > 0:
			timers = append(timers, o)
		case o.Family == call.ByTest && o.Test == q.c.Seen.Test:
			own = append(own, o)
		case !slices.ContainsFunc(all[i+1:], func(earlier trace.Overtaker) bool { return earlier.Family == o.Family && earlier.Test == o.Test }):
			firsts = append(firsts, o)
		case o.IsOwn():
			others = append(others, o)
		}
	}
	few := func(some []trace.Overtaker) []trace.Overtaker { return some[:min(len(some), mostOfASort)] }
	return slices.Concat(few(own), few(timers), few(others), few(firsts))
}

// enforcing returns the question with the stall, and with an overtaker kept back. Its sham keeps nothing back.
func (q *inquiry) enforcing(other trace.Overtaker, sham bool) experiment.Question {
	settings, exact := q.settings, *q.settings.Exact
	settings.Exact = &exact
	switch {
	case other.Limit == 0:
		exact.Stop = &woven.Stop{Test: other.Test, Spot: other.Spot, N: other.N, Sham: sham}
	case !sham:
		exact.Longer = &other.Spot
	}
	question := q.c.Intervention.With(func(o *probe.Order) { o.Patient = false })
	question.Orders[q.test] = probe.Order{Act: spots.Act(Name, settings)}
	question.Explains, question.Fresh, question.Stage = true, false, experiment.Confirm
	return question
}

// count sorts the answers to a question. A run that hasn't made its stop, or has ended at an earlier failure, cures nothing.
func (q *inquiry) count(question experiment.Question) (cured, failed int) {
	for _, a := range q.History.Answers(question) {
		stalled := a.Trial.Outcomes.Of(q.test)
		past := a.Failure == nil || explain.FailsBelow(*a.Failure, q.c.Failure())
		if past && stalled != nil && (stalled.Stops > 0 || settingsOf(question.Orders[q.test].Act).Exact.Stop == nil) {
			cured++
		} else {
			failed++
		}
	}
	return cured, failed
}

func (q *inquiry) ask(question experiment.Question, times int) {
	if q.History.Stuck(question) == "" {
		q.next = append(q.next, question.Times(times)...)
	}
}

// prove returns the evidence that keeping an overtaker back makes the failure go, or "".
func (q *inquiry) prove(other trace.Overtaker) (evidence string) {
	question, sham := q.enforcing(other, false), q.enforcing(other, true)
	cured, failed := q.count(question)
	if q.next != nil || cured == 0 || failed > 0 {
		return ""
	}
	spared, stayed := q.count(sham)
	cure := explain.Cure{Like: q.c.Tally.With, Cured: cured, Stayed: stayed, Spared: spared}
	evidence, moreCured, moreShams := cure.Weigh()
	q.ask(question, moreCured)
	q.ask(sham, moreShams)
	return evidence
}
