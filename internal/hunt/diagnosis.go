package hunt

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults"
	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/run/instrument"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/internal/trial"
)

// subject is what tells one finding's inquiry from another's.
type subject struct {
	experiment.Mark
	fault, write string
}

func subjectOf(c fault.Case) subject { return subject{c.Seen.Mark(), c.Intervention.Fault, c.Write} }

// inquire asks what it takes to explain a hunt's findings. A failure that comes by itself waits until the faults are
// done with its test, since one of them may yet take it.
func (s *search) inquire(r *fault.Review) error {
	busy := func(c fault.Case) bool {
		return slices.ContainsFunc(r.Questions, func(q experiment.Question) bool { return q.Test == c.Seen.Test })
	}
	for _, c := range slices.Concat(r.Cases, slices.DeleteFunc(s.naturalCases(), busy)) {
		if c.Verdict != experiment.Confirmed || c.Seen.Frame && c.Intervention.Fault == result.NoFault || s.config.accepted.Has(s.keyOf(c)) {
			continue
		}
		_, questions, err := s.explanation(c)
		if err != nil {
			return err
		}
		r.Ask(questions...)
	}
	return nil
}

// explain makes the runs that it takes to explain the failure that a chase has reproduced.
func (p *pursuit) explain() {
	if p.found == nil {
		return
	}
	s, noted := p.where, false
	p.ask(s, func(r *fault.Review) {
		// An error comes again when the finding is made.
		_, r.Questions, _ = s.explanation(*p.found)
		if len(r.Questions) > 0 && !noted {
			noted = true
			p.note(s, "other orders, to find the cause")
		}
	})
}

// tryWaiting is for a target that has failed in each run so far. If a wait cures it, then it needs neither a fault nor
// the tests that were left out.
func (p *pursuit) tryWaiting(s *search) {
	if p.over() || s.hasPassed() || len(s.naturalTargets()) == 0 {
		return
	}
	if _, lost := s.naturalTargets()[0].Seen.Lost(); lost {
		return
	}
	s.controlsDue = max(mostTries-len(s.controls), 0)
	p.ask(s, askNothing)
	if s.hasPassed() {
		return
	}
	c := s.naturalTargets()[0]
	p.found, p.where = &c, s
	p.explain()
	if !p.isCured() {
		p.found, p.where = nil, nil
		delete(s.inquiries, subjectOf(c))
	}
}

// isCured reports whether an order has been shown to make the failure go that the pursuit has found.
func (p *pursuit) isCured() bool {
	explained, _, _ := p.where.explanation(*p.found)
	return explained.Proof == result.ProofIntervention
}

// explanation returns a confirmed case's cause, or else the questions that it still takes to find that.
func (s *search) explanation(c fault.Case) (explain.Result, []experiment.Question, error) {
	own, explains := faults.Named(c.Intervention.Fault).(fault.Explainer)
	if !explains {
		return s.inquiryOf(c).Review()
	}
	if plain, err := s.inquiryOf(c).Plain(); err != nil || plain.Cause != result.CauseUnknown {
		return plain, nil, err
	}
	explained, questions := own.Explain(s.known(), c)
	return explained, questions, nil
}

// declared returns the line of a spec or a top-level Go test, or "".
func (s *search) declared(test string) string {
	for _, a := range s.history.Firsts(test) {
		if i := slices.IndexFunc(a.Trial.Events, func(e gotest.Event) bool { return e.Test.Name == test && e.IsSpec() }); i >= 0 {
			return a.Trial.Events[i].Test.Declared
		}
	}
	function, _, _ := strings.Cut(test, "/")
	return s.code.Declaration(s.pkg.Dir, function)
}

// inquiryOf returns a confirmed case's. It goes by the runs that the case had when it was first asked for.
func (s *search) inquiryOf(c fault.Case) *explain.Inquiry {
	key := subjectOf(c)
	if q := s.inquiries[key]; q != nil && q.Fault.Repeats(c.Intervention) && (len(q.Passing) > 0 || len(s.passes(c)) == 0) {
		return q
	}
	s.inquiries[key] = &explain.Inquiry{
		History: &s.history, TraceOf: s.traceOf, Code: s.code, Compared: s.config.compared,
		Fault: c.Intervention, Failing: c.Proof, Passing: s.passes(c), Polluter: s.polluter(c), Amplifiers: s.amplifiers(c),
	}
	return s.inquiries[key]
}

// amplifiers returns the delays that may make a case's failure come every time. That takes a test which can pass, and a
// failure that needs nothing but a rival to be first.
func (s *search) amplifiers(c fault.Case) []experiment.Question {
	if c.Intervention.Fault != result.NoFault && c.Write == "" || len(s.passes(c)) == 0 || c.Seen.Frame {
		return nil
	}
	known := s.known()
	known.MaxDelay = min(max(known.MaxDelay, DefaultDelay), ChaseDelay)
	return delay.Search{Suite: known, Schedules: slices.Concat(lateFirst, pauses, lateSecond)}.Amplifiers(c.Seen)
}

// passes returns answers in which a case's test passed: with no fault, if it ever has.
func (s *search) passes(c fault.Case) []experiment.Answer {
	failed := func(a experiment.Answer) bool { return a.Failure != nil }
	for _, answers := range [][]experiment.Answer{
		slices.Clone(c.Passes),
		s.history.Controls(experiment.Control(c.Seen.Test, c.Intervention.Orders)),
		s.history.Of(c.Seen.Test),
	} {
		answers = slices.DeleteFunc(answers, failed)
		if len(answers) > 0 {
			return answers
		}
	}
	return nil
}

func (s *search) polluter(c fault.Case) gotest.Test {
	if c.Polluter == "" {
		return gotest.Test{}
	}
	return gotest.Test{Name: c.Polluter, Declared: s.declared(c.Polluter)}
}

// traceOf returns the run that an answer is from.
func (s *search) traceOf(a experiment.Answer) (*trace.Run, error) {
	if run := s.controlRuns[a.Trial]; run != nil {
		return run, nil
	}
	run, err := trial.ReadTrace(filepath.Join(s.dir, a.Trial.Folder, instrument.TraceFile))
	run.Events = a.Trial.Events
	if a.Trial.First && err == nil {
		s.controlRuns[a.Trial] = run
	}
	return run, err
}
