// Package spots is what the faults share that act at points in Go code. It screens each test with acts at many spots at
// once. A failure is then narrowed to the fewest spots that bring it back, and confirmed with an act that a real machine
// can produce.
package spots

import (
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// Kind is all that is particular to one such fault's search.
type Kind interface {
	About() fault.About
	// Screens returns the acts to try on a test. Further are for one that is known to fail, and that those haven't failed.
	Screens(s fault.Suite, test Surveyed) []probe.Act
	Further(s fault.Suite, test Surveyed) []probe.Act
	// Only returns an act that is like another, but for just some spots.
	Only(act probe.Act, spots []probe.Spot) probe.Act
	// Designs returns those that may confirm a failure, the likeliest first.
	Designs(s fault.Suite, n Needed) []Design
	// Excuses says why a failure is not to be looked into, or returns "".
	Excuses(s fault.Suite, a experiment.Answer) string
}

// Fallback is a Kind that has designs for a failure which narrowing has led nowhere.
type Fallback interface {
	// Fallbacks takes a suspect for each spot of the run that had the failure, and the acts for those.
	Fallbacks(s fault.Suite, suspects []trace.Suspect, acts Acts) []Design
}

// Surveyed is what the first controls show of a test.
type Surveyed struct {
	Name     string
	Reached  []probe.Spot
	Holdable trace.Holdable
	Parallel bool
	Frame    bool
	// ByItself is how often it fails with no fault, in all runs so far.
	ByItself float64
}

// Families returns those of the goroutines that work for it.
func (t Surveyed) Families() (families []string) {
	for _, spot := range t.Reached {
		if !slices.Contains(families, spot.Family) {
			families = append(families, spot.Family)
		}
	}
	return families
}

// Needed is what a failure has been narrowed to.
type Needed struct {
	// Acts are by test, and Suspects those of a run in which they have brought the failure about, the latest first.
	Acts     Acts
	Suspects []trace.Suspect
	// Sequel is as in that run's trace.Outcome.
	Sequel []trace.Passage
	// Spots counts the spots that the Acts are for.
	Spots int
	// Spec says that the failing test is one.
	Spec bool
}

// Acts are by test.
type Acts map[string]probe.Act

// Design is an intervention and its sham. With no Sham, that is a control.
type Design struct{ Intervention, Sham Acts }

// Act returns one for a fault. Its run goes on to the end, since a goroutine that it has held up may yet panic.
func Act[Settings any](name string, settings Settings) probe.Act {
	act := probe.NewAct(name, settings)
	act.InCode, act.Lasts = true, true
	return act
}

// Search hunts a suite with one Kind.
type Search struct {
	fault.Suite
	Kind
}

// Review is a hunt's whole search.
func (s Search) Review(r *fault.Review) {
	s.Follow(r)
	for _, test := range s.History.Tests() {
		surveyed := s.Survey(test)
		s.Screen(r, test, s.Screens(s.Suite, surveyed))
		if surveyed.ByItself > 0 && !s.Sends(test) && !s.hasFinding(r, test) {
			s.ask(r, test, s.Further(s.Suite, surveyed), true)
		}
	}
}

// Survey returns what is known of a test.
func (s Search) Survey(test string) Surveyed {
	t := Surveyed{Name: test, ByItself: s.byItself(test)}
	seen := map[probe.Spot]bool{}
	for _, a := range s.History.Firsts(test) {
		t.Holdable, t.Parallel, t.Frame = append(t.Holdable, a.Holdable...), t.Parallel || a.Parallel != "", a.Frame
		for _, spot := range a.Reached {
			if !seen[spot] {
				seen[spot] = true
				t.Reached = append(t.Reached, spot)
			}
		}
	}
	return t
}

// byItself returns the rate of the first failure that a test has had with no fault. It is 0 for one that always fails.
func (s Search) byItself(test string) float64 {
	answers := s.History.Of(test)
	first := slices.IndexFunc(answers, func(a experiment.Answer) bool { return a.Failure != nil && !a.Disturbed() && !s.PassesOver(a) })
	if first < 0 || s.History.AlwaysFails(test) {
		return 0
	}
	return s.History.ByItself(answers[first]).Rate()
}

func (s Search) hasFinding(r *fault.Review, test string) bool {
	return slices.ContainsFunc(r.Cases, func(c fault.Case) bool { return c.Seen.Test == test && c.Verdict == experiment.Confirmed })
}

// Screen asks a test under each of some acts, and says how far that has got.
func (s Search) Screen(r *fault.Review, test string, acts []probe.Act) {
	if len(acts) == 0 {
		return
	}
	open, reason := s.ask(r, test, acts, false)
	r.Reaches = append(r.Reaches, fault.Reach{Test: test, Fault: s.About().Name, Applies: true, Reached: !open && reason == "", Reason: reason})
}

// ask reports whether any of the acts is still to be tried, and why one can't be.
func (s Search) ask(r *fault.Review, test string, acts []probe.Act, optional bool) (open bool, reason string) {
	h := s.History
	for _, act := range acts {
		q := experiment.Question{Fault: s.About().Name, Test: test, Orders: map[string]probe.Order{test: {Act: act}}, Optional: optional}
		q.Risky = slices.ContainsFunc(h.Firsts(test), func(a experiment.Answer) bool { return a.Frame })
		switch {
		case len(h.Answers(q)) > 0, s.repeatsALead(q), optional && !s.HasTimeToSpare:
		case h.Stuck(q) != "":
			reason = h.Stuck(q)
		default:
			open = true
			r.Ask(q)
		}
	}
	return open, reason
}

// repeatsALead reports whether a screen has failed its test just as it has an earlier sibling. The cases of a table mostly
// fail together, and then don't count.
func (s Search) repeatsALead(q experiment.Question) bool {
	return slices.ContainsFunc(s.History.TrialsOf(q), func(number int) bool {
		answers := s.History.AnswersIn(number)
		own := slices.IndexFunc(answers, func(a experiment.Answer) bool { return a.Test == q.Test && a.Failure != nil })
		return own > 0 && slices.ContainsFunc(answers[:own], func(a experiment.Answer) bool { return a.IsTwinOf(answers[own]) })
	})
}
