package hunt

import (
	"slices"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
)

// This file sees to it that warm servers cause no finding of their own.

func (s *search) hasLeased() bool {
	return slices.ContainsFunc(s.history.Trials, func(t *experiment.Trial) bool { return t.Warm })
}

// askNewServers gives those to the first trial that helps to confirm a failure, which saves a run for the purpose. When
// all else has been asked, each finding that only warm ones have shown gets one more trial.
func (s *search) askNewServers(r *fault.Review) {
	if !s.hasLeased() {
		return
	}
	for _, c := range r.Cases {
		first := slices.IndexFunc(r.Questions, func(q experiment.Question) bool { return q.Stage == experiment.Confirm && q.Repeats(c.Intervention) })
		if c.IsOpen() && first >= 0 && s.timesAskedFresh(c.Intervention) == 0 {
			r.Questions[first].Fresh = true
		}
	}
	if slices.ContainsFunc(r.Questions, func(q experiment.Question) bool { return !q.Optional }) {
		return
	}
	findings := r.Cases
	if s.target == nil {
		findings = slices.Concat(findings, s.naturalCases())
	}
	for _, c := range findings {
		q := repeating(c)
		q.Fresh = true
		q.Whole = q.Whole || !slices.ContainsFunc(c.Proof, func(a experiment.Answer) bool { return a.Trial.Part != nil })
		if c.Verdict == experiment.Confirmed && s.onNewServers(c) == result.NewServersUntried && s.timesAskedFresh(q) < mostFresh && !s.config.accepted.Has(s.keyOf(c)) {
			r.Ask(q)
		}
	}
}

// repeating returns the question that brings a case's failure back.
func repeating(c fault.Case) experiment.Question {
	if c.Intervention.Fault == result.NoFault {
		return experiment.Control(c.Seen.Test, nil)
	}
	return c.Intervention
}

// mostFresh is how often a question gets new servers, if those runs give no answer to it.
const mostFresh = 2

func (s *search) timesAskedFresh(q experiment.Question) (times int) {
	for _, number := range s.history.TrialsOf(q) {
		if !s.history.Trials[number].Warm {
			times++
		}
	}
	return times
}

// onNewServers says what those have shown of a confirmed case. It returns "" if no run had warm ones.
func (s *search) onNewServers(c fault.Case) result.NewServers {
	if !s.hasLeased() {
		return ""
	}
	answers := slices.DeleteFunc(slices.Concat(c.Proof, s.history.Answers(repeating(c))), func(a experiment.Answer) bool { return a.Trial.Warm || a.Cut })
	switch {
	case slices.ContainsFunc(answers, func(a experiment.Answer) bool { return a.FailedLike(c.Failure()) }):
		return result.NewServersFail
	case slices.ContainsFunc(answers, func(a experiment.Answer) bool { return a.Failure == nil }):
		return result.NewServersPass
	}
	return result.NewServersUntried
}

// tryNewServers is for a failure that may need a server which is slow for its first seconds.
func (p *pursuit) tryNewServers(warm *search) {
	if p.over() || !warm.hasLeased() {
		return
	}
	scope := warm.scope
	scope.Name += ", on new servers"
	s := p.open(scope, false)
	s.fresh = true
	p.control(s)
	if s.hasPassed() && !p.stopped {
		s.controlsDue = mostTries - 1
		p.ask(s, askNothing)
	}
	if s.hasFailedUnaided() {
		p.measure(s)
		return
	}
	p.own = p.own[:len(p.own)-1] // The others are in the order of their scopes.
}
