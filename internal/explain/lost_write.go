package explain

import (
	"cmp"
	"fmt"
	"net/http"
	"slices"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// lostWrite: a write of the test's own got a conflict. What followed tells unretried-write,
// broken-retry, exhausted-retry and stale-read apart.
func lostWrite(c *comparison) *finding {
	attempts := c.conflictedAttempts()
	if attempts == nil {
		return nil
	}
	first, last := attempts[0], attempts[len(attempts)-1]
	read, reread := c.readFor(first), c.readFor(last)
	f := &finding{cause: result.CauseBrokenRetry, blame: result.BlameTest, at: c.Code.Sender(first.Frames), shown: c.conflictSteps(attempts), complete: true}
	write := c.code(first, f.at)
	fresh := "get the " + c.kind(first) + " again"
	if call := c.Code.CallAt(first, f.at); call.Client != "" {
		fresh = fmt.Sprintf("get `%s` again with `%s.Get`", call.Object, call.Client)
	}
	refetched := reread != nil && reread.Start.After(first.End)

	switch {
	case last.Succeeded():
		f.why = fmt.Sprintf("the retry of the %s lands, but the test fails only when it is needed: the second attempt doesn't make the change that the first would have", c.request(first))
		f.advice = fmt.Sprintf("inside the retry around %s, read first and then make the change, once, on what was read", write)
	case len(attempts) > 1 && last.Lock != attempts[len(attempts)-2].Lock:
		f.cause, f.at = result.CauseExhaustedRetry, c.Code.Site(first.Frames)
		f.why = fmt.Sprintf("the retry reads again each time, but its rival changes %s so often that it won all %d attempts", c.object(first), len(attempts))
		f.advice = fmt.Sprintf("replace %s and its retry with a merge patch of only the fields to change, which names no resourceVersion and so can't conflict", c.code(first, f.at))
	case len(attempts) > 1 && refetched && reread.What == probe.Cached && c.failing.missedBy(reread) != nil, len(attempts) == 1 && c.behindItself(read):
		f = c.staleCopy(cmp.Or(reread, read), last)
	case len(attempts) > 1 && refetched:
		f.why = fmt.Sprintf("the retry reads %s again, but all %d attempts send the old copy, at version %s", c.object(first), len(attempts), first.Lock)
		f.advice = fmt.Sprintf("make the change on the object that %s returns, and pass that one to %s", c.codeAt(reread), write)
	case len(attempts) > 1:
		f.why = fmt.Sprintf("the retry doesn't read %s again, so all %d attempts send version %s", c.object(first), len(attempts), first.Lock)
		f.advice = fmt.Sprintf("inside the retry, before %s: %s, and then make the change", write, fresh)
	case !first.Looped && c.isGivenToAWait(first):
		f.why = fmt.Sprintf("the wait is given the result of one %s, and not a function that makes it, so nothing tries again", c.request(first))
		f.advice = fmt.Sprintf("give the wait a function: %s, make the change, and return the error of %s", fresh, write)
	case first.Looped && c.abortedItsWait(first):
		f.why = fmt.Sprintf("the %s is inside a wait, but its first error fails the whole test", c.request(first))
		f.advice = fmt.Sprintf("hand the error of %s to the wait: assert with the polled function's own `g Gomega`, or return it", write)
	case first.Looped:
		f.why = fmt.Sprintf("the %s is inside a retry, which ends after its 409 as if that were no conflict", c.request(first))
		f.advice = fmt.Sprintf("make the retry go round again when %s gets a conflict: return its error as it is to `RetryOnConflict`, or report \"not done\" to a wait", write)
	default:
		f.cause, f.at = result.CauseUnretriedWrite, c.Code.Site(first.Frames)
		f.why = fmt.Sprintf("%s changed after the test had read it, and nothing retries the %s", c.object(first), action(first))
		if read != nil && read.What != probe.Cached && len(read.Frames) > 0 && c.Code.CallAt(first, f.at).Client == "" {
			fresh = "repeat " + c.code(read, c.Code.Site(read.Frames))
		}
		backoff := "retry.DefaultRetry"
		if read != nil && read.What == probe.Cached {
			backoff = "wait.Backoff{Steps: 50, Duration: 100 * time.Millisecond}" // A cache needs longer than the default's 40 ms.
		}
		f.advice = fmt.Sprintf("inside `retry.RetryOnConflict(%s, func() error { … })`: %s, make the change, and return the error of %s", backoff, fresh, c.code(first, f.at))
	}
	return f
}

// conflictedAttempts returns the test's write whose conflict the failure follows from, with its retries.
func (c *comparison) conflictedAttempts() []*probe.Record {
	type occurrence struct {
		test, path string
		n          int
	}
	var all [][]*probe.Record
	index := map[occurrence]int{}
	for _, w := range c.failing.writes {
		if w.Caller != call.ByTest || w.Lock == "" || !slices.Contains(c.failing.tests, w.During) || w.Start.After(c.failing.failedAt) {
			continue
		}
		key := occurrence{w.During, w.Path(), w.N}
		if i, retry := index[key]; retry {
			all[i] = append(all[i], w)
		} else if w.Code == http.StatusConflict {
			index[key] = len(all)
			all = append(all, []*probe.Record{w})
		}
	}
	var landed []*probe.Record
	for _, attempts := range slices.Backward(all) {
		first, last := attempts[0], attempts[len(attempts)-1]
		aimedAt := first.Fault != ""
		direct := gotest.Cause(c.Failure.Message) == gotest.CauseConflict || c.check != nil && slices.Contains(c.check.requests, last)
		switch {
		case last.Code == http.StatusConflict && (aimedAt || direct || c.passing != nil && c.landsWhenPassing(first)):
			return attempts
		case last.Succeeded() && aimedAt && landed == nil:
			landed = attempts
		}
	}
	return landed
}

func (c *comparison) landsWhenPassing(w *probe.Record) bool {
	lands := func(s *story) (n int) {
		for _, other := range s.writes {
			if lineOf(other) == lineOf(w) && other.Succeeded() {
				n++
			}
		}
		return n
	}
	return lands(c.passing) > lands(c.failing)
}

// readFor returns the test's last read of a write's object before it, or nil.
func (c *comparison) readFor(w *probe.Record) (read *probe.Record) {
	for _, m := range c.failing.moves {
		for _, r := range m.requests {
			if r.Reads() && covers(r, w) && r.Start.Before(w.Start) {
				read = r
			}
		}
	}
	return read
}

// behindItself reports whether a read came from a cache that lacked the test's own write.
func (c *comparison) behindItself(read *probe.Record) bool {
	if read == nil || read.What != probe.Cached {
		return false
	}
	e := c.failing.missedBy(read)
	return e != nil && e.write != nil && e.write.Caller == call.ByTest
}

// isGivenToAWait reports whether a write is made in the argument of a wait that then sent nothing.
func (c *comparison) isGivenToAWait(w *probe.Record) bool {
	return c.check != nil && c.check.wait != nil && len(c.check.requests) == 0 && c.Code.StatementAt(c.Code.Sender(w.Frames)).Waits
}

// abortedItsWait reports whether the test failed while the wait around a write was still going.
func (c *comparison) abortedItsWait(w *probe.Record) bool {
	return c.check != nil && c.check.wait != nil && slices.Contains(c.check.requests, w) && c.check.wait.End.After(c.failing.failedAt) && c.failing.failure != nil &&
		slices.ContainsFunc(c.failing.failure.Frames, func(f call.Frame) bool {
			return slices.ContainsFunc(w.Frames, func(g call.Frame) bool { return g.Func == f.Func }) && !slices.Contains(c.check.wait.Frames, f)
		})
}

const mostRivalSteps = 6

// conflictSteps lists how the test got its version, who replaced it, and the refusals.
func (c *comparison) conflictSteps(attempts []*probe.Record) (steps []step) {
	w, last := attempts[0], attempts[len(attempts)-1]
	var origin *probe.Record
	for _, r := range c.failing.objects.History(w) {
		switch {
		case r.Start.After(w.End) || !r.Succeeded():
		case r.Version == w.Lock && !c.failing.objects.Concurrent(w, r):
			origin = r
		case r.Modifies() && c.failing.changed[r] && version(r.Version) > version(w.Lock) && len(steps) < mostRivalSteps:
			steps = append(steps, step{record: r, at: r.End, passing: "doesn't come between the read and the write"})
		}
	}
	if read := c.readFor(w); read != nil && read.What == probe.Cached && read.Version == w.Lock {
		origin = read
	}
	if origin != nil {
		steps = append(steps, stepOf(origin, ""))
	}
	// Sort by version, and keep these steps before the refused write: that is the server's order, whichever
	// response came first.
	slices.SortStableFunc(steps, func(a, b step) int { return cmp.Compare(version(a.record.Version), version(b.record.Version)) })
	next := w.End
	for i := range slices.Backward(steps) {
		if steps[i].at.After(next) {
			steps[i].at = next
		}
		next = steps[i].at
	}
	steps = append(steps, stepOf(w, ""))
	if last != w {
		steps = append(steps, step{record: last, at: last.End, result: fmt.Sprintf("attempt %d: %s", len(attempts), answer(last))})
	}
	return steps
}
