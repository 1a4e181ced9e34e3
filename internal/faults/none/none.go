// Package none stands in for the fault of a failure that has come by itself.
package none

import (
	"fmt"

	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

// Fault does nothing to a test.
type Fault struct{}

// About implements fault.Fault.
func (Fault) About() fault.About {
	return fault.About{Name: result.NoFault, Letter: 'n', Heading: "FAILURE", With: "with no fault"}
}

// Review asks nothing: the hunt takes the failures that no other fault has explained.
func (Fault) Review(fault.Suite, *fault.Review) {}

// When implements fault.Fault.
func (Fault) When(fault.Suite, fault.Case) string { return "no fault touched it" }

// Describe implements fault.Fault.
func (Fault) Describe(_ fault.Suite, _ fault.Case, d *fault.Draft) error {
	d.Rate = float64(d.Failures) / float64(d.Trials)
	d.Summary = fmt.Sprintf("fails with no fault, in %d of %d runs", d.Failures, d.Trials)
	if amplified := d.Explained.Amplified; amplified.Runs > 0 {
		q := d.Explained.Amplifier
		d.Recipe.Orders, d.Recipe.Count = q.Orders, amplified
		d.Amplified = fmt.Sprintf("%d of %d under %s of up to %v, which replay uses", amplified.Failures, amplified.Runs, q.Fault, q.Order().Stall)
	}
	return nil
}

// Replay uses the delay that has made the failure come every time. Without one, it can only run the test again.
func (Fault) Replay(p fault.Player) (fault.Script, error) {
	order := p.Recipe.Orders[p.Recipe.Test]
	if order.At == "" {
		return p.Repeat(nil, "with no fault", func(*trace.Run, trace.Outcomes) bool { return true }), nil
	}
	held := func(_ *trace.Run, outcomes trace.Outcomes) bool {
		o := outcomes.Of(p.Recipe.Test)
		return o != nil && len(o.Holds) > 0
	}
	return p.Repeat(p.Recipe.Orders, fmt.Sprint("under a delay of up to ", order.Stall), held), nil
}
