package explain

import (
	"fmt"
	"strings"

	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/run/gotest"
)

// dataRace: the race detector has reported two accesses with nothing to order them.
func dataRace(c *comparison) *finding {
	if c.Failure.Kind != gotest.DataRace {
		return nil
	}
	// Its report has a paragraph for each access, and then for where their goroutines began.
	var lines []string
	for access := range strings.SplitSeq(c.Failure.Message, "\n\n") {
		for _, frame := range gotest.Frames(access) {
			if at, ours := c.Code.Rel(frame); ours && len(lines) < 2 {
				lines = append(lines, at)
				break
			}
		}
	}
	if len(lines) == 0 {
		return nil
	}
	f := &finding{cause: result.CauseDataRace, blame: result.BlameOperator, at: lines[0], complete: true}
	for _, line := range lines {
		if c.Code.IsForTests(line) {
			f.blame, f.at = result.BlameTest, line
		}
	}
	f.why = fmt.Sprintf("the race detector has seen two goroutines at the same memory, with nothing to order them: at %s", strings.Join(lines, " and "))
	f.advice = "guard both with one lock, or have one goroutine wait for the other"
	return f
}
