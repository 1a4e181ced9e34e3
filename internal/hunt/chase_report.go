package hunt

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/stress"
)

// conclude completes the report, and drops the folders that it doesn't point to.
func (h *chaser) conclude() error {
	r := h.report
	r.Hunt.Trials, r.Seconds = h.finished, r.Hunt.Seconds
	if h.outOfBudget {
		r.Gaps = append(r.Gaps, fmt.Sprintf("the budget of %v ran out: raise --budget", h.budget.length))
	}
	ids, counts := map[*pursuit]string{}, map[rune]int{}
	for _, p := range h.pursuits {
		p.settle()
		if p.found == nil {
			continue
		}
		letter, f, err := p.finding()
		if err != nil {
			return err
		}
		counts[letter]++
		f.ID = string(letter) + strconv.Itoa(counts[letter])
		ids[p] = f.ID
		r.Findings = append(r.Findings, f)
	}
	for _, p := range h.pursuits {
		t := p.target
		id := ids[cmp.Or(p.follows, p)]
		r.Hunt.Chased = append(r.Hunt.Chased, stress.Chased{
			Package: p.suite.Name, Test: t.Test, Location: t.Line, Message: t.Message, Finding: id, Follows: p.follows != nil, Tried: append([]string{}, p.tried...),
		})
		if p.follows == nil {
			r.Notes = append(r.Notes, t.Notes...)
		}
		if id == "" {
			r.Gaps = append(r.Gaps, p.whyNot())
		}
		p.mentionOthers()
	}
	h.dropFolders()
	return nil
}

// settle counts the target as reproduced if it failed with no fault, even if the chase was cut short. A run of
// only some tests counts only if the target has also passed with them, since it may need the others.
func (p *pursuit) settle() {
	for _, s := range p.own {
		if s.hasPassed() || s.scope.Flags == nil {
			p.takeUnaided(s)
		}
	}
}

func (p *pursuit) finding() (letter rune, f stress.Finding, err error) {
	s, c := p.where, *p.found
	if c.Question.Fault != Conflict {
		return p.failureFinding(newNarrator(s), c)
	}
	f, err = p.conflictFinding(s, c)
	if caller := s.callerOf(c.Path); caller != "" {
		f.Callers = []string{caller}
	}
	for _, a := range c.Proof {
		if later, found := s.targetIn(a.Number); found && !s.isTarget(a) {
			p.report.Notes = add(p.report.Notes, fmt.Sprintf("%v came back only after %q had failed: see whether that failed in CI too", p.target, a.Test))
			f.Test, f.Location, f.Message = later.Test, later.Failure.Location, later.Failure.Message
		}
	}
	return 'c', f, err
}

func (p *pursuit) whyNot() string {
	switch {
	case p.absent:
		return p.notHere().Error()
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

// allAbsent returns an error if none of the tests is in the checkout.
func (h *chaser) allAbsent() (err error) {
	for _, p := range h.pursuits {
		if !p.absent {
			return nil
		}
		err = errors.Join(err, p.notHere())
	}
	return err
}

// mentionOthers lists the failures that were seen on the way, and are no finding.
func (p *pursuit) mentionOthers() {
	for i, s := range p.own {
		// If the target never passed in a scope, the scope may be too narrow, and its failures say nothing.
		if !s.hasPassed() && i < len(p.own)-1 {
			continue
		}
		for number := range s.history.Trials {
			for _, a := range s.history.AnswersIn(number) {
				p.mention(s, a)
			}
		}
	}
}

func (p *pursuit) mention(s *search, a evidence.Answer) {
	r := p.report
	if a.Failure == nil || a.Cut || a.Trial.Sequence() != nil && !s.isTarget(a) || !s.history.Counts(a) {
		return
	}
	u := stress.Unconfirmed{
		Refuted: true, Package: p.suite.Name, Test: a.Test, Location: a.Failure.Location, Message: a.Failure.Message, Log: logOf(a),
		When: "no fault touched it", Reason: cmp.Or(a.Unlike, "that is another test than the one that is chased"),
	}
	if asked, found := s.history.Asked(a); found && a.Disturbed() {
		u.Fault, u.When = asked.Fault, "it was under "+asked.Fault
	}
	if s.isTarget(a) {
		u.Refuted, u.Reason = false, "not often enough to confirm it"
	}
	for _, other := range s.history.Of(a.Test) {
		same := other.Failure != nil && other.Mark() == a.Mark()
		failures, runs := &u.ControlFailures, &u.Controls
		if other.Disturbed() {
			failures, runs = &u.Failures, &u.Trials
		}
		*runs++
		if same {
			*failures++
		}
	}
	known := p.found != nil && (s.isTarget(a) || p.found.Seen.Mark() == a.Mark() && !s.isTarget(p.found.Seen)) ||
		slices.ContainsFunc(r.Findings, func(f stress.Finding) bool { return f.Test == u.Test && f.Location == u.Location }) ||
		slices.ContainsFunc(r.Hunt.Unconfirmed, func(o stress.Unconfirmed) bool {
			return o.Test == u.Test && o.Location == u.Location && o.Reason == u.Reason
		})
	if !known {
		r.Hunt.Unconfirmed = append(r.Hunt.Unconfirmed, u)
	}
}
