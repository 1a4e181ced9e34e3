package hunt

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/code/aim"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/result"
)

// conclude completes the report, and drops the folders that it doesn't point to.
func (h *chaser) conclude() error {
	r := h.report
	r.Hunt.Trials, r.Seconds = h.finished, r.Hunt.Seconds
	if h.outOfBudget {
		r.Gaps = append(r.Gaps, fmt.Sprintf("the budget of %v ran out: raise --budget", h.budget.length))
	}
	ids := map[*pursuit]string{}
	for _, p := range h.pursuits {
		p.settle()
		if p.found == nil {
			continue
		}
		f, err := p.finding()
		if err != nil {
			return err
		}
		p.noteUntried()
		r.Findings = append(r.Findings, f)
		number(r.Findings)
		ids[p] = r.Findings[len(r.Findings)-1].ID
	}
	for _, p := range h.pursuits {
		t := p.target
		id := ids[cmp.Or(p.follows, p)]
		r.Hunt.Chased = append(r.Hunt.Chased, result.Chased{
			Package: p.pkg, Test: t.Test, Location: t.Line, Message: t.Message, Finding: id, Follows: p.follows != nil, Tried: append([]string{}, p.tried...),
		})
		if p.follows == nil && p.obstacle == nil {
			r.Notes = append(r.Notes, t.Notes...)
		}
		if id == "" {
			r.Gaps = append(r.Gaps, p.whyNot())
		}
		for _, seen := range p.sightings() {
			p.mention(seen.search, seen.Answer)
		}
	}
	h.dropFolders()
	return nil
}

// settle counts the target as reproduced if it failed with no fault, even if the chase was cut short.
func (p *pursuit) settle() {
	for _, s := range slices.Backward(p.own) {
		if !p.lacksOthers(s) {
			p.takeUnaided(s)
		}
	}
}

// lacksOthers reports whether a search's failures seem to come from leaving tests out: the target has never passed
// in its scope, and has either passed in a wider one or works on objects that it didn't create.
func (p *pursuit) lacksOthers(s *search) bool {
	if s.hasPassed() || s.scope.Flags == nil {
		return false
	}
	wider := p.own[slices.Index(p.own, s)+1:]
	return p.own[0].buildsOnOthers() || slices.ContainsFunc(wider, (*search).hasPassed)
}

// noteUntried tells of a failure that came in every run of a part of the suite, if no run of all of it has shown the same.
func (p *pursuit) noteUntried() {
	if s := p.where; p.found.Intervention.Fault == result.NoFault && !s.hasPassed() && s.scope.Flags != nil && !p.isCured() {
		p.report.Notes = append(p.report.Notes, fmt.Sprintf("%v never passed %s, and was not seen to fail with the whole package: it may need other tests before it", p.target, s.scope.Name))
	}
}

func (p *pursuit) finding() (result.Finding, error) {
	s, c := p.where, *p.found
	f, err := s.finding(c)
	if c.Write == "" {
		if err == nil && f.Site == f.Location && f.Callers == nil {
			f.Callers, err = s.callersOfHelper(c.Proof[0])
		}
		return f, err
	}
	if caller := s.callerOf(c.Write); caller != "" {
		f.Callers = []string{caller}
	}
	for _, a := range c.Proof {
		if later, found := s.targetIn(a.Number); found && !s.isTarget(a) {
			p.report.Notes = add(p.report.Notes, fmt.Sprintf("%v came back only after %q had failed: see whether that failed in CI too", p.target, a.Test))
			f.Test, f.Location, f.Message = later.Test, later.Failure.Location, later.Failure.Message
		}
	}
	return f, err
}

// callersOfHelper returns the test's own line for a failure that is reported in a shared helper, or else nil.
func (s *search) callersOfHelper(a experiment.Answer) ([]string, error) {
	inTestFile := func(line string) bool { return strings.Contains(line, "_test.go:") }
	if inTestFile(a.Failure.Location) {
		return nil, nil
	}
	run, err := s.traceOf(a)
	lines := run.FailedThrough(a.Test)
	if i := slices.IndexFunc(lines, inTestFile); i >= 0 {
		return lines[i : i+1], err
	}
	return nil, err
}

func (p *pursuit) whyNot() string {
	switch {
	case p.obstacle != nil:
		return fmt.Sprintf("%v can't be chased: %v", p.target, p.obstacle)
	case p.cameBack():
		return fmt.Sprintf("%v came back, but was not confirmed", p.target)
	case p.broken:
		return fmt.Sprintf("%v can't be chased: here its test fails in another way, or doesn't get to run, even with no fault", p.target)
	case len(p.own) == 0:
		return fmt.Sprintf("%v was not chased: the chase ended first", p.target)
	}
	return fmt.Sprintf("%v was not reproduced", p.target)
}

func (p *pursuit) notHere() error {
	if p.target.Test == "" {
		return fmt.Errorf("no test around %s ran: it is skipped here", p.target.Line)
	}
	return fmt.Errorf("the log names a test that isn't here: %s has no %q, or skips it. Check out the commit that CI ran", p.suite.Name, p.target.Test)
}

// refusal returns an error if none of the targets' tests can be run. notes are of the log's other failures.
func (h *chaser) refusal(notes []string) error {
	var reasons []string
	for _, p := range h.pursuits {
		if p.obstacle == nil {
			return nil
		}
		reasons = add(reasons, p.obstacle.Error())
	}
	return aim.Refusal(append(reasons, notes...))
}

// sighting is a failure that was seen on the way.
type sighting struct {
	*search
	experiment.Answer
}

// sightings returns the failures that say something about their tests. Both the verdict on the target and the lines
// below it come from these.
func (p *pursuit) sightings() (all []sighting) {
	for i, s := range p.own {
		// If the target never passed in a scope, the scope may be too narrow, and a wider one says more.
		if !s.hasPassed() && slices.ContainsFunc(p.own[i+1:], func(wider *search) bool { return len(wider.candidates()) > 0 }) {
			continue
		}
		for number := range s.history.Trials {
			for _, a := range s.history.AnswersIn(number) {
				if a.Failure != nil && !a.Cut && !a.Explains() && (a.Trial.Sequence() == nil || s.isTarget(a)) && s.history.Counts(a) {
					all = append(all, sighting{s, a})
				}
			}
		}
	}
	return all
}

// cameBack reports whether the target's own failure was seen.
func (p *pursuit) cameBack() bool {
	return slices.ContainsFunc(p.sightings(), func(seen sighting) bool { return seen.isTarget(seen.Answer) })
}

func (p *pursuit) whyUnconfirmed(s *search, a experiment.Answer) string {
	switch {
	case p.lacksOthers(s):
		return "it was run " + s.scope.Name + ", and seems to need what other tests create"
	case !a.Disturbed() && a.Trial.Sequence() == nil:
		return "only after faults in the tests before it, and not often enough to confirm that"
	}
	return "not often enough to confirm it"
}

// mention lists a failure that was seen on the way, unless it is a finding.
func (p *pursuit) mention(s *search, a experiment.Answer) {
	r := p.report
	u := result.Unconfirmed{
		Refuted: true, Package: p.pkg, Test: a.Test, Location: a.Failure.Location, Message: a.Failure.Message, Log: logOf(a),
		When: "no fault touched it", Reason: cmp.Or(a.Unlike, "that is another test than the one that is chased"),
	}
	if asked, found := s.history.Asked(a); found && a.Disturbed() {
		u.Fault, u.When = asked.Fault, "it was under "+asked.Fault
	}
	if s.isTarget(a) {
		u.Refuted, u.Reason = false, p.whyUnconfirmed(s, a)
	}
	for _, other := range s.history.Of(a.Test) {
		same := other.Failure != nil && other.Mark() == a.Mark() && other.Unlike == a.Unlike
		failures, runs := &u.ControlFailures, &u.Controls
		if other.Disturbed() {
			failures, runs = &u.Failures, &u.Trials
		}
		*runs += max(other.Trial.Repeats, 1)
		if same {
			*failures++
		}
	}
	known := p.found != nil && (s.isTarget(a) || p.found.Seen.Mark() == a.Mark() && !s.isTarget(p.found.Seen)) ||
		slices.ContainsFunc(r.Findings, func(f result.Finding) bool { return f.Test == u.Test && f.Location == u.Location }) ||
		slices.ContainsFunc(r.Hunt.Unconfirmed, func(o result.Unconfirmed) bool {
			return o.Test == u.Test && o.Location == u.Location && o.Reason == u.Reason
		})
	if !known {
		r.Hunt.Unconfirmed = append(r.Hunt.Unconfirmed, u)
	}
}
