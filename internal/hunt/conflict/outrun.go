package conflict

import (
	"cmp"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/stress"
)

func (p *path) outrunQuestion(stall time.Duration) evidence.Question {
	order := fault.Order{Targets: []fault.Target{{Path: p.Path, N: p.N, Outrun: stall}}, Patient: true}
	return evidence.Question{Fault: Fault, Stage: evidence.Confirm, Test: p.in.Test, Orders: map[string]fault.Order{p.in.Test: order}, Risky: p.exhausted}
}

// ruleOnRetries is for a path whose retry is right, beside a rival that may beat it every time.
func (s Strategy) ruleOnRetries(h *evidence.History, p *path, outruns []attempt) ruling {
	q := p.outrunQuestion(s.MaxDelay)
	reached := slices.DeleteFunc(slices.Clone(outruns), func(a attempt) bool { return a.write == nil })
	exhausted := func(a attempt) bool { return a.direct && a.write.Exhausted() }
	first := slices.IndexFunc(reached, exhausted)
	switch {
	case len(outruns)-len(reached) >= mostMisses:
		return undecided("it retries, but the runs beside its busy rival didn't reach the write")
	case first < 0 && (len(reached) == 0 || p.exhausted && len(reached) < leastRaces):
		return asking(h, q)
	case first < 0:
		return ruling{verdict: stress.SiteSound, reason: retries}
	}

	c := &evidence.Case{Seen: reached[first].Answer, Question: q, Path: p.Path, Tally: evidence.Tally{Direct: true, Chased: h.Chased}}
	for _, a := range reached {
		c.Tally.AddWith(exhausted(a))
		if exhausted(a) {
			c.Proof = append(c.Proof, a.Answer)
		}
	}
	var more evidence.Review
	more.Ask(h, c, evidence.Control(q.Test, nil))
	r := ruling{verdict: stress.SiteUndecided, questions: more.Questions, evidence: c}
	switch c.Verdict {
	case evidence.Confirmed:
		r.verdict, r.reason = stress.SiteRacy, "it retries, but its rival can win every attempt"
	case evidence.Refuted:
		r.reason = "it retries, but its rival has won every attempt now and then"
	default:
		r.reason = cmp.Or(c.Reason, "the hunt ended before it could tell")
	}
	return r
}
