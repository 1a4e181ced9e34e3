package hunt

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/conflict"
	"github.com/flakekit/flakekit/internal/faults/conflict/inside"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

func racy(name, sort string, needs ...int) fake {
	return fake{name: name, sort: sort, needs: needs, strength: 1}
}

// stalls are the faults that the fakes have something to hold for.
var stalls = []string{slowTest, watchLag, slowController}

// concluded returns the parts of the report that need no trace.
func (s *simulation) hunter() *hunter {
	return &hunter{config: Config{Faults: delays}, searches: []*search{s.search}, report: &result.Report{Hunt: &result.Hunt{}}}
}

func (s *simulation) concluded() *result.Report {
	h := s.hunter()
	h.concludeUnconfirmed()
	h.concludeCoverage()
	h.checkReach(s.search)
	h.checkAccepted(s.search)
	return h.report
}

// TestErrorRates hunts suites in which two tests fail by chance, one of which also has a race.
func TestErrorRates(t *testing.T) {
	t.Parallel()
	const suites = 200
	for _, natural := range []float64{0.1, 0.3} {
		falseFindings, found, exact, runs := 0, 0, 0, 0
		for seed := range uint64(suites) {
			race := racy("race", stalls[seed%3], int(seed/3%fakeThings))
			race.natural = natural
			chance := fake{name: "chance", natural: natural, write: &fakeWrite{retries: true, rival: "early"}}
			s := simulate(seed, chance, fake{name: "sound"}, race)
			runs += s.runs()
			for _, finding := range s.findings() {
				if !strings.HasPrefix(finding, "race "+race.sort) {
					falseFindings++
					continue
				}
				found++
				if finding == fmt.Sprintf("race %s [kind%d]", race.sort, race.needs[0]) {
					exact++
				}
			}
		}
		t.Logf("natural rate %v, %d suites: %d false findings, %d races found, %d with exactly their cause, %d runs a suite", natural, suites, falseFindings, found, exact, runs/suites)
		if 100*falseFindings >= suites || 100*found <= 95*suites {
			t.Error("want under 1% false findings, and over 95% found")
		}
	}
}

func TestRunsFollowTheDeepestQuestion(t *testing.T) {
	g := NewWithT(t)
	var many []fake
	for i := range 30 {
		many = append(many, racy(fmt.Sprint("race", i), stalls[i%3], 0), fake{name: fmt.Sprint("sound", i)})
	}
	one, all := simulate(1, many[:2]...), simulate(1, many...)
	g.Expect(all.findings()).To(HaveLen(30))
	g.Expect(all.runs()).To(Equal(one.runs()))
	g.Expect(one.runs()).To(BeNumerically("<=", 15))
	g.Expect(simulate(1, many[1]).runs()).To(Equal(controls+2*len(stalls)), "a sound suite")
}

func TestWhatIsFound(t *testing.T) {
	leftover := racy("victim", watchLag, 2)
	leftover.earlier = true
	silent := racy("silent", slowTest, 0)
	silent.silent = true
	withWrite := func(f fake) fake {
		f.write = &fakeWrite{rival: "early", overlaps: true}
		return f
	}
	inGroup := func(f fake, ordered bool) fake {
		f.group, f.ordered = "g", ordered
		return f
	}
	for name, c := range map[string]struct {
		fakes []fake
		want  []string
	}{
		"the last suspect": {[]fake{racy("a", slowController, 5)}, []string{"a slow-controller [kind5]"}},
		"two things":       {[]fake{racy("a", watchLag, 1, 4)}, []string{"a watch-lag [kind1 kind4]"}},
		"a leftover":       {[]fake{{name: "culprit"}, leftover}, []string{"victim watch-lag [kind2]"}},
		"a leftover behind another failure": {
			[]fake{{name: "culprit"}, withWrite(leftover)}, []string{"victim conflict", "victim watch-lag [kind2]"},
		},
		"no message": {[]fake{silent}, []string{"silent slow-test [kind0]"}},
		"neighbours": {[]fake{racy("a", watchLag, 0), racy("b", watchLag, 1)}, []string{"a watch-lag [kind0]", "b watch-lag [kind1]"}},
		"behind a cascade": {
			[]fake{inGroup(racy("a", watchLag, 0), false), inGroup(fake{name: "follows"}, false), inGroup(racy("b", watchLag, 0), false)},
			[]string{"a watch-lag [kind0]", "b watch-lag [kind0]"},
		},
		"in an ordered container": {
			[]fake{inGroup(racy("a", watchLag, 0), true), inGroup(racy("b", watchLag, 0), true)},
			[]string{"a watch-lag [kind0]", "b watch-lag [kind0]"},
		},
		"cured by a slow controller": {[]fake{{name: "a", natural: 1, curedBy: slowController}}, []string{"a slow-test []"}},
		"mostly failing":             {[]fake{{name: "a", natural: 0.8, curedBy: watchLag, sort: slowTest, needs: []int{0}, strength: 1}}, []string{"a slow-test []"}},
		"always failing":             {[]fake{{name: "a", natural: 1}, racy("b", slowTest, 0)}, []string{"b slow-test [kind0]"}},
	} {
		t.Run(name, func(t *testing.T) {
			g, s := NewWithT(t), simulate(1, c.fakes...)
			g.Expect(s.findings()).To(ConsistOf(c.want))
			g.Expect(s.concluded().Gaps).To(BeEmpty())
			g.Expect(s.runs()).To(BeNumerically("<=", 35))
		})
	}
}

func TestVerdictsOnWrites(t *testing.T) {
	for name, c := range map[string]struct {
		write fakeWrite
		want  result.SiteVerdict
	}{
		"no retry":                       {fakeWrite{rival: "early", overlaps: true}, result.SiteRacy},
		"a retry":                        {fakeWrite{rival: "early", overlaps: true, retries: true, loses: 0.5}, result.SiteSound},
		"it waits for its rival":         {fakeWrite{rival: "early"}, result.SiteUnguarded},
		"no rival":                       {fakeWrite{rival: "never"}, result.SiteNoRival},
		"a rival on a timer":             {fakeWrite{rival: "late", overlaps: true}, result.SiteRacy},
		"a rival that wins only unaided": {fakeWrite{rival: "late", loses: 0.9}, result.SiteRacy},
		"a retry that outlasts a burst":  {fakeWrite{rival: "early", retries: true, busy: true}, result.SiteSound},
		"a retry that runs out":          {fakeWrite{rival: "early", retries: true, busy: true, tireless: true}, result.SiteRacy},
		"it always loses":                {fakeWrite{rival: "early", loses: 1}, result.SiteRacy},
	} {
		for seed := range uint64(10) {
			s := simulate(seed, fake{name: "a", write: &c.write})
			NewWithT(t).Expect(s.review.Sites).To(HaveExactElements(HaveField("Verdict", c.want)), name)
			NewWithT(t).Expect(len(s.findings()) == 1).To(Equal(c.want == result.SiteRacy), "%s: %v", name, s.findings())
		}
	}
}

func TestAWriteThatLostAllItsRetriesIsNotSound(t *testing.T) {
	g, s := NewWithT(t), simulate(1, fake{name: "a", write: &fakeWrite{rival: "early", retries: true}})
	g.Expect(s.review.Sites).To(HaveExactElements(HaveField("Verdict", result.SiteSound)))
	exhausted := s.outcome(fake{name: "a", write: &fakeWrite{loses: 1}}, probe.Order{}, nil)
	exhausted.Writes[0].Retries = 4
	s.history.Add(&experiment.Trial{Outcomes: []trace.Outcome{exhausted}})
	g.Expect(s.reconsider()).To(Succeed())
	g.Expect(s.review.Sites).To(HaveExactElements(And(HaveField("Verdict", result.SiteUndecided), HaveField("Reason", ContainSubstring("nobody forced")))))
}

// Wherever a hunt ends, each failure that it has seen is in the report, and what is open is a gap.
func TestNoFailureIsDropped(t *testing.T) {
	g := NewWithT(t)
	weak := racy("weak", slowController, 3)
	weak.strength = 0.6
	fakes := []fake{{name: "chance", natural: 0.1}, weak, {name: "follows", natural: 0.05}, racy("race", watchLag, 1)}
	for seed := range uint64(60) {
		s := simulateUpTo(controls+int(seed), seed, Config{Faults: delays, MaxDelay: DefaultDelay}, fakes...)
		r := s.concluded()
		for _, seen := range s.failuresByMark() {
			test := seen[0].Test
			found := slices.ContainsFunc(s.findings(), func(f string) bool { return strings.HasPrefix(f, test+" ") })
			listed := slices.ContainsFunc(r.Hunt.Unconfirmed, func(u result.Unconfirmed) bool { return u.Test == test })
			g.Expect(found || listed || slices.ContainsFunc(s.naturalCases(), func(c fault.Case) bool { return c.Seen.Test == test })).To(BeTrue(), "%s, with seed %d", test, seed)
		}
		if len(s.review.Questions) > 0 {
			g.Expect(r.Gaps).NotTo(BeEmpty(), "seed %d", seed)
		}
	}
}

func TestCoverage(t *testing.T) {
	g, r := NewWithT(t), simulate(1, fake{name: "reached"}, fake{name: "unit", idle: true}, fake{name: "skips", skips: true}).concluded()
	g.Expect(r.Hunt.Coverage).To(HaveExactElements(
		result.Coverage{Package: "fakes", Test: "reached", Reached: stalls},
		result.Coverage{Package: "fakes", Test: "unit"},
		result.Coverage{Package: "fakes", Test: "skips", Missed: stalls, Reason: "the test didn't run to its end"}))
	g.Expect(r.Gaps).To(ConsistOf(HaveSuffix("should have reached and didn't: 1")))
	g.Expect(simulate(1, fake{name: "unit", idle: true}).runs()).To(Equal(controls))
}

func TestTheJournalIsAllTheState(t *testing.T) {
	g, config := NewWithT(t), Config{Faults: delays, MaxDelay: time.Second}
	s := simulateUpTo(12, 1, config, racy("a", watchLag, 3), fake{name: "b", write: &fakeWrite{rival: "early", overlaps: true}})
	var journal bytes.Buffer
	for _, trial := range s.history.Trials {
		g.Expect(json.NewEncoder(&journal).Encode(trial)).To(Succeed())
	}
	again := newSearch(config, s.pkg)
	for lines := json.NewDecoder(&journal); lines.More(); {
		var trial experiment.Trial
		g.Expect(lines.Decode(&trial)).To(Succeed())
		again.history.Add(&trial)
	}
	g.Expect(again.reconsider()).To(Succeed())
	g.Expect(again.review.Questions).To(And(Not(BeEmpty()), Equal(s.review.Questions)))
}

func TestAHuntEndsThoughATestWithSeveralWritesIsNeverReached(t *testing.T) {
	g, s := NewWithT(t), simulate(1, fake{name: "a", skips: true, idle: true, twice: true, write: &fakeWrite{rival: "early"}})
	g.Expect(s.runs()).To(BeNumerically("<", 10))
	g.Expect(s.review.Sites).To(And(HaveLen(2), HaveEach(HaveField("Verdict", result.SiteUndecided))))
}

func TestFailuresAfterTheControlsAreNoPass(t *testing.T) {
	failing := func(location string) trace.Outcome {
		return trace.Outcome{Test: "a", Failure: &gotest.Failure{Location: location, Message: "wrong"}}
	}
	raced := failing("a:7")
	raced.Writes = []trace.Write{{Path: "a:2", Fault: probe.Race, Landed: true, Gap: trace.NoRival}}
	racing := experiment.Question{Fault: conflict.Name, Test: "a", Orders: map[string]probe.Order{"a": {Act: inside.Act(inside.Target{Path: "a:2", Races: 1})}}}
	for name, trial := range map[string]*experiment.Trial{
		"with no fault":                    {Outcomes: []trace.Outcome{failing("a:7")}},
		"in a part of the suite":           {Part: []string{"-test.run=a"}, Outcomes: []trace.Outcome{failing("a:7")}},
		"at the line of an unguarded site": {Outcomes: []trace.Outcome{failing("a:2")}},
		"while a write waited":             {Asked: []experiment.Question{racing}, Outcomes: []trace.Outcome{raced}},
	} {
		g, s := NewWithT(t), simulate(1, fake{name: "a", idle: true, write: &fakeWrite{rival: "early"}})
		g.Expect(s.concluded().Gaps).To(BeEmpty())
		s.history.Add(trial)
		g.Expect(s.reconsider()).To(Succeed())
		if trial.Part == nil && trial.Asked == nil {
			g.Expect(s.naturalCases()).To(HaveExactElements(HaveField("Tally.With.Failures", 1)), name)
			continue
		}
		g.Expect(s.naturalCases()).To(BeEmpty(), name)
		g.Expect(s.concluded()).To(And(HaveField("Gaps", Not(BeEmpty())), HaveField("Hunt.Unconfirmed", HaveExactElements(HaveField("Refuted", false)))), name)
	}
}

func TestOneFailureUnderADelayIsNoPass(t *testing.T) {
	for _, cut := range []bool{false, true} {
		g, s := NewWithT(t), simulate(1, fake{name: "a"})
		order := probe.Order{Hold: holding(probe.AtEvent)}
		order.Stall = DefaultDelay
		once := s.outcome(fake{name: "a", sort: watchLag, needs: []int{0}, strength: 1}, order, nil)
		once.Cut = cut
		asked := experiment.Question{Fault: watchLag, Test: "a", Orders: map[string]probe.Order{"a": order}}
		s.history.Add(&experiment.Trial{Asked: []experiment.Question{asked}, Outcomes: []trace.Outcome{once}})
		s.hunt(1000)
		// A wait that flakekit has ended early might yet have succeeded.
		g.Expect(s.concluded().Hunt.Unconfirmed).To(HaveExactElements(HaveField("Refuted", cut)))
		g.Expect(len(s.concluded().Gaps) == 0).To(Equal(cut))
	}
}

func TestA409IsNoCascadeOfItsNeighbour(t *testing.T) {
	g, s := NewWithT(t), simulate(1, fake{name: "x"}, fake{name: "a", write: &fakeWrite{rival: "never"}})
	lost := s.outcome(fake{name: "a", write: &fakeWrite{loses: 1}}, probe.Order{}, nil)
	s.history.Add(&experiment.Trial{Outcomes: []trace.Outcome{{Test: "x", Failure: &gotest.Failure{}}, lost}})
	g.Expect(s.reconsider()).To(Succeed())
	g.Expect(s.review.Sites).To(HaveExactElements(HaveField("Verdict", result.SiteUndecided)))
}

func TestAWeakRaceThatCameTwiceIsNoPass(t *testing.T) {
	weak := racy("weak", watchLag, 0)
	weak.strength = 0.3
	for seed := range uint64(40) {
		s := simulate(seed, weak)
		if len(s.history.Failures()) > 1 && len(s.findings()) == 0 {
			NewWithT(t).Expect(s.concluded().Gaps).NotTo(BeEmpty(), "seed %d", seed)
		}
	}
}

func TestInAHurryConfirmingDoesNotWaitForNarrowing(t *testing.T) {
	var h experiment.History
	narrowing := experiment.Question{Stage: experiment.Narrow, Test: "a", Orders: map[string]probe.Order{"a": {Hold: holding(probe.AtEvent)}}}
	wanted, running := []experiment.Question{narrowing, experiment.Control("b", nil)}, []experiment.Question{narrowing}
	g := NewWithT(t)
	g.Expect(h.Pack(wanted, running, false)).To(BeEmpty())
	g.Expect(h.Pack(wanted, running, true)).To(Equal(wanted[1:]))
}

func TestAFailureIsConfirmedBeforeItsTestIsScreenedForMore(t *testing.T) {
	first, s := 0, simulate(1, racy("a", slowTest, 0))
	for s.history.Trials[first].Outcomes[0].Failure == nil {
		first++
	}
	// The runs that were under way when it was seen are screens.
	next := s.history.Trials[first+width].Asked[0]
	NewWithT(t).Expect(next).To(And(HaveField("Fault", slowTest), HaveField("Stage", Not(Equal(experiment.Screen)))))
}

func TestATestThatFailsByChanceGetsOnlyItsShare(t *testing.T) {
	g, limited := NewWithT(t), 0
	for seed := range uint64(20) {
		s := newSimulation(seed, Config{Faults: delays, MaxDelay: DefaultDelay}, fake{name: "chance", natural: 0.4}, fake{name: "sound"}, racy("race", watchLag, 3))
		s.forChance = time.Second
		s.hunt(1000)
		g.Expect(s.findings()).To(ContainElement("race watch-lag [kind3]"))
		forChance := slices.DeleteFunc(slices.Clone(s.history.Trials), func(t *experiment.Trial) bool { return !isForChance(t) })
		g.Expect(len(forChance)).To(BeNumerically("<", experiment.MostRuns+width))
		g.Expect(s.review.Questions).To(BeEmpty())
		if slices.ContainsFunc(s.concluded().Hunt.Unconfirmed, func(u result.Unconfirmed) bool { return strings.Contains(u.Reason, "their share") }) {
			limited++
		}
	}
	g.Expect(limited).NotTo(BeZero())
}

func TestTheForecastIsRevised(t *testing.T) {
	var log strings.Builder
	g, s := NewWithT(t), simulateUpTo(controls, 1, Config{Faults: delays, MaxDelay: DefaultDelay}, fake{name: "a"})
	h := s.hunter()
	h.config.Log, h.budget = &log, budget{length: time.Hour, began: time.Now()}
	h.report.Load.RunSeconds = 3
	h.beginForecast()
	g.Expect(log.String()).To(HavePrefix("expecting about 9 more runs, and 9s in all"))

	h.finished += sideBySide
	h.forecast.began = h.forecast.began.Add(-time.Hour)
	h.reviseForecast()
	g.Expect(log.String()).To(ContainSubstring("more than the budget"))
	g.Expect(h.timeLeft()).To(BeZero())
}

func TestATestIsScreenedRightAfterTheOneBeforeIt(t *testing.T) {
	for seed := range uint64(20) {
		s := simulate(seed, fake{name: "before"}, racy("a", slowTest, 0))
		for _, trial := range s.history.Trials {
			orders := experiment.OrdersOf(trial.Asked)
			if asked, _ := s.history.Asked(s.history.AnswersIn(slices.Index(s.history.Trials, trial))[1]); asked.Fault != "" && asked.Stage == experiment.Screen {
				NewWithT(t).Expect(orders["before"].Schedule).To(Equal(orders["a"].Schedule))
			}
		}
	}
}
