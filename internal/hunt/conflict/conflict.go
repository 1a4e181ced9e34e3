// Package conflict is the strategy that finds a test's writes which can lose to a rival.
//
// Each call path through which a test writes with a resourceVersion gets two questions. Does it cope with a
// conflict? And can it really lose? For the second, the rival's writes are held until the test has read, and
// the test's write until the rival has written. A path that copes, beside a busy rival, gets a third question:
// can it lose every attempt?
package conflict

import (
	"cmp"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/hunt/evidence"
	"github.com/flakekit/flakekit/internal/trace"
	"github.com/flakekit/flakekit/stress"
)

// Fault is the name of the fault of a competing write.
const Fault = "conflict"

const (
	// rivalStall is the longest that a rival is held: a pause that a busy CI machine can produce.
	rivalStall = 2500 * time.Millisecond
	// mostRaces is how many of a path's writes in a row may wait for a rival.
	mostRaces = 3
)

// Strategy hunts for conflicts.
type Strategy struct {
	// Strict makes a finding of every write that can't cope, even with no rival.
	Strict bool
	// MaxDelay is the stall that the attempts of one retried write may share.
	MaxDelay time.Duration
	// Ignored returns the reason for which the user has accepted a call path, or "".
	Ignored func(path string) string
	// Site returns the line that a call path is put down to.
	Site func(path string) string
	// Broken reports whether the source shows that the retry around a call path's write can't work.
	Broken func(path string) bool
}

// path is one chain of calls through which tests write. A helper's line can be sound for one
// caller and racy for another, so questions are asked of paths, and verdicts given to lines.
type path struct {
	// Write is the occurrence that questions aim at. The field "in" is the answer that has that occurrence.
	trace.Write
	in     evidence.Answer
	rivals []string
	// alwaysRefused is set if it gets a 409 in every control, and its test passes.
	alwaysRefused bool
	// lost is a failure on a 409 that nobody forced.
	lost *evidence.Answer
	// busy is set if the path's rival has been seen to write often, and exhausted if the rival has beaten
	// every retry.
	busy, exhausted bool
}

// Review implements evidence.Strategy.
func (s Strategy) Review(h *evidence.History, r *evidence.Review) {
	paths := findPaths(h)
	rulings := make([]ruling, len(paths))
	proven := map[string]bool{}
	for i, p := range paths {
		rulings[i] = s.rule(h, p)
		if rulings[i].verdict == stress.SiteRacy {
			proven[s.Site(p.Path)] = true
		}
	}
	// A test's paths that have never failed are all tried in one go.
	together := map[string]int{}
	for i, p := range paths {
		ruled := rulings[i]
		site := evidence.Site{Path: p.Path, Verdict: ruled.verdict, Reason: ruled.reason, Rivals: p.rivals}
		if p.lost != nil {
			mark := p.lost.Mark()
			site.Lost = &mark
		}
		r.Sites = append(r.Sites, site)
		if ruled.evidence != nil {
			r.Cases = append(r.Cases, *ruled.evidence)
		}
		at, shared := together[p.in.Test]
		switch {
		case len(ruled.questions) == 0:
		case ruled.evidence != nil:
			r.Questions = append(r.Questions, ruled.questions...)
		case proven[s.Site(p.Path)]: // One proof is enough for a helper's line.
		case shared:
			r.Questions[at] = merge(r.Questions[at], ruled.questions[0])
		default:
			together[p.in.Test] = len(r.Questions)
			r.Questions = append(r.Questions, ruled.questions[0])
		}
	}
}

// findPaths returns the paths in the order of first use. Rivals are learnt from every run,
// since a rival that writes late may show only when the test is slow.
func findPaths(h *evidence.History) (paths []*path) {
	byKey := map[string]*path{}
	for _, test := range h.Tests() {
		for _, a := range h.Of(test) {
			lost, direct := a.Lost()
			for i, w := range a.Writes {
				p := byKey[w.Path]
				if p == nil {
					p = &path{Write: w, in: a, alwaysRefused: a.Trial.First}
					byKey[w.Path] = p
					paths = append(paths, p)
				}
				for _, rival := range w.Rivals {
					if !slices.Contains(p.rivals, rival) {
						p.rivals = append(p.rivals, rival)
					}
				}
				if a.Trial.First && (!w.Conflicted || w.Landed || a.Failure != nil) {
					p.alwaysRefused = false
				}
				p.busy = p.busy || w.Busy
				p.exhausted = p.exhausted || w.Exhausted() && direct && lost == &a.Writes[i]
				p.consider(w, a, direct && lost == &a.Writes[i] && w.Fault != fault.Force)
			}
		}
	}
	return paths
}

// consider aims at the occurrence that first lost, or else at the one that came nearest to a
// rival. Later runs change the aim only for a loss, or if there was no rival before.
func (p *path) consider(w trace.Write, a evidence.Answer, lost bool) {
	round := func(a evidence.Answer) int {
		if a.Trial.First {
			return -1
		}
		return a.Number
	}
	switch {
	case lost && (p.lost == nil || a.Number < p.lost.Number):
		p.lost = &a
		if w.Fault != "" && a.Test == p.in.Test {
			return // It was aimed at.
		}
	case p.lost != nil || w.Gap == trace.NoRival:
		return
	case p.Gap != trace.NoRival && cmp.Or(round(a)-round(p.in), cmp.Compare(w.Gap, p.Gap)) >= 0:
		return
	}
	p.Write, p.in = w, a
}

// way is a manner of bringing a conflict about. A way that holds writes may still force the conflict if no
// rival wins.
type way int

const (
	forceOnly    way = iota
	holdingRival     // hold the rival's write and the test's
	holdingWrite     // hold only the test's write
	outrunning       // let the rival win at every attempt
)

func wayOf(q evidence.Question, target fault.Target) way {
	switch {
	case target.Outrun > 0:
		return outrunning
	case target.Races == 0:
		return forceOnly
	case q.Orders[q.Test].Hold != "":
		return holdingRival
	}
	return holdingWrite
}

func (p *path) question(h *evidence.History, how way, force bool) evidence.Question {
	target := fault.Target{Path: p.Path, N: p.N, Force: force}
	if how != forceOnly {
		target.Races = 1
	}
	for _, w := range p.in.Writes {
		if how != forceOnly && len(p.rivals) > 0 && w.Path == p.Path {
			target.Races = max(target.Races, min(w.N-p.N+1, mostRaces))
		}
	}
	q := evidence.Question{Fault: Fault, Stage: evidence.Confirm, Test: p.in.Test, Orders: map[string]fault.Order{}, Risky: force && !p.Looped}
	var order fault.Order
	if how == holdingRival {
		order = fault.Order{Hold: fault.SlowController, Stall: rivalStall, Only: []fault.Scope{{Resource: p.Resource}}}
		earlier := p.in.Trial.Outcomes[:p.in.Place]
		since := slices.IndexFunc(earlier, func(o trace.Outcome) bool { return o.Test == p.Since })
		if since >= 0 && h.Lean(p.Since, p.in.Test) && !slices.ContainsFunc(earlier[since:], func(o trace.Outcome) bool { return breaksIfHeld(h, o.Test) }) {
			for _, o := range earlier[since:] {
				q.Orders[o.Test] = order
				order.Inherits = true
			}
		}
	}
	order.Targets, order.Patient = []fault.Target{target}, true
	q.Orders[q.Test] = order
	return q
}

// breaksIfHeld reports whether a test has failed again and again, and never passed, while a rival was held for
// a later test's sake. Such a test has a flake of its own, which would hide the later test's flake.
func breaksIfHeld(h *evidence.History, test string) bool {
	failures := 0
	for _, a := range h.Of(test) {
		held := slices.ContainsFunc(a.Trial.Asked, func(q evidence.Question) bool {
			return q.Fault == Fault && q.Test != test && q.Orders[test].Hold != ""
		})
		if held && a.Failure == nil {
			return false
		}
		if held {
			failures++
		}
	}
	return failures >= 2
}

// Aim returns the orders for each try at letting a rival beat a write, or else forcing a conflict on it. The
// history must have a single trial, in which the test made the write. If the target has an Outrun, the orders
// keep it.
func Aim(h *evidence.History, test string, target fault.Target) (ways []map[string]fault.Order) {
	for _, a := range h.Of(test) {
		for _, w := range a.Writes {
			if w.Path != target.Path || w.N != target.N {
				continue
			}
			p := &path{Write: w, in: a, rivals: w.Rivals}
			for _, how := range []way{holdingRival, holdingRival, holdingWrite} {
				q := p.question(h, how, true)
				if target.Outrun > 0 {
					q = p.outrunQuestion(target.Outrun)
				}
				ways = append(ways, q.Orders)
			}
		}
	}
	return ways
}

// merge combines two questions about the same test into one.
func merge(a, b evidence.Question) evidence.Question {
	a.Risky, a.Whole = a.Risky || b.Risky, a.Whole || b.Whole
	for test, more := range b.Orders {
		order := a.Orders[test]
		order.Hold, order.Stall = cmp.Or(order.Hold, more.Hold), max(order.Stall, more.Stall)
		order.Inherits, order.Patient = order.Inherits || more.Inherits, order.Patient || more.Patient
		order.Targets = slices.Concat(order.Targets, more.Targets)
		for _, scope := range more.Only {
			if !slices.Contains(order.Only, scope) {
				order.Only = append(slices.Clip(order.Only), scope)
			}
		}
		a.Orders[test] = order
	}
	return a
}
