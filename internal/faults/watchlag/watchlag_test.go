package watchlag

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/faults/delay"
	"github.com/flakekit/flakekit/internal/faults/faulttest"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

func TestTheLateThingIsFoundAndNamed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(faulttest.Hunt(delay.Of(Fault{}), faulttest.Late(probe.AtEvent, probe.Scope{Resource: "pods"})).Findings()).To(HaveExactElements(
		HaveField("Summary", "fails when pods events reach the cache 100 ms late")))
	g.Expect(faulttest.Hunt(delay.Of(Fault{}), faulttest.Late(probe.AtWrite, probe.Scope{Resource: "pods"})).Cases).To(BeEmpty(), "that is another fault's point")
}

func TestAFailureThatDoesNotComeBackLeavesFurtherScreensToTry(t *testing.T) {
	late, glimpsed := faulttest.Late(probe.AtEvent, probe.Scope{Resource: "pods"}), false
	timed := func(order probe.Order, before trace.Outcomes) trace.Outcome {
		o := late(order, before)
		o.Timer = time.Millisecond
		if o.Failure != nil && !order.Stills {
			if glimpsed {
				o.Failure = nil
			}
			glimpsed = true
		}
		return o
	}
	NewWithT(t).Expect(faulttest.Hunt(delay.Of(Fault{}), timed).Findings()).To(HaveLen(1))
}
