package spots

import (
	"fmt"
	"math"
	"path"
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// mostLeads is how many different screens that have had one failure are narrowed.
const mostLeads = 4

// Follow looks into each failure that the fault may have a part in.
func (s Search) Follow(r *fault.Review) {
	for _, leads := range s.leads() {
		first := leads[0]
		if r.Confirms(first) || r.Follows(first) {
			continue
		}
		if reason := s.whyNot(r, first); reason != "" {
			r.Cases = append(r.Cases, s.refuted(first, reason))
			continue
		}
		c, questions := s.followAny(leads)
		r.Pursue(s.Suite, c, questions)
		if c.Seen.Mark() != first.Mark() {
			r.Cases = append(r.Cases, s.refuted(first, "it was ended early, and fails at "+c.Failure().Location+" if it isn't"))
		}
	}
}

// followAny returns the case of the first lead that isn't refuted. It would rather have acts that fail the test every time,
// since only under those can a cause be proved, and a replay be trusted.
func (s Search) followAny(leads []experiment.Answer) (c fault.Case, questions []experiment.Question) {
	for _, steady := range []bool{true, false} {
		for _, seen := range leads {
			c, questions = (&lead{Search: s, seen: seen, steady: steady}).follow()
			if c.Verdict != experiment.Refuted {
				return c, questions
			}
		}
	}
	return c, questions
}

// leads returns, for each failure, the answers from which it can be narrowed.
func (s Search) leads() (all [][]experiment.Answer) {
	index := map[experiment.Mark]int{}
	for _, a := range s.History.Failures() {
		if len(s.suspects(a)) == 0 || !s.History.Counts(a) || s.PassesOver(a) || s.History.AlwaysFails(a.Test) {
			continue
		}
		i, known := index[a.Mark()]
		// The screen may be another test's, such as its parent's.
		screened := slices.ContainsFunc(a.Trial.Asked, func(q experiment.Question) bool { return q.Fault == s.About().Name && q.Stage.Screens() })
		switch {
		case !known:
			index[a.Mark()] = len(all)
			all = append(all, []experiment.Answer{a})
		case screened && len(all[i]) < mostLeads:
			all[i] = append(all[i], a)
		}
	}
	return all
}

func (s Search) suspects(a experiment.Answer) []trace.Suspect {
	name := s.About().Name
	return slices.DeleteFunc(slices.Clone(a.Suspects), func(suspect trace.Suspect) bool { return suspect.Fault != name })
}

func (s Search) whyNot(r *fault.Review, a experiment.Answer) string {
	for _, c := range r.Cases {
		if c.Intervention.Fault != s.About().Name || !c.Seen.IsTwinOf(a) {
			continue
		}
		// A sighting that came by chance leads nowhere, and says nothing of its siblings'.
		misled := c.Verdict == experiment.Refuted && s.byItself(c.Seen.Test) > 0
		if !misled {
			return fmt.Sprintf("that is the same check as in %q, which stands for it", c.Seen.Test)
		}
	}
	return s.Excuses(s.Suite, a)
}

func (s Search) refuted(seen experiment.Answer, reason string) fault.Case {
	q := experiment.Question{Fault: s.About().Name, Test: seen.Test}
	return fault.Case{Experiment: experiment.Experiment{Seen: seen, Intervention: q, Verdict: experiment.Refuted, Reason: reason}}
}

// lead is one sighting of a failure. Each review goes through the same steps, as far as the first that needs a run.
type lead struct {
	Search
	seen experiment.Answer
	// steady asks for acts under which the failure comes steadyRuns times in a row.
	steady bool
	next   []experiment.Question
	// stuck says why a step can't be made.
	stuck string
}

func (l *lead) follow() (fault.Case, []experiment.Question) {
	suspects := l.ranked()
	fails := func(some []trace.Suspect) bool { return l.fails(l.question(l.only(some), false)) != nil }
	comesBack := fails(suspects)
	var needed []trace.Suspect
	if comesBack {
		needed, _ = experiment.Minimize(suspects, fails)
	}
	c := l.refuted(l.seen, "it didn't come again in the same way")
	if comesBack && l.next == nil {
		c.Reason = "it takes more than a real machine does at once"
		narrowed := l.fails(l.question(l.only(needed), false))
		if narrowed != nil {
			n := Needed{Acts: l.only(needed), Suspects: l.suspects(*narrowed), Sequel: narrowed.Sequel, Spots: len(needed), Spec: l.seen.Spec}
			if confirming, questions, found := l.confirm(l.Designs(l.Suite, n)); found {
				return confirming, questions
			}
		}
	}
	if kind, has := l.Kind.(Fallback); has && l.next == nil && l.steady {
		if confirming, questions, found := l.confirm(kind.Fallbacks(l.Suite, suspects, l.only(suspects))); found {
			return confirming, questions
		}
	}
	if l.next != nil || l.stuck != "" {
		c.Verdict, c.Reason = experiment.Unknown, l.stuck
	}
	return c, l.next
}

// ranked returns a suspect for each spot. Those in the user's own code come first, since a finding names the first that will do.
func (l *lead) ranked() []trace.Suspect {
	type spotIn struct {
		test string
		probe.Spot
	}
	seen := map[spotIn]bool{}
	var own, others []trace.Suspect
	for _, suspect := range l.suspects(l.seen) {
		key := spotIn{suspect.Test, suspect.Spot}
		switch {
		case seen[key]:
		case suspect.IsOwn() && suspect.Test == l.seen.Test:
			own = append(own, suspect)
		default:
			others = append(others, suspect)
		}
		seen[key] = true
	}
	return append(own, others...)
}

// only returns the acts of the run that had the failure, for just some of its suspects.
func (l *lead) only(suspects []trace.Suspect) Acts {
	spots, acts, orders := map[string][]probe.Spot{}, Acts{}, experiment.OrdersOf(l.seen.Trial.Asked)
	for _, suspect := range suspects {
		spots[suspect.Test] = append(spots[suspect.Test], suspect.Spot)
	}
	for test := range spots {
		acts[test] = l.Only(orders[test].Act, spots[test])
	}
	return acts
}

// question leaves alone the test's siblings that have no act, if they share its time.
func (l *lead) question(acts Acts, patient bool) experiment.Question {
	test := l.seen.Test
	q := experiment.Question{Fault: l.About().Name, Stage: experiment.Narrow, Test: test, Risky: true, Orders: map[string]probe.Order{test: {Patient: patient}}}
	for _, o := range l.seen.Trial.Outcomes {
		if o.Test != test && l.seen.Parallel != "" && o.Parallel != "" && path.Dir(o.Test) == path.Dir(test) {
			q.Orders[o.Test] = probe.Order{}
		}
	}
	for other, act := range acts {
		q.Orders[other] = probe.Order{Act: act, Patient: patient}
	}
	return q
}

// A test that also fails by itself must fail so often in a row that chance does that at most at this rate, but no more
// than mostInARow times.
const byChance, mostInARow = 0.02, 6

// steadyRuns are as many as it takes to confirm a failure anyway.
const steadyRuns = 4

// fails returns an answer to a question that has the failure, if all have. It returns nil while that isn't known.
func (l *lead) fails(q experiment.Question) *experiment.Answer {
	times := 1
	if natural := l.History.ByItself(l.seen); natural.Failures > 0 {
		times = min(int(math.Ceil(math.Log(byChance)/math.Log(natural.Rate()))), mostInARow)
	}
	if l.steady && q.Order().Patient {
		times = max(times, steadyRuns)
	}
	answers := l.History.Answers(q)
	answers = answers[:min(len(answers), times)]
	// A test that was ended as it hung may fail elsewhere if it is given time.
	differs := func(a experiment.Answer) bool {
		return !a.FailedLike(*l.seen.Failure) && !(l.seen.Cut && a.Failure != nil && a.Unlike == "")
	}
	switch {
	case slices.ContainsFunc(answers, differs), l.next != nil:
	case len(answers) == times:
		return &answers[0]
	case l.History.Stuck(q) != "":
		l.stuck = l.History.Stuck(q)
	case len(answers) == 0:
		l.next = q.Times(1)
	default:
		l.next = q.Times(times - len(answers))
	}
	return nil
}

// confirm returns the case of the first design that isn't refuted.
func (l *lead) confirm(designs []Design) (c fault.Case, questions []experiment.Question, found bool) {
	h := l.History
	// Where runs are cheap, all get their first at once.
	for _, design := range designs {
		if q := l.question(design.Intervention, true); !l.Contested() && len(h.Answers(q)) == 0 && h.Stuck(q) == "" {
			l.next = append(l.next, q)
		}
	}
	for _, design := range designs {
		q := l.question(design.Intervention, true)
		first := l.fails(q)
		if first == nil {
			continue
		}
		q.Stage = experiment.Confirm
		c = fault.Case{Experiment: h.New(*first, q)}
		without := h.Controls(q)
		if design.Sham != nil {
			c.Sham = l.question(design.Sham, true)
			c.Sham.Stage, c.Sham.Risky = experiment.Confirm, false
			c.Tally, without = experiment.Tally{Chased: h.Chased}, h.Answers(c.Sham)
		}
		// The first run isn't counted: of all that were tried, the design was chosen for it.
		c.Weigh(slices.DeleteFunc(h.Answers(q)[1:], func(a experiment.Answer) bool { return a.Cut }), without)
		questions = c.Decide(h)
		if c.Verdict != experiment.Refuted {
			return c, questions, true
		}
	}
	return c, nil, false
}
