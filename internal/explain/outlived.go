package explain

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"

	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// lateUse matches the testing package's panic for a use of a t whose test is over. It gives the top-level test.
var lateUse = regexp.MustCompile(`(?:Log|Fail) in goroutine after ([^/\s]+)\S* has completed`)

// outlivedItsTest: something that a test had started went on after it, and used its t.
func outlivedItsTest(c *comparison) *finding {
	match := lateUse.FindStringSubmatch(c.Failure.Message)
	if match == nil {
		return nil
	}
	test := match[1]
	file, _ := gotest.SplitLocation(c.Failure.Location)
	for _, r := range c.Failing.Requests() {
		if within(r.During, test) && len(r.Frames) > 0 && r.Goroutine != 0 {
			file, _ = gotest.SplitLocation(r.Frames[len(r.Frames)-1].At)
		}
	}
	return &finding{
		cause: result.CauseLeftover, blame: result.BlameTest,
		at:     cmp.Or(c.Code.Declaration(filepath.Join(c.Code.Dir, path.Dir(file)), test), c.Failure.Location),
		why:    fmt.Sprintf("what %s had started had to end first, but the test did, and a later use of its `t` at %s panics", test, c.Failure.Location),
		advice: fmt.Sprintf("in a `t.Cleanup` of %s, stop the manager or goroutine that uses its `t`, and wait until that has returned", test),
	}
}
