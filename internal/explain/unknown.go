package explain

import (
	"fmt"

	"github.com/flakekit/flakekit/internal/result"
)

// unknown says what was seen, and gives no advice.
func unknown(c *comparison) *finding {
	f := &finding{cause: result.CauseUnknown, blame: result.BlameUnknown}
	lacks := c.lacksAtCheck()
	switch w := c.injected(); {
	case w != nil:
		f.blame, f.at = result.BlameOperator, c.site(w)
		f.why = fmt.Sprintf("the test fails after the controller's %s gets an error, but the traces don't show how", c.request(w))
		f.shown = []step{stepOf(w, "succeeds")}
	case c.passing == nil:
		f.why = "the test has not passed in any run, so there is nothing to compare its trace with"
	case len(lacks) > 0:
		f.why = fmt.Sprintf("the controller's %s was missing when the test failed, but no run has shown that to be the cause", c.request(lacks[0].expected))
		f.shown = []step{lacks[0].step(c.checkedAt, "lands before the check")}
	default:
		f.why = "neither the traces nor an order that was enforced show it: it may be a random value, or several goroutines at once"
	}
	return f
}
