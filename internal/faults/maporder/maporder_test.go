package maporder

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/faults/faulttest"
	"github.com/flakekit/flakekit/internal/faults/maporder/woven"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

func TestOnlyTheWalkThatMattersIsNamed(t *testing.T) {
	walks := func(order probe.Order, _ trace.Outcomes) trace.Outcome {
		o, settings := trace.Outcome{Test: "walks", Holdable: trace.Holdable{probe.AtWalk}}, settingsOf(order.Act)
		for _, spot := range []probe.Spot{{At: "any.go:1"}, {At: "first.go:1"}} {
			if order.Act.Fault == "" || settings.Only != nil && !slices.Contains(settings.Only, spot) {
				continue
			}
			o.Acted, o.Suspects = true, append(o.Suspects, trace.Suspect{Fault: woven.Name, Passage: trace.Passage{Test: o.Test, Spot: spot}})
			if spot.At == "first.go:1" && settings.Reversed {
				return faulttest.Failing(o)
			}
		}
		return o
	}
	NewWithT(t).Expect(faulttest.Hunt(Fault{}, walks).Findings()).To(HaveExactElements(
		HaveField("Summary", "fails when the map at first.go:1 is walked in another order")))
}
