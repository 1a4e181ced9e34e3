// Package clock is the fault of a second that ends between two readings of the clock.
package clock

import (
	"embed"
	"fmt"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults/clock/woven"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

//go:embed woven/*.go
var part embed.FS

// Fault is a fault.Fault, a fault.Explainer and a spots.Kind.
type Fault struct{}

// About implements fault.Fault.
func (Fault) About() fault.About {
	return fault.About{
		Name: woven.Name, Does: "a second ends between two readings of the clock",
		Letter: 'k', Heading: "CLOCK", With: "at the end of a second", Without: "in the middle of one", Inside: part,
	}
}

// Review implements fault.Fault.
func (f Fault) Review(s fault.Suite, r *fault.Review) { spots.Search{Suite: s, Kind: f}.Review(r) }

func settingsOf(act probe.Act) woven.Settings {
	return probe.SettingsOf[woven.Settings](probe.Order{Act: act}, woven.Name)
}

// Screens implements spots.Kind.
func (Fault) Screens(_ fault.Suite, test spots.Surveyed) []probe.Act {
	if !test.Holdable.At(probe.AtReading) || test.Frame {
		return nil
	}
	return []probe.Act{spots.Act(woven.Name, woven.Settings{})}
}

// Further implements spots.Kind.
func (Fault) Further(fault.Suite, spots.Surveyed) []probe.Act { return nil }

// Only implements spots.Kind.
func (Fault) Only(_ probe.Act, only []probe.Spot) probe.Act {
	return spots.Act(woven.Name, woven.Settings{Only: only})
}

// mostReadings is how many of those that were moved are tried with the real clock.
const mostReadings = 3

// Designs have the test begin so that a real second ends just after it has come to a reading, which waits for that. The
// sham does all of that half a second later.
func (Fault) Designs(s fault.Suite, n spots.Needed) (designs []spots.Design) {
	for _, reading := range n.Suspects[:min(len(n.Suspects), mostReadings)] {
		for _, after := range []bool{false, true} {
			edge := woven.Edge{N: reading.N, After: after, Stall: min(s.MaxDelay, time.Second/3)}
			sham := edge
			sham.Phase = time.Second / 2
			designs = append(designs, spots.Design{Intervention: actsFor(reading, edge, n.Spec), Sham: actsFor(reading, sham, n.Spec)})
		}
	}
	return designs
}

func actsFor(reading trace.Suspect, edge woven.Edge, spec bool) spots.Acts {
	lead := (reading.Since + edge.Stall/2).Round(time.Millisecond) % time.Second
	start := &woven.Start{Phase: (edge.Phase - lead + time.Second) % time.Second}
	own := woven.Settings{Only: []probe.Spot{reading.Spot}, Edge: &edge}
	outermost, _, nested := strings.Cut(reading.Test, "/")
	if nested && !spec {
		return spots.Acts{outermost: spots.Act(woven.Name, woven.Settings{Start: start}), reading.Test: spots.Act(woven.Name, own)}
	}
	own.Start = start
	return spots.Acts{reading.Test: spots.Act(woven.Name, own)}
}

// Excuses implements spots.Kind.
func (Fault) Excuses(fault.Suite, experiment.Answer) string { return "" }

// When implements fault.Fault.
func (Fault) When(fault.Suite, fault.Case) string {
	return "each reading of the clock was a second on from the last"
}

// edgeOf returns the reading that waits, and says when the second ends.
func edgeOf(c fault.Case) (reading probe.Spot, words string) {
	for _, order := range c.Intervention.Orders {
		if settings := settingsOf(order.Act); settings.Edge != nil {
			side := map[bool]string{false: "before", true: "after"}[settings.Edge.After]
			return settings.Only[0], fmt.Sprintf("a second ends just %s the clock at %s is read", side, settings.Only[0].At)
		}
	}
	return reading, ""
}

// Explain needs no more runs: the experiment has changed nothing but the moment at which a second ends.
func (Fault) Explain(s fault.Suite, c fault.Case) (explain.Result, []experiment.Question) {
	reading, words := edgeOf(c)
	check := c.Failure().InTest()
	r := explain.Result{Diagnosis: result.Diagnosis{
		Cause: result.CauseClockEdge, Blame: result.BlameTest, At: check, Proof: result.ProofIntervention,
		Why: fmt.Sprintf("the check at %s needs two readings of the clock to fall in one second, and they don't if %s", check, words),
		Evidence: fmt.Sprintf("it failed %d of %d when a second ended there, and %d of %d with the same wait in the middle of a second",
			c.Tally.With.Failures, c.Tally.With.Runs, c.Tally.Without.Failures, c.Tally.Without.Runs),
	}}
	if s.Code.IsForTests(reading.At) {
		r.At = reading.At
	}
	r.Advice = fmt.Sprintf("give the code a fixed clock in place of the one at %s, or have the check at %s allow for a second's difference", reading.At, check)
	return r, nil
}

// Describe implements fault.Fault.
func (Fault) Describe(s fault.Suite, c fault.Case, d *fault.Draft) error {
	reading, words := edgeOf(c)
	d.Summary = "fails when " + words
	d.Recipe.Files = spots.Checksums(s.Code, []probe.Spot{reading})
	return nil
}

// Replay implements fault.Fault.
func (Fault) Replay(p fault.Player) (fault.Script, error) {
	return spots.Replay(p, "with a second's end at the finding's reading", func(act probe.Act) ([]probe.Spot, func([]probe.Spot) probe.Act) {
		settings := settingsOf(act)
		return settings.Only, func(moved []probe.Spot) probe.Act {
			settings.Only = moved
			return spots.Act(woven.Name, settings)
		}
	})
}
