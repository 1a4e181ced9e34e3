package conflict

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/stress"
)

const (
	// mostMisses is how often a path is aimed at in vain before it is called undecided.
	mostMisses = 3
	// leastRaces is how often a rival gets its chance before a path is called unguarded.
	leastRaces = 3

	retries = "it retries after a conflict"
)

// ruling is the verdict on a call path, or the questions that are still needed to reach a verdict.
type ruling struct {
	verdict   stress.SiteVerdict
	reason    string
	questions []evidence.Question
	// evidence is set if a failure has followed a conflict.
	evidence *evidence.Case
}

func undecided(reason string) ruling { return ruling{verdict: stress.SiteUndecided, reason: reason} }

func asking(h *evidence.History, q evidence.Question) ruling {
	if reason := h.Stuck(q); reason != "" {
		return undecided(reason)
	}
	r := undecided("the hunt ended before it could tell")
	r.questions = []evidence.Question{q}
	return r
}

func (s Strategy) rule(h *evidence.History, p *path) ruling {
	if reason := s.Ignored(p.Path); reason != "" {
		return ruling{verdict: stress.SiteIgnored, reason: reason}
	}
	if p.alwaysRefused && p.lost == nil {
		return ruling{verdict: stress.SiteSound, reason: "it gets a conflict in every run, and its test expects that"}
	}
	var r ruling
	var attempts, outruns []attempt
	for _, a := range p.attempts(h) {
		if a.way == outrunning {
			outruns = append(outruns, a)
		} else {
			attempts = append(attempts, a)
		}
	}
	switch {
	case p.exhausted:
		r = s.ruleOnRetries(h, p, outruns)
	case slices.ContainsFunc(attempts, func(a attempt) bool { return a.blamed != nil }):
		r = s.ruleOnFailure(h, p, attempts)
	default:
		r = s.ruleWithoutFailure(h, p, attempts)
		if r.reason == retries && p.busy {
			r = s.ruleOnRetries(h, p, outruns)
		}
	}
	if p.lost != nil && r.verdict != stress.SiteRacy && r.verdict != stress.SiteUndecided {
		r.verdict = stress.SiteUndecided
		r.reason = "its test failed on a 409 here that nobody forced, but one conflict with a rival doesn't explain that"
	}
	return r
}

func (s Strategy) ruleWithoutFailure(h *evidence.History, p *path, attempts []attempt) ruling {
	noRival := ruling{verdict: stress.SiteNoRival, reason: "nobody else writes its object"}
	force := len(p.rivals) > 0 || s.Strict || p.lost != nil
	inVain, whole := 0, false
	missed := fmt.Sprintf("the write wasn't reached in %d runs", mostMisses)
	for _, a := range attempts {
		lost, _ := a.Lost()
		switch {
		case a.write != nil && a.write.Refused != "":
			return undecided(a.write.Refused)
		case a.hidden:
			inVain++
			missed = "its test fails without any fault too, or at another write"
		case a.conflicted() && a.write.Landed:
			return ruling{verdict: stress.SiteSound, reason: retries}
		case a.conflicted() && a.write.Swallowed() && a.Trial.Part != nil:
			whole = true // A swallowed error may show only in a test that this run left out.
		case a.conflicted():
			return ruling{verdict: stress.SiteSound, reason: "the tests pass when it gets a conflict"}
		case a.write != nil && !force:
			return noRival
		case a.write == nil && lost != nil && lost.Fault != "":
			// The test ended at another write that was aimed at, which now has trials of its own.
		default:
			inVain++
		}
	}
	how := forceOnly
	switch {
	case !force && (p.Looped || !p.Exposed || inVain > 0):
		return noRival
	case inVain >= mostMisses:
		return undecided(missed)
	case !force:
		how = holdingWrite // A rival that writes late, or on a timer, may never have had the time.
	case !p.Looped && len(p.rivals) > 0 && inVain == 0:
		how = holdingRival // With no retry it is unlikely to cope, so race it and force it in one run.
	case p.Looped && len(p.rivals) > 0 && inVain > 0:
		how = holdingRival // The test may skip the write if the rival has made the same change first.
	}
	q := p.question(h, how, force)
	q.Whole = whole
	return asking(h, q)
}

// ruleOnFailure is for a path whose conflict has been followed by a failure.
func (s Strategy) ruleOnFailure(h *evidence.History, p *path, attempts []attempt) ruling {
	failed := slices.DeleteFunc(slices.Clone(attempts), func(a attempt) bool { return a.blamed == nil })
	first := failed[max(0, slices.IndexFunc(failed, func(a attempt) bool { return a.direct }))]
	c := &evidence.Case{Seen: *first.blamed, Path: p.Path}
	failed = slices.DeleteFunc(failed, func(a attempt) bool { return a.blamed.Mark() != c.Seen.Mark() })
	// The best proof is an attempt in which the rival won with flakekit's help, since that can be repeated.
	worth := func(a attempt) int {
		switch {
		case a.beaten() && a.asked:
			return 0
		case a.beaten():
			return 1
		}
		return 2
	}
	slices.SortStableFunc(failed, func(a, b attempt) int { return cmp.Compare(worth(a), worth(b)) })
	for _, a := range failed {
		c.Proof = append(c.Proof, *a.blamed)
	}
	best := failed[0]
	c.Forced, c.Natural = !best.beaten(), best.beaten() && !best.asked

	how, races := nextWay(p, attempts)
	if best.beaten() && best.asked {
		how = best.way
	}
	c.Question = p.question(h, how, true)
	c.Question.Risky = true
	if c.Seen.Test != p.in.Test {
		c.Question.Whole = true
		c.Question.Orders[c.Seen.Test] = evidence.Control(c.Seen.Test, nil).Orders[c.Seen.Test]
	}
	control := evidence.Control(c.Seen.Test, c.Question.Orders)
	c.Tally = p.weigh(h, c, first, attempts, control)

	var more evidence.Review
	more.Ask(h, c, control)
	repeated := slices.ContainsFunc(failed, func(a attempt) bool { return a.asked })
	// Whoever wrote the retry has seen the rival win, so a broken retry needs no run in which the rival wins.
	broken := c.Forced && c.Verdict == evidence.Confirmed && p.Looped && len(p.rivals) > 0 && s.Broken(p.Path)
	raceOn := c.Forced && !broken && how != forceOnly && races < leastRaces
	r := ruling{evidence: c}
	switch {
	case c.Verdict == evidence.Unknown && misses(attempts) >= 2*mostMisses:
		c.Reason = "the runs to repeat it didn't reach the write"
		r.verdict, r.reason = stress.SiteUndecided, c.Reason
	case c.Verdict == evidence.Refuted && slices.ContainsFunc(attempts, func(a attempt) bool { return a.conflicted() && a.blamed == nil && !a.hidden }):
		r.verdict, r.reason = stress.SiteSound, "the tests pass when it gets a conflict, but for chance"
	case c.Verdict == evidence.Refuted:
		r.verdict, r.reason = stress.SiteUndecided, "it fails under a conflict, but not in the same place each time"
	case c.Verdict == evidence.Unknown:
		r.verdict, r.reason = stress.SiteUndecided, cmp.Or(c.Reason, "the hunt ended before it could tell")
		r.questions = more.Questions
	case !repeated || raceOn:
		r = asking(h, c.Question)
		if len(attempts) > evidence.MostRuns {
			r = undecided("its failure on a conflict could not be brought about")
		}
		r.evidence = c
		c.Verdict = evidence.Unknown
		if r.questions == nil {
			c.Reason = r.reason
		}
	case !c.Forced:
		r.verdict, r.reason = stress.SiteRacy, "it fails when its rival wins"
	case broken:
		r.verdict, r.reason = stress.SiteRacy, "its retry can't work, and its object has a rival"
	case len(p.rivals) == 0:
		r.verdict, r.reason = stress.SiteNoRival, "it fails under a conflict, but nobody else writes its object"
	default:
		r.verdict, r.reason = stress.SiteUnguarded, "it fails under a conflict, but its rival could not be made to overlap"
	}
	if c.Verdict == evidence.Confirmed && c.Forced && !broken && !s.Strict {
		c.Verdict, c.Reason = evidence.Refuted, "only a forced conflict brings it about"
	}
	return r
}

func misses(attempts []attempt) (n int) {
	for _, a := range attempts {
		if !a.conflicted() {
			n++
		}
	}
	return n
}

// nextWay says how to let the rival win, and how often that has been tried.
func nextWay(p *path, attempts []attempt) (how way, races int) {
	hurt := false
	for _, a := range attempts {
		if a.asked && a.way != forceOnly && a.write != nil {
			races++
		}
		// Holding the rival may use up a wait that comes before the write.
		hurt = hurt || a.way == holdingRival && a.write == nil
	}
	switch {
	case len(p.rivals) == 0 && (races > 0 || !p.Exposed):
		return forceOnly, races
	case hurt || len(p.rivals) == 0:
		return holdingWrite, races
	}
	return holdingRival, races
}

func (p *path) weigh(h *evidence.History, c *evidence.Case, first attempt, attempts []attempt, control evidence.Question) evidence.Tally {
	conflicted := map[int]bool{}
	for _, a := range attempts {
		conflicted[a.Number] = a.conflicted()
	}
	with := slices.DeleteFunc(h.Of(c.Seen.Test), func(a evidence.Answer) bool { return !conflicted[a.Number] })
	without := slices.DeleteFunc(h.Controls(control), func(a evidence.Answer) bool { return conflicted[a.Number] })
	return evidence.Weigh(evidence.Tally{Direct: first.direct, Doubted: first.write.Landed, Chased: h.Chased}, c.Failure(), with, without, c.Seen.Number)
}
