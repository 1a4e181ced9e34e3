package hunt

import (
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/slowcontroller"
	"github.com/flakekit/flakekit/internal/faults/slowstart"
	"github.com/flakekit/flakekit/internal/faults/slowtest"
	"github.com/flakekit/flakekit/internal/faults/watchlag"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// round is a set of schedules that a chase tries at the same time.
type round []delay.Schedule

var (
	lateFirst  = round{slowcontroller.Forward, watchlag.Forward}
	lateSecond = round{slowcontroller.Backward, watchlag.Backward}
	pauses     = round{slowtest.AfterWrites, slowtest.InWaits}
	starts     = round{slowstart.Everything, slowstart.Controllers}
)

// rounds returns the rounds to try, the likeliest for the target's message first.
func (p *pursuit) rounds(s *search) []round {
	usual := []round{lateFirst, lateSecond, pauses, starts}
	switch gotest.Cause(p.target.Message) {
	case gotest.CauseWebhook, gotest.CauseCache, gotest.CauseRefused, gotest.CauseNoKind:
		return slices.Insert(usual, 0, round{slowstart.Everything})
	case gotest.CauseExists, gotest.CauseConflict:
		return slices.Insert(usual, 0, round{watchlag.Forward})
	}
	// A test that fails by itself is mostly too slow for its controller, and passes only if the controller is
	// slowed.
	if s.hasFailedUnaided() && !s.hasPassed() {
		return slices.Insert(usual, 0, pauses)
	}
	return usual
}

// tryDelays runs the target, and the given earlier tests, under a round's schedules.
func (p *pursuit) tryDelays(s *search, schedules round, stall time.Duration, earlier []string) {
	if p.over() || s.followedInVain && s.hasFailedUnaided() || s.mostlyFailsUnaided() {
		return
	}
	tests, before := slices.Concat(earlier, s.candidates()), len(s.history.Trials)
	noted := map[string]bool{}
	h := &s.history
	p.ask(s, func(r *fault.Review) {
		delay.Search{Suite: s.chased(stall), Schedules: schedules}.Screen(r)
		// Once the failure has come, a schedule that didn't reach the test needs no second try.
		seen := slices.ContainsFunc(h.Failures(), func(a experiment.Answer) bool { return a.Number >= before && s.isTarget(a) && h.Counts(a) })
		r.Questions = slices.DeleteFunc(r.Questions, func(q experiment.Question) bool {
			applies := slices.ContainsFunc(r.Reaches, func(reach fault.Reach) bool {
				return reach.Applies && reach.Schedule == q.Order().Schedule && slices.Contains(tests, reach.Test)
			})
			return !applies || !slices.Contains(tests, q.Test) || seen && h.TimesAsked(q) > 0
		})
		for _, q := range r.Questions {
			if !noted[q.Fault] {
				noted[q.Fault] = true
				p.note(s, fmt.Sprintf("%s of %v", q.Fault, stall))
			}
		}
	})
	p.spareFailed(s, before)
	p.followLeads(s, stall)
}

// tryFurther tries the further screens of the target's tests, a few at a time, until one brings the failure back.
func (p *pursuit) tryFurther(s *search) {
	const atATime = 3
	stall := p.stalls()[0]
	for !p.over() {
		var left []experiment.Question
		for _, test := range s.candidates() {
			left = append(left, delay.Search{Suite: s.chased(stall)}.Further(test, watchlag.Backward)...)
		}
		if len(left) == 0 {
			return
		}
		p.note(s, "each watched kind last")
		p.ask(s, func(r *fault.Review) {
			for _, q := range left[:min(len(left), atATime)] {
				s.askedUpTo(q, 1)(r)
			}
		})
		p.followLeads(s, stall)
	}
}

// spareFailed is for a target that, from trial number since on, has failed only after an earlier test's
// failure, and so doesn't count. It runs the same schedule again, on just the target and the tests between the
// two.
func (p *pursuit) spareFailed(s *search, since int) {
	failures := slices.DeleteFunc(s.history.Failures(), func(a experiment.Answer) bool { return a.Number < since || !s.isTarget(a) })
	if len(failures) == 0 || slices.ContainsFunc(failures, s.history.Counts) {
		return
	}
	a, orders := failures[0], experiment.OrdersOf(failures[0].Trial.Asked)
	tests := []string{a.Test}
	for _, o := range slices.Backward(a.Trial.Outcomes[:a.Place]) {
		if o.Failure != nil || orders[o.Test].At != orders[a.Test].At {
			break
		}
		tests = slices.Insert(tests, 0, o.Test)
	}
	if asked, _ := s.history.Asked(a); asked.Order().At != "" {
		p.ask(s, s.askedUpTo(delay.Across(asked, tests), 1))
	}
}

// mostFollowing bounds the runs that followLeads spends at one stall.
const mostFollowing = 14

// followLeads narrows and confirms the target's leads: its failures under a schedule. A failure that then
// comes only now and then is left for a longer stall.
func (p *pursuit) followLeads(s *search, stall time.Duration) {
	if p.over() {
		return
	}
	stalls, before, followed := p.stalls(), len(s.history.Trials), false
	step := slices.Index(stalls, stall)
	// More of a stall doesn't help to tell a failure from chance.
	last := step == len(stalls)-1 || s.hasFailedUnaided()
	known := s.chased(stall)
	known.PassesOver = func(a experiment.Answer) bool { return !s.isTarget(a) || a.Number < s.spent }
	p.ask(s, func(r *fault.Review) {
		delay.Search{Suite: known, Schedules: delay.SchedulesOf(known.Faults)}.Follow(r)
		followed = followed || len(r.Cases) > 0
		narrowing := slices.ContainsFunc(r.Questions, func(q experiment.Question) bool { return q.Stage == experiment.Narrow })
		unsteady := slices.ContainsFunc(r.Cases, func(c fault.Case) bool { return c.Tally.With.Runs > c.Tally.With.Failures })
		if unsteady && !narrowing && !last || len(s.history.Trials)-before >= mostFollowing || s.mostlyFailsUnaided() {
			r.Questions = nil
		}
	})
	if p.found != nil {
		p.shorten(s, stall, slices.Concat([]time.Duration{0}, stalls)[step])
	}
	if followed {
		s.spent, s.followedInVain = len(s.history.Trials), p.found == nil
	}
}

// shorten tries stalls between enough, which brought the failure back, and tooShort. The trace mostly shows
// how much of a stall was needed, but not when a hold lasted for the whole stall.
func (p *pursuit) shorten(s *search, enough, tooShort time.Duration) {
	c := p.found
	if _, needed := delay.HeldFor(c.Proof[0], c.Intervention); needed < enough*9/10 || delay.IsAgainstCure(*c) {
		return
	}
	const steps = 3
	for step := range time.Duration(steps - 1) {
		stall := (tooShort + (enough-tooShort)*(steps-1-step)/steps).Round(shortestStep(enough))
		q := delay.WithStall(c.Intervention, stall)
		p.ask(s, s.askedUpTo(q, 1))
		if !slices.ContainsFunc(s.history.Answers(q), s.isTarget) {
			return
		}
		c.Least = stall
	}
}

func shortestStep(stall time.Duration) time.Duration { return min(100*time.Millisecond, stall/10) }
