package explain

import (
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// world plays a recorded test. A run is the recorded passing one if its orders cure the test, and else the failing one.
type world struct {
	in    Input
	cures func(probe.Enforcement) bool
	// byItself says that the finding has no fault. Then only late writes fail the test, unless it always fails.
	byItself, always bool

	history experiment.History
	runs    map[*experiment.Trial]*trace.Run
}

// delay returns the question under which the failing run was recorded.
func (w *world) delay() experiment.Question {
	test := w.in.Failure.Test.Name
	q := experiment.Question{Fault: "delay", Test: test, Orders: map[string]probe.Order{}}
	at := probe.AtWrite
	if i := slices.IndexFunc(w.in.Failing.Records, is(probe.Held)); i >= 0 {
		at = w.in.Failing.Records[i].Holdable
	}
	for _, test := range append(w.in.Earlier, test) {
		q.Orders[test] = probe.Order{Hold: probe.Hold{Schedule: probe.Schedule{At: at}, Stall: time.Second}}
	}
	return q
}

func (w *world) play(q experiment.Question) experiment.Answer {
	run := w.in.Failing
	for _, order := range q.Orders {
		if order.At == "" && !w.always || w.cures(order.Enforce) || w.byItself && order.At.PausesTest() {
			run = w.withStops(q)
		}
	}
	t := &experiment.Trial{Asked: []experiment.Question{q}, Outcomes: run.Outcomes()}
	w.history.Add(t)
	w.runs[t] = run
	answers := w.history.Answers(q)
	return answers[len(answers)-1]
}

// withStops returns the passing run. Each stop takes in all that has happened by the end of its move.
func (w *world) withStops(q experiment.Question) *trace.Run {
	run := &trace.Run{Records: slices.Clone(w.in.Passing.Records), Events: w.in.Passing.Events}
	moves := compare(w.in).passing.moves
	for test, order := range q.Orders {
		for _, stop := range order.Enforce.Stops {
			i := slices.IndexFunc(moves, func(m *move) bool { return m.name.test == test && m.id == stop.Move })
			r := &probe.Record{What: probe.Stopped, During: test, Frames: moves[i].record().Frames, Start: moves[0].start, End: moves[i].end}
			if stop.After {
				r.Start, r.End = moves[i].end, moves[min(i+1, len(moves)-1)].end
			}
			run.Records = slices.Insert(run.Records, 1, r)
		}
	}
	return run
}

// explain returns what an inquiry comes to, and how many runs that takes.
func (w *world) explain(t *testing.T) (r Result, runs int) {
	w.runs = map[*experiment.Trial]*trace.Run{}
	delay := w.delay()
	q := &Inquiry{
		History: &w.history, Code: w.in.Code, Fault: delay, TraceOf: func(a experiment.Answer) (*trace.Run, error) { return w.runs[a.Trial], nil },
		Passing: []experiment.Answer{w.play(experiment.Control(delay.Test, nil))}, Failing: []experiment.Answer{w.play(delay), w.play(delay), w.play(delay)},
	}
	if w.always {
		control := experiment.Control(delay.Test, nil)
		q.Passing, q.Failing = nil, []experiment.Answer{w.play(control), w.play(control)}
	}
	if w.byItself {
		paused := delay.With(func(o *probe.Order) { o.At = probe.AtTestWrite })
		q.Fault, q.Amplifiers = experiment.Question{Fault: result.NoFault, Test: delay.Test}, []experiment.Question{paused, delay}
	}
	for g := NewWithT(t); ; {
		r, questions, err := q.Review()
		g.Expect(err).NotTo(HaveOccurred())
		if len(questions) == 0 {
			return r, runs
		}
		g.Expect(r).To(And(HaveField("Cause", notKnown), HaveField("Advice", "")))
		g.Expect(runs).To(BeNumerically("<", 30))
		for _, question := range questions {
			w.play(question)
			runs++
		}
	}
}

// stopAt is cured by a wait before the test's move of some verb, which is "" for a wait, if that waits for anything.
func stopAt(verb string) func(probe.Enforcement) bool {
	return func(e probe.Enforcement) bool {
		return slices.ContainsFunc(e.Stops, func(s probe.Stop) bool { return s.Verb == verb && !s.After && s.Until != probe.Until{} })
	}
}

func yieldOf(at probe.Point) func(probe.Enforcement) bool {
	return func(e probe.Enforcement) bool { return e.Yield.At == at }
}

var orders = []struct {
	name  string
	cures func(probe.Enforcement) bool
	cause result.Cause
}{
	{"TestSleepsForTheController", stopAt("get"), result.CauseEarlyAssertion},
	{"TestReportedStatusIsOld", stopAt("get"), result.CauseEarlyAssertion},
	{"TestCauseEarlyAction", stopAt("delete"), result.CauseEarlyAction},
	{"TestCauseTightTimeout", stopAt(""), result.CauseTightTimeout},
	{"TestCauseTightTimeout", func(e probe.Enforcement) bool { return e.Extension.By > 0 }, result.CauseTightTimeout},
	{"TestCauseLeftover-second", stopAt("create"), result.CauseLeftover},
	{"TestHopesToBeFirst", yieldOf(probe.AtEvent), result.CauseMissedState},
	{"TestReportedPhaseIsMissed", yieldOf(probe.AtWrite), result.CauseMissedState},
}

func TestTheOrderThatCuresIsTheCause(t *testing.T) {
	for _, o := range orders {
		t.Run(o.name, func(t *testing.T) {
			g := NewWithT(t)
			r, runs := (&world{in: recorded(t, o.name), cures: o.cures}).explain(t)
			g.Expect(r.Diagnosis).To(And(
				HaveField("Cause", o.cause), HaveField("Proof", result.ProofIntervention), HaveField("Blame", result.BlameTest),
				HaveField("At", MatchRegexp(`_test\.go:\d+$`)), HaveField("Why", ContainSubstring("had to come first"))))
			g.Expect(r.Advice).NotTo(Or(BeEmpty(), ContainSubstring("drop")))
			g.Expect(runs).To(BeNumerically("<=", 8))
		})
	}
}

func TestWithoutProofThereIsNoCause(t *testing.T) {
	for _, o := range orders {
		passes := 0
		for name, cures := range map[string]func(probe.Enforcement) bool{
			"nothing cures it": func(probe.Enforcement) bool { return false },
			"it passes twice by chance": func(e probe.Enforcement) bool {
				if o.cures(e) {
					passes++
				}
				return o.cures(e) && passes <= 2
			},
			"a stop that waits for nothing cures it too": func(e probe.Enforcement) bool { return len(e.Stops) > 0 },
		} {
			t.Run(o.name+": "+name, func(t *testing.T) {
				r, _ := (&world{in: recorded(t, o.name), cures: cures}).explain(t)
				NewWithT(t).Expect(r).To(And(HaveField("Cause", notKnown), HaveField("Advice", ""), HaveField("Proof", BeEmpty()), HaveField("Waits", BeEmpty())))
			})
		}
	}
}

func TestWhatTheTraceShowsTakesNoRun(t *testing.T) {
	for _, name := range []string{"TestNoRetry", "TestReportedFinalizerIsLost", "TestControllerCountsFromItsCache", "TestCauseCacheNotStarted"} {
		// A wait may hide an operator's bug, and is then not its cause.
		r, runs := (&world{in: recorded(t, name), cures: func(e probe.Enforcement) bool { return len(e.Stops) > 0 }}).explain(t)
		NewWithT(t).Expect(r.Proof).To(Equal(result.ProofTrace), name)
		NewWithT(t).Expect(runs).To(BeZero(), name)
	}
}

func TestAFailureWithNoFaultGetsADelay(t *testing.T) {
	w := &world{in: recorded(t, "TestCauseEarlyAction"), cures: stopAt("delete"), byItself: true}
	r, _ := w.explain(t)
	g := NewWithT(t)
	g.Expect(r).To(And(HaveField("Cause", result.CauseEarlyAction), HaveField("Amplified", experiment.Count{Failures: 3, Runs: 3})))
	g.Expect(r.Amplifier.Orders).To(Equal(w.delay().Orders))
	g.Expect(w.history.Failures()).To(HaveLen(3), "an inquiry's runs are evidence of nothing else")
}

func TestAFailureThatAlwaysComesNeedsNoDelay(t *testing.T) {
	in := recorded(t, "TestCauseEarlyAction")
	nothingLate(&in)
	r, _ := (&world{in: in, cures: stopAt("delete"), byItself: true, always: true}).explain(t)
	NewWithT(t).Expect(r).To(And(HaveField("Cause", result.CauseEarlyAction), HaveField("Amplified", BeZero())))
}

func TestAWriteThatAPassingRunLacksIsNotAwaited(t *testing.T) {
	// about copies a record for an object that the test creates first, and doesn't use again.
	about := func(run *trace.Run, chosen which) *probe.Record {
		r := *run.Records[slices.IndexFunc(run.Records, chosen)]
		r.Name, r.UID = "bystander", "bystander"
		r.Frames = []call.Frame{{At: "bystander.go:1"}}
		return &r
	}
	for _, passingHasIt := range []bool{true, false} {
		in := recorded(t, "TestCauseEarlyAction")
		for _, run := range []*trace.Run{in.Failing, in.Passing} {
			first := slices.IndexFunc(run.Records, func(r *probe.Record) bool { return byTest(r) && r.Verb == call.Create })
			run.Records = slices.Insert(run.Records, first, about(run, func(r *probe.Record) bool { return r == run.Records[first] }))
		}
		cured := &trace.Run{Events: in.Passing.Events}
		cured.Records = slices.Insert(slices.Clone(in.Passing.Records), slices.IndexFunc(in.Passing.Records, controllerWrite), about(in.Passing, controllerWrite))
		if passingHasIt {
			in.Passing = cured
		}
		c, story := compare(in), newStory(cured, []string{in.Failure.Test.Name})
		deletes := slices.IndexFunc(c.failing.moves, func(m *move) bool { return m.write() != nil && m.write().Verb == call.Delete })
		p := &pair{comparison: c, place: place{move: c.failing.moves[deletes]}, cured: story, from: story.moves[1].end, to: story.moves[deletes].start}
		var names []string
		for _, w := range p.writes() {
			names = append(names, w.Name)
		}
		NewWithT(t).Expect(names).To(ContainElement(p.write().Name))
		NewWithT(t).Expect(slices.Contains(names, "bystander")).To(Equal(passingHasIt))
	}
}
