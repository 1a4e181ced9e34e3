package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
)

// lead is a failure that came under a schedule.
type lead struct {
	history *evidence.History
	seen    evidence.Answer
	order   fault.Order
	// own is set if the test itself ran under the schedule, and not only one before it.
	own bool
}

// followFailures gives each failure under a schedule its case.
func (s Strategy) followFailures(h *evidence.History, r *evidence.Review) {
	var marks []evidence.Mark
	leads := map[evidence.Mark][]lead{}
	for _, a := range h.Failures() {
		l, found := leadOf(h, a)
		known := slices.ContainsFunc(leads[a.Mark()], func(other lead) bool {
			return other.order.Hold == l.order.Hold && other.order.Second == l.order.Second && (other.own || !l.own)
		})
		if !found || known || !h.Counts(a) || s.Ignored(a) || confirmed(r, a) || open(r, a) {
			continue
		}
		if leads[a.Mark()] == nil {
			marks = append(marks, a.Mark())
		}
		l.order.Stall = s.MaxDelay
		leads[a.Mark()] = append(leads[a.Mark()], l)
	}
	for _, mark := range marks {
		if likely := s.likeliestFirst(leads[mark]); len(likely) > 0 {
			r.Cases = append(r.Cases, s.follow(likely, r))
		}
	}
}

// leadOf finds the schedule that the test ran under, or else the one of the nearest test
// that may have left it something.
func leadOf(h *evidence.History, a evidence.Answer) (lead, bool) {
	for _, o := range slices.Backward(reach(h, a)) {
		for _, q := range a.Trial.Asked {
			order, ordered := q.Orders[o.Test]
			if ordered && slices.Contains(Faults, q.Fault) && len(o.Holds) > 0 {
				return lead{history: h, seen: a, order: fault.Order{Hold: order.Hold, Second: order.Second}, own: o.Test == a.Test}, true
			}
		}
	}
	return lead{}, false
}

// reach returns the outcomes whose holds may have failed a's test, ending with its own: those
// of the test before it, of the tests that left it holds, and of those that it leans on.
func reach(h *evidence.History, a evidence.Answer) (outcomes []trace.Outcome) {
	for place, o := range a.Trial.Outcomes[:a.Place] {
		left := slices.ContainsFunc(a.Holds, func(hold trace.Hold) bool { return hold.From == o.Test })
		if o.Failure == nil && !o.Frame && (place == a.Place-1 || left || h.Lean(o.Test, a.Test)) {
			outcomes = append(outcomes, o)
		}
	}
	return append(outcomes, *a.Outcome)
}

// likeliestFirst orders the leads to one failure, and drops those that chance explains better.
func (s Strategy) likeliestFirst(leads []lead) []lead {
	h, seen := leads[0].history, leads[0].seen
	natural := slices.ContainsFunc(h.Of(seen.Test), func(a evidence.Answer) bool {
		_, scheduled := leadOf(h, a)
		return a.FailedLike(*seen.Failure) && !a.Disturbed() && !scheduled
	})
	if natural || slices.ContainsFunc(leads, func(l lead) bool { return l.own }) {
		leads = slices.DeleteFunc(leads, func(l lead) bool { return !l.own })
	}
	if failsInEveryControl(h, seen) {
		leads = slices.DeleteFunc(leads, func(l lead) bool { return s.cure(l) == nil })
	}
	bySort := map[string]int{}
	for _, l := range leads {
		bySort[l.order.Hold]++
	}
	slices.SortStableFunc(leads, func(a, b lead) int { return bySort[b.order.Hold] - bySort[a.order.Hold] })
	return leads
}

func failsInEveryControl(h *evidence.History, seen evidence.Answer) bool {
	return h.AlwaysFails(seen.Test) && !slices.ContainsFunc(h.Of(seen.Test), func(a evidence.Answer) bool {
		return a.Trial.First && !a.FailedLike(*seen.Failure)
	})
}

// cure returns a schedule that slows the other side of the race, and under which the test passed.
func (s Strategy) cure(l lead) *fault.Order {
	for _, order := range s.schedules() {
		opposite := (order.Hold == fault.SlowTest) != (l.order.Hold == fault.SlowTest)
		passed := slices.ContainsFunc(l.history.Answers(screenOf(l.seen.Test, order)), func(a evidence.Answer) bool {
			return a.Failure == nil && len(a.Holds) > 0
		})
		if opposite && passed {
			return &order
		}
	}
	return nil
}

// follow asks for one lead at a time, until one is confirmed: the first that is open, and of
// those the ones that have passed least often under their schedule.
func (s Strategy) follow(leads []lead, r *evidence.Review) evidence.Case {
	var cases []evidence.Case
	var next *evidence.Review
	for _, l := range leads {
		var own evidence.Review
		c := s.decide(l, &own)
		switch {
		case c.Verdict == evidence.Confirmed:
			return c
		case len(own.Questions) > 0 && (next == nil || passes(c) < passes(cases[0])):
			next = &own
			cases = slices.Insert(cases, 0, c)
		default:
			cases = append(cases, c)
		}
	}
	if next != nil {
		r.Questions = append(r.Questions, next.Questions...)
	}
	return cases[max(0, slices.IndexFunc(cases, func(c evidence.Case) bool { return c.Verdict == evidence.Unknown }))]
}

func passes(c evidence.Case) int { return c.Tally.With.Runs - c.Tally.With.Failures }

func (s Strategy) decide(l lead, r *evidence.Review) evidence.Case {
	if failsInEveryControl(l.history, l.seen) {
		// Anything would seem to fail it, so there is no narrowing, and no control to compare with.
		cure := s.cure(l)
		without := question(*cure, []string{l.seen.Test}, nil)
		without.Risky = false
		c := l.weigh(l.question([]string{l.seen.Test}, nil), l.history.Answers(without))
		c.Cure = cure
		r.Ask(l.history, &c, without)
		return c
	}
	q, narrowed := l.narrow()
	c := l.weigh(q, l.history.Controls(q))
	if narrowed {
		r.Ask(l.history, &c, evidence.Control(q.Test, q.Orders))
	} else {
		r.Questions = append(r.Questions, impatient(q))
	}
	return c
}

// question returns the one that holds those things, or all if there are none, during those tests.
func question(order fault.Order, tests []string, only []fault.Scope) evidence.Question {
	// Things keep the order of release that they had when the test failed.
	only = slices.SortedStableFunc(slices.Values(only), func(a, b fault.Scope) int {
		rankA, _ := order.Rank(a)
		rankB, _ := order.Rank(b)
		return cmp.Compare(rankA, rankB)
	})
	q := evidence.Question{Fault: order.Hold, Stage: evidence.Confirm, Test: tests[len(tests)-1], Orders: map[string]fault.Order{}, Risky: true}
	order.Only, order.Patient = only, true
	for i, test := range tests {
		order.Inherits = i > 0
		q.Orders[test] = order
	}
	return q
}

func (l lead) question(tests []string, only []fault.Scope) evidence.Question {
	return question(l.order, tests, only)
}

// impatient makes q a step in narrowing, which needn't sit out a hopeless wait.
func impatient(q evidence.Question) evidence.Question {
	q = changed(q, func(o *fault.Order) { o.Patient = false })
	q.Stage = evidence.Narrow
	return q
}

// sharingTheStall is for several pauses of the test, which add up as holds don't.
func sharingTheStall(q evidence.Question, pauses int) evidence.Question {
	return changed(q, func(o *fault.Order) { o.Stall /= time.Duration(pauses) })
}

func changed(q evidence.Question, change func(*fault.Order)) evidence.Question {
	orders := map[string]fault.Order{}
	for test, order := range q.Orders {
		change(&order)
		orders[test] = order
	}
	q.Orders = orders
	return q
}

// weigh makes the case for q. The first answer to q isn't counted if it failed: of all that
// were tried, q was chosen for that failure.
func (l lead) weigh(q evidence.Question, without []evidence.Answer) evidence.Case {
	c := evidence.Case{Seen: l.seen, Question: q}
	var with []evidence.Answer
	for i, a := range l.history.Answers(q) {
		failed := l.recurs(a, q)
		switch {
		case a.Cut || failed && i == 0:
		case failed:
			c.Proof = append(c.Proof, a)
			with = append(with, a)
		case !a.FailedLike(*l.seen.Failure):
			with = append(with, a)
		}
	}
	c.Tally = evidence.Weigh(*l.seen.Failure, false, with, without, l.seen.Number)
	return c
}

// recurs reports whether a has the lead's failure, after something was held for q.
func (l lead) recurs(a evidence.Answer, q evidence.Question) bool {
	return a.FailedLike(*l.seen.Failure) && slices.ContainsFunc(a.Trial.Outcomes[:a.Place+1], func(o trace.Outcome) bool {
		_, ordered := q.Orders[o.Test]
		return ordered && len(o.Holds) > 0
	})
}
