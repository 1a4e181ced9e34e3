package explain

import (
	"fmt"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

// refusedAsNotReady: the test's error says that a part of the manager wasn't there, and the trace that it was starting.
func refusedAsNotReady(c *comparison) *finding {
	message := c.Failure.Message
	if c.check != nil && c.check.write() != nil {
		message += c.check.write().Complaint
	}
	switch {
	case strings.Contains(message, "failed calling webhook") && strings.Contains(message, "connection refused"):
		return c.startedTooLate(probe.WebhookPart)
	case strings.Contains(message, "the cache is not started"):
		return c.startedTooLate(probe.CachePart)
	}
	return nil
}

// failedBeforeStart: a part's start was held until the test had failed. The test makes no move at which it could be stopped.
func failedBeforeStart(c *comparison) *finding {
	for _, span := range c.failing.holdsOf(probe.AtStart) {
		if f := c.startedTooLate(span.Part); f != nil && len(c.places()) == 0 {
			return f
		}
	}
	return nil
}

// startedTooLate returns nil if the part had started, and is out of reach for some other reason.
func (c *comparison) startedTooLate(part string) *finding {
	start, at := c.startOf(part), c.failingLine()
	if start == nil || start.End.Before(c.checkedAt.Add(-atOnce)) {
		return nil
	}
	return &finding{
		cause: result.CauseNotReady, blame: result.BlameTest, at: at, latePart: part, waits: waitsForPart(part),
		why:    fmt.Sprintf("the start of %s had to come first, but the test went on at %s", Part(part), at),
		advice: fmt.Sprintf("before %s, %s until %s", at, c.poll(at), untilReady(part)),
		shown:  []step{stepOf(start, "comes before the test needs it")},
	}
}

// untilReady returns the words after "poll until" in advice. With no part, they are for the whole manager.
func untilReady(part string) string {
	switch {
	case part == "":
		return "the controllers have acted on a probe object"
	case part == probe.WebhookPart:
		return "the webhook server's `StartedChecker()(nil)` returns nil"
	case part == probe.CachePart:
		return "the manager's `GetCache().WaitForCacheSync(ctx)` is true"
	case strings.HasPrefix(part, probe.SyncPart):
		return Part(part) + " has synced: its `HasSynced()` is true"
	}
	return Part(part) + " has acted on a probe object: something that only it does"
}

// startOf returns the last start of a part that had begun by the failure, or else the part's first start, or
// nil.
func (c *comparison) startOf(part string) (start *probe.Record) {
	for _, r := range c.Failing.Records {
		if part == "" || r.Part != part || r.What != probe.Started && r.What != probe.Held || start != nil && r.Start.After(c.failing.failedAt) {
			continue
		}
		start = r
		if r.What == probe.Held { // Unless the record of its start follows, the run ended first.
			unfinished := *r
			unfinished.End = c.failing.ended.Add(time.Millisecond)
			start = &unfinished
		}
	}
	return start
}
