package slowgoroutine

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/faults/faulttest"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

var (
	start  = probe.Spot{At: "worker.go:1", Family: "worker"}
	middle = probe.Spot{At: "worker.go:2", Family: "worker"}
	finish = probe.Spot{At: "worker.go:3", Family: "worker"}
)

// racing returns a test that fails if its worker stalls at all of some spots. All such tests have one check.
func racing(name string, needed ...probe.Spot) faulttest.Test {
	return func(order probe.Order, _ trace.Outcomes) trace.Outcome {
		o, settings := trace.Outcome{Test: name, Reached: []probe.Spot{start}}, settingsOf(order.Act)
		passes := func(spot probe.Spot) bool {
			return settings.Family != spot.Family && !slices.Contains(settings.Only, spot)
		}
		for _, spot := range slices.DeleteFunc([]probe.Spot{finish, middle, start}, passes) {
			o.Acted, o.Suspects = true, append(o.Suspects, trace.Suspect{Fault: Name, Passage: trace.Passage{Test: name, Spot: spot}})
		}
		if len(needed) == 0 || slices.ContainsFunc(needed, passes) {
			return o
		}
		return failing(o)
	}
}

func failing(o trace.Outcome) trace.Outcome {
	o = faulttest.Failing(o)
	o.Failure.Location = "check.go:1"
	return o
}

func TestAFindingIsOneStall(t *testing.T) {
	g := NewWithT(t)
	g.Expect(faulttest.Hunt(Fault{}, racing("sound"), racing("one", middle)).Findings()).To(HaveExactElements(
		HaveField("Summary", "fails when the goroutine that runs worker stalls for 300 ms before worker.go:2")))
	g.Expect(faulttest.Hunt(Fault{}, racing("two", start, finish)).Findings()).To(BeEmpty())
}

func TestASubtestStandsForItsSiblings(t *testing.T) {
	hunted := faulttest.Hunt(Fault{}, racing("table/a", middle), racing("between"), racing("table/b", middle))
	NewWithT(t).Expect(hunted.Findings()).To(HaveExactElements(HaveField("Test", "table/a")))
}

func TestASubtestThatFailedByChanceStandsForNoOther(t *testing.T) {
	var plainRuns, stalledRuns int
	byChance := func(order probe.Order, before trace.Outcomes) trace.Outcome {
		o, runs, unlucky := racing("table/a")(order, before), &plainRuns, 2
		if o.Acted {
			runs, unlucky = &stalledRuns, 1
		}
		*runs++
		if *runs == unlucky {
			return failing(o)
		}
		return o
	}
	hunted := faulttest.Hunt(Fault{}, byChance, racing("between"), racing("table/b", middle))
	NewWithT(t).Expect(hunted.Findings()).To(HaveExactElements(HaveField("Test", "table/b")))
}

func TestSingleStalls(t *testing.T) {
	const setUp = 100
	var reached []probe.Spot
	for line := range setUp {
		reached = append(reached, probe.Spot{At: fmt.Sprint("setup.go:", line+1), Family: call.ByTest})
	}
	singles := func(rate float64) []probe.Act {
		return Fault{}.Further(faulttest.Hunt(Fault{}).Suite, spots.Surveyed{Reached: append(reached, finish), ByItself: rate})
	}
	g := NewWithT(t)
	g.Expect(singles(0.005)).To(HaveLen(setUp+1), "a rare failure costs no spot")
	g.Expect(singles(0.5)).To(HaveLen(2 * mostInnocent))
	g.Expect(singles(0.5)).To(ContainElement(WithTransform(settingsOf, HaveField("Only", ConsistOf(finish)))), "the set-up leaves the worker a turn")
}
