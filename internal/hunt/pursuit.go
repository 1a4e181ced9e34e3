package hunt

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/faults/testorder"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/launch"
)

// pursuit is the chase of one failure, the target. Its methods run in sequence as a coroutine: each call of
// ask waits for the runs that one step takes.
type pursuit struct {
	*chaser
	target *aim.Target
	pkg    string
	// suite is nil if the package couldn't be built for the target.
	suite *launch.Suite
	yield func(*search) bool
	// stopped says that no more runs will be made.
	stopped bool

	own   []*search // one for each scope that was opened
	tried []string
	// found is the case that reproduces the failure. The field "where" is the search that has that case.
	found *fault.Case
	where *search
	// follows is the pursuit of an earlier failure that causes this failure, or nil.
	follows *pursuit
	// obstacle says why the target's test can't be run here, or is nil.
	obstacle error
	// broken says that the test never got as far as the failure.
	broken bool
}

// askNothing is the strategy of a step that only makes controls.
func askNothing(*fault.Review) {}

func (p *pursuit) over() bool { return p.stopped || p.found != nil }

// ask runs a strategy on a search until it has no more questions, and keeps the first confirmed case in
// p.found.
func (p *pursuit) ask(s *search, strategy func(*fault.Review)) {
	if p.stopped {
		return
	}
	s.strategy = strategy
	p.stopped = !p.yield(s)
	if c := s.confirmed(); c != nil && p.found == nil {
		p.found, p.where = c, s
	}
	s.strategy, s.review = askNothing, fault.Review{}
}

func (p *pursuit) note(s *search, what string) {
	text := what + ", " + s.scope.Name
	if p.tried == nil {
		fmt.Fprintf(p.config.Log, "chasing   %v\n", p.target)
	}
	if !slices.Contains(p.tried, text) {
		p.tried = append(p.tried, text)
		fmt.Fprintf(p.config.Log, "trying    %s: %s\n", p.target.Short(), text)
	}
}

// open returns a new search of one scope. If the target is one test, the search's runs stop once that test has
// ended. With toEnd, the first control goes on unless that test has failed.
func (p *pursuit) open(scope aim.Scope, toEnd bool) *search {
	s := newSearch(Config{Config: p.config.Config, Faults: p.config.Faults, long: math.MaxInt64}, p.suite.Package)
	s.suite, s.target, s.scope = p.suite, p.target, scope
	s.vetted, s.dir = p.vetted, p.report.Dir
	s.strategy, s.hurry, s.history.Chased = askNothing, true, true
	s.awaited = func(events []gotest.Event) bool {
		controlling := len(s.controls) == 0
		if !p.target.Single() {
			return !controlling && s.asksAll()
		}
		return slices.ContainsFunc(events, func(e gotest.Event) bool {
			return !e.Begins && p.target.Names(e.Test.Name) && (e.Failed || !controlling || !toEnd)
		})
	}
	p.own, p.searches = append(p.own, s), append(p.searches, s)
	return s
}

// asksAll reports whether every run under way has orders, and so can stop once the tests with orders have
// ended.
func (s *search) asksAll() bool {
	for _, t := range s.running {
		if len(experiment.OrdersOf(t.Asked)) == 0 {
			return false
		}
	}
	return true
}

// mostTries bounds the first controls of a scope.
const mostTries = 3

// control runs a scope with no fault. It tries again if the target or an earlier test fails, since that may be
// chance.
func (p *pursuit) control(s *search) {
	for try := range mostTries {
		if p.stopped {
			return
		}
		p.note(s, "no fault")
		s.controlsDue = 1
		p.ask(s, askNothing)
		failures := slices.DeleteFunc(s.history.Failures(), func(a experiment.Answer) bool { return a.Number != try || !s.mayBeTarget(a) && a.Frame })
		if s.hasPassed() || len(failures) == 0 {
			return
		}
		_, lost := failures[0].Lost()
		own := p.target.Names(failures[0].Test)
		if own && !lost && (try > 0 || s.buildsOnOthers()) {
			return
		}
	}
}

// chase tries to reproduce the target, beginning with the fewest tests that the target passes with.
func (p *pursuit) chase() {
	scopes := p.target.Scopes(p.suite.Package)
	explored := false
	for i, scope := range scopes {
		s := p.open(scope, i == 0)
		p.control(s)
		p.repeat(s)
		switch {
		case p.stopped:
			return
		case len(s.candidates()) == 0 && len(s.history.Failures()) == 0:
			p.obstacle = p.notHere()
			return
		case !s.hasPassed() && (explored || !s.hasFailedUnaided() || s.buildsOnOthers()):
			continue // The target depends on tests outside this scope.
		}
		if p.target.Shuffled && !s.hasFailedUnaided() && i+1 < len(scopes) {
			p.tryOrder(p.wider(s, scopes[i+1]))
		}
		p.tryWaiting(s)
		p.tryFaults(s)
		if p.over() {
			return
		}
		// A test that leans on others can fail without them just as it did in CI.
		if s.hasPassed() && s.isPlain() {
			p.tryPlain(s, scopes[i+1:])
			return
		}
		if s.hasPassed() {
			p.tryHarder(s, scopes[i+1:])
			return
		}
		explored = true
	}
	p.broken = !explored
}

// tryHarder is for a failure that no stall of a busy machine has brought back in its narrowest scope.
func (p *pursuit) tryHarder(s *search, wider []aim.Scope) {
	if s.hasFailedUnaided() {
		p.measure(s)
		return
	}
	p.tryFurther(s)
	p.tryEarlierTests(s)
	p.tryNewServers(s)
	// Longer stalls and wider scopes take turns, since each is dearer than the one before. But a failure that has come
	// now and then at one stall is likely to come at the next.
	for _, stall := range p.stalls()[1:] {
		for _, schedules := range p.rounds(s) {
			p.tryDelays(s, schedules, stall, s.before(s.candidates()))
		}
		if len(wider) > 0 && !s.followedInVain {
			p.tryCompany(p.wider(s, wider[0]))
			wider = wider[1:]
		}
	}
	p.tryCode(s, spots.Kind.Screens)
	for _, scope := range wider {
		p.tryCompany(p.wider(s, scope))
	}
}

// wider returns the search of a scope, or nil if that is of no use: the chase is over, or the
// scope has no more tests than a narrower one.
func (p *pursuit) wider(narrow *search, scope aim.Scope) *search {
	if p.over() {
		return nil
	}
	i := slices.IndexFunc(p.own, func(s *search) bool { return s.scope.Name == scope.Name })
	if i < 0 {
		i = len(p.own)
		p.control(p.open(scope, true))
	}
	s := p.own[i]
	if s == narrow || len(s.candidates()) == 0 || len(s.history.Tests()) <= len(p.own[i-1].history.Tests()) && !s.hasFailedUnaided() {
		return nil
	}
	return s
}

// tryFaults tries each sort of fault, with the stall of a busy machine. What the message points to comes first.
func (p *pursuit) tryFaults(s *search) {
	conflicted := gotest.Cause(p.target.Message) == gotest.CauseConflict || p.target.Message == "" && p.target.AtWrite()
	if conflicted {
		p.tryConflicts(s)
	}
	// The report gives the rate of a failure that comes by itself. To count it first may save the runs with delays.
	if !p.over() && s.hasFailedUnaided() && s.hasPassed() && !s.isPlain() {
		p.countUnaided(s)
	}
	for _, schedules := range p.rounds(s) {
		p.tryDelays(s, schedules, p.stalls()[0], nil)
	}
	if !conflicted && !s.mostlyFailsUnaided() {
		p.tryConflicts(s)
	}
}

// tryCompany looks for the cause in the other tests of a scope, which may be nil.
func (p *pursuit) tryCompany(s *search) {
	if s != nil && !s.hasFailedUnaided() && !p.target.Shuffled {
		p.tryEarlierTests(s)
	}
	p.tryOrder(s)
	if s != nil && p.target.Shuffled {
		p.tryEarlierTests(s)
	}
	if s != nil {
		p.measureIfUnaided(s)
	}
}

// tryEarlierTests disturbs the earlier tests that may leave objects or unfinished work to the target.
func (p *pursuit) tryEarlierTests(s *search) {
	earlier := s.before(s.candidates())
	if len(earlier) == 0 {
		return
	}
	p.tryDelays(s, lateFirst, p.stalls()[0], earlier)
	p.tryDelays(s, lateSecond, p.stalls()[0], earlier)
	p.tryConflictsIn(s, earlier, "conflicts in the tests before it")
}

func (p *pursuit) tryOrder(s *search) {
	if s == nil || p.over() {
		return
	}
	p.note(s, "the opposite order")
	p.ask(s, func(r *fault.Review) { testorder.Fault{}.Review(s.chased(0), r) })
}

// chased returns what the faults are told in a chase, which looks into the target alone, whatever a comment accepts.
func (s *search) chased(stall time.Duration) fault.Suite {
	known := s.known()
	known.MaxDelay = stall
	known.PassesOver = func(a experiment.Answer) bool { return !s.isTarget(a) }
	known.Accepted = func(experiment.Answer) bool { return false }
	known.IgnoredWrite = func(string) string { return "" }
	return known
}

// measured is how many controls give the rate of a failure that comes by itself.
const measured = 6

// measure is for a failure that comes with no fault, and that no fault was shown to have a part in.
func (p *pursuit) measure(s *search) {
	p.countUnaided(s)
	p.takeUnaided(s)
}

func (p *pursuit) countUnaided(s *search) {
	p.ask(s, func(r *fault.Review) {
		for _, c := range s.naturalTargets() {
			h, control := &s.history, experiment.Control(c.Seen.Test, nil)
			if h.Stuck(control) != "" || h.TimesAsked(control) >= 2*measured {
				continue
			}
			lacking := measured - len(h.Controls(control))
			if s.onNewServers(c) == result.NewServersUntried && s.timesAskedFresh(control) == 0 {
				fresh := control
				fresh.Fresh = true
				r.Ask(fresh)
				lacking--
			}
			r.Ask(control.Times(lacking)...)
		}
	})
}

func (p *pursuit) takeUnaided(s *search) {
	if cases := s.naturalTargets(); len(cases) > 0 && p.found == nil {
		p.found, p.where = &cases[0], s
	}
}

// naturalTargets returns the case of the commonest failure that is the target and has come with no fault, if any has.
func (s *search) naturalTargets() []fault.Case {
	var proof []experiment.Answer
	for _, seen := range s.failuresByMark() {
		seen = slices.DeleteFunc(slices.Clone(seen), func(a experiment.Answer) bool { return !s.isTarget(a) || !s.natural(a) })
		if len(seen) > len(proof) {
			proof = seen
		}
	}
	if proof == nil {
		return nil
	}
	return []fault.Case{s.naturalCase(proof)}
}

// findFollowers reproduces the failure once more, and lets the run go on, to see which of the later failures
// of the same file are its consequences.
func (p *pursuit) findFollowers(later []*pursuit) {
	later = slices.DeleteFunc(slices.Clone(later), func(other *pursuit) bool { return other.follows != nil })
	if p.found == nil || p.stopped || len(later) == 0 || p.found.Intervention.Orders == nil {
		return
	}
	scopes := p.target.Scopes(p.suite.Package)
	s := p.open(scopes[max(len(scopes)-2, 0)], true)
	s.usualWaits = p.where.usualWaits
	s.awaited = func(events []gotest.Event) bool {
		return !slices.ContainsFunc(later, func(other *pursuit) bool {
			return !slices.ContainsFunc(events, func(e gotest.Event) bool { return !e.Begins && other.target.Names(e.Test.Name) })
		})
	}
	p.own = p.own[:len(p.own)-1] // Its failures are expected, and need no mention.
	for try := 0; try < mostTries && !p.stopped; try++ {
		p.ask(s, s.askedUpTo(p.found.Intervention, try+1))
		if p.stopped {
			return
		}
		if first, failed := s.targetIn(try); failed {
			p.markFollowers(s.history.AnswersIn(try)[first.Place+1:], later)
			return
		}
	}
}

func (p *pursuit) markFollowers(answers []experiment.Answer, later []*pursuit) {
	for _, a := range answers {
		// To lose a conflict is a cause of its own.
		if _, lost := a.Lost(); a.Failure == nil || lost {
			continue
		}
		for _, other := range later {
			if other.target.Names(a.Test) && other.target.Fails(*a.Failure, nil) && other.target.SameKind(a.Failure.Message) {
				other.follows = p
			}
		}
	}
}

// askedUpTo asks a question until it has been asked so many times.
func (s *search) askedUpTo(q experiment.Question, times int) func(*fault.Review) {
	return func(r *fault.Review) {
		if s.history.TimesAsked(q) < times {
			r.Ask(q)
		}
	}
}

// stalls returns the stalls to try, the shortest first.
func (p *pursuit) stalls() []time.Duration {
	steps := []time.Duration{DefaultDelay, time.Second, ChaseDelay}
	return append(slices.DeleteFunc(steps, func(d time.Duration) bool { return d >= p.config.MaxDelay }), p.config.MaxDelay)
}
