package clock

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/faults/clock/woven"
	"github.com/flakekit/flakekit/internal/faults/faulttest"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// reading returns a test that fails if its clock is moved, or if it waits for such an edge of the real one.
func reading(minds func(woven.Edge) bool) faulttest.Test {
	return func(order probe.Order, _ trace.Outcomes) trace.Outcome {
		o := trace.Outcome{Test: "reading", Holdable: trace.Holdable{probe.AtReading}}
		if order.Act.Fault == "" {
			return o
		}
		o.Acted, o.Suspects = true, []trace.Suspect{{Fault: woven.Name, Passage: trace.Passage{Test: o.Test, Spot: probe.Spot{At: "now.go:1"}}}}
		if edge := settingsOf(order.Act).Edge; edge != nil && !minds(*edge) {
			return o
		}
		return faulttest.Failing(o)
	}
}

func TestOnlyTheEndOfARealSecondMakesAFinding(t *testing.T) {
	g := NewWithT(t)
	theEnd := func(edge woven.Edge) bool { return edge.Phase == 0 && edge.After }
	g.Expect(faulttest.Hunt(Fault{}, reading(theEnd)).Findings()).To(HaveExactElements(
		HaveField("Summary", "fails when a second ends just after the clock at now.go:1 is read")))

	anyWait, noWait := func(woven.Edge) bool { return true }, func(woven.Edge) bool { return false }
	g.Expect(faulttest.Hunt(Fault{}, reading(anyWait)).Findings()).To(BeEmpty())
	g.Expect(faulttest.Hunt(Fault{}, reading(noWait)).Findings()).To(BeEmpty())
}
