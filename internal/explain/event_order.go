package explain

import (
	"fmt"
	"slices"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

// unwatchedKind: a pass was set off by a controller's write, and read another kind from a cache that still lacked an
// earlier write, whose event was held. That event then came, and no pass read again.
func unwatchedKind(c *comparison) *finding {
	for _, read := range slices.Backward(c.failing.reads) {
		pass, missed := c.failing.passes[read.Pass], c.failing.missedBy(read)
		if !c.timedOut || pass == nil || missed == nil || missed.write == nil || !missed.held() || missed.delivered.After(c.failing.failedAt) {
			continue
		}
		seen := c.seenAhead(missed, read)
		if seen == nil || seen.write.Caller == call.ByTest || c.isReadAgain(read, missed) {
			continue
		}
		return &finding{
			cause: result.CauseEventOrder, blame: result.BlameOperator, at: c.site(read),
			why:    fmt.Sprintf("the event of the %s had to reach %s first, but that of the later %s did, and it never looked again", c.request(missed.write), controller(pass), c.request(seen.write)),
			advice: fmt.Sprintf("have %s watch %s objects, and reconcile the %s that each belongs to", controller(pass), c.kind(missed.Record), c.kind(seen.Record)),
			shown:  []step{stepOf(missed.write, ""), stepOf(seen.write, ""), missed.step("comes before the " + c.kind(seen.Record) + "'s"), stepOf(read, "finds the change")},
		}
	}
	return nil
}

// seenAhead returns the event of a later write, of another kind, that reached the cache before a read.
func (c *comparison) seenAhead(missed *event, read *probe.Record) *event {
	for _, e := range c.failing.events {
		inPass := slices.ContainsFunc(c.failing.reads, func(r *probe.Record) bool { return r.Pass == read.Pass && covers(r, e.Record) })
		if e.Qualified() != missed.Qualified() && e.write != nil && e.write.Start.After(missed.write.End) && e.delivered.Before(read.End) && inPass {
			return e
		}
	}
	return nil
}

func (c *comparison) isReadAgain(read *probe.Record, missed *event) bool {
	return slices.ContainsFunc(c.failing.reads, func(r *probe.Record) bool {
		return r.Path() == read.Path() && covers(r, missed.Record) && r.End.After(missed.delivered) && r.End.Before(c.failing.failedAt)
	})
}
