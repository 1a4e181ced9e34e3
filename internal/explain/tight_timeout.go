package explain

import (
	"fmt"
	"time"

	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

// ampleTimeout is long enough for any one step, even on a busy machine.
const ampleTimeout = 10 * time.Second

// findExtension is for a short wait that has run out. It keeps the delay, and gives that wait an ample timeout.
func (t *trials) findExtension() *finding {
	c := t.c
	if !c.timedOut || c.check.wait.Limit == 0 || c.limit() >= ampleTimeout {
		return nil
	}
	more := probe.Extension{Path: c.check.wait.Path(), By: ampleTimeout - c.limit()}
	evidence := t.prove(t.under(map[string]probe.Enforcement{t.base.Test: {Extension: more}}), t.under(nil))
	if evidence == "" {
		return nil
	}
	return &finding{
		cause: result.CauseTightTimeout, blame: result.BlameTest, at: c.site(c.check.wait), advice: c.raiseTimeout(), evidence: evidence,
		why: fmt.Sprintf("what the wait is for had to come first, but it gave up after %v. It does come, within %v", c.limit(), ampleTimeout),
	}
}

// limit returns the timeout of the check, which is a wait.
func (c *comparison) limit() time.Duration {
	if wait := c.check.wait; wait.Limit == 0 {
		return wait.End.Sub(wait.Start).Round(time.Millisecond)
	}
	return c.check.wait.Limit
}

func (c *comparison) raiseTimeout() string {
	return fmt.Sprintf("raise the timeout of the wait at %s to %v", c.site(c.check.wait), max(ampleTimeout, 3*c.limit()).Round(time.Second))
}
