package explain

import (
	"maps"
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
)

// trials puts orders to the test, under a delay that brings the failure about. Each review goes through the same steps,
// as far as the first that needs a run.
type trials struct {
	*Inquiry
	base experiment.Question
	// seen is an answer to base that has the failure, and c has its run.
	seen experiment.Answer
	c    *comparison
}

// findOrder returns nil if no order makes the failure go, or none has yet.
func (t *trials) findOrder() *finding {
	// If it is the test that was paused, nothing can have been too slow for it. But a pause can move its wait away from a
	// controller's timer, and holding that controller back would then cure it by accident. So more time is tried first.
	ways := []func() *finding{t.findStop, t.findExtension}
	switch at := t.base.Order().At; {
	case at.PausesTest():
		ways = []func() *finding{t.findExtension, t.findYield}
	case at == "":
		ways = append(ways, t.findYield)
	}
	for _, find := range ways {
		if f := find(); f != nil || t.next != nil {
			return f
		}
	}
	return nil
}

// under returns the base with an enforcement in some of its tests. Its waits may be ended early: the base is known to
// fail them.
func (t *trials) under(enforced map[string]probe.Enforcement) experiment.Question {
	q := experiment.Question{Fault: t.base.Fault, Test: t.base.Test, Orders: maps.Clone(t.base.Orders), Risky: true, Whole: t.base.Whole, Explains: true}
	for test, order := range q.Orders {
		order.Enforce = enforced[test]
		if order.Enforce.Yield.At != "" {
			order.Stall = max(order.Stall, leastYield)
		}
		order.Patient = order.Enforce.Extension.By > 0
		q.Orders[test] = order
	}
	return q
}

// sort returns the answers to a question that have got past the failure, and those that haven't. It leaves out
// those that ended at an earlier failure.
func (t *trials) sort(q experiment.Question) (past, failed []experiment.Answer) {
	for _, a := range t.History.Answers(q) {
		switch {
		case t.isTheFailure(a):
			failed = append(failed, a)
		case a.Failure != nil && !t.failsLater(a):
		case !madeItsStops(a, q):
			failed = append(failed, a) // To sit out a stop is no proof of what that was for.
		default:
			past = append(past, a)
		}
	}
	return past, failed
}

func (t *trials) failsLater(a experiment.Answer) bool {
	route := t.seen.Route.Paths
	if len(route) > 0 && !slices.Contains(a.Route.Paths, route[len(route)-1]) {
		return false
	}
	return FailsBelow(*a.Failure, *t.seen.Failure) || len(a.Route.Paths) > len(route)
}

func madeItsStops(a experiment.Answer, q experiment.Question) bool {
	for test, order := range q.Orders {
		if o := a.Trial.Outcomes.Of(test); o != nil && o.Stops < len(order.Enforce.Stops) {
			return false
		}
	}
	return true
}

// cures reports whether the failure has stayed away under a question, in at least one run and in all so far.
func (t *trials) cures(q experiment.Question) bool {
	past, failed := t.sort(q)
	if len(past)+len(failed) == 0 {
		t.ask(q, experiment.Narrow, 0, 1)
	}
	return len(past) > 0 && len(failed) == 0
}

// prove returns the evidence, in words, that the failure goes under a question and stays under its sham. It returns ""
// if that isn't so, or isn't known yet.
func (t *trials) prove(q, sham experiment.Question) (evidence string) {
	if t.next != nil || !t.cures(q) {
		return ""
	}
	cured, _ := t.sort(q)
	spared, stayed := t.sort(sham)
	cure := Cure{Cured: len(cured), Stayed: len(stayed), Spared: len(spared)}
	for _, a := range t.answersTo(t.base) {
		if isSham := slices.Contains(t.History.TrialsOf(sham), a.Number); !isSham && (a.Failure == nil || t.isTheFailure(a)) {
			cure.Like.Add(a.Failure != nil)
		}
	}
	evidence, moreCured, moreShams := cure.Weigh()
	if moreCured+moreShams > 0 {
		t.ask(q, experiment.Confirm, len(cured), moreCured)
		t.ask(sham, experiment.Confirm, len(spared)+len(stayed), moreShams)
	}
	return evidence
}

// curedStory returns the story of a run in which a question has cured the test. There must be one.
func (t *trials) curedStory(q experiment.Question) *story {
	cured, _ := t.sort(q)
	return t.compare(t.seen, t.base, cured[0]).passing
}
