// Package maporder is the fault of a map that is walked in another order, also behind a lister or a set.
package maporder

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/explain"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/maporder/woven"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
)

//go:embed woven/*.go
var part embed.FS

// Fault is a fault.Fault, a fault.Explainer and a spots.Kind.
type Fault struct{}

// About implements fault.Fault.
func (Fault) About() fault.About {
	return fault.About{
		Name: woven.Name, Does: "a map is walked in another order",
		Letter: 'm', Heading: "MAP ORDER", With: "in that order", Without: "in others", Inside: part,
	}
}

// Review implements fault.Fault.
func (f Fault) Review(s fault.Suite, r *fault.Review) { spots.Search{Suite: s, Kind: f}.Review(r) }

func settingsOf(act probe.Act) woven.Settings {
	return probe.SettingsOf[woven.Settings](probe.Order{Act: act}, woven.Name)
}

// bothWays returns the acts for a shuffle and its reverse, which between them have each pair of keys both ways round.
func bothWays(test spots.Surveyed, seed int64) []probe.Act {
	if !test.Holdable.At(probe.AtWalk) || test.Frame {
		return nil
	}
	return []probe.Act{spots.Act(woven.Name, woven.Settings{Seed: seed}), spots.Act(woven.Name, woven.Settings{Seed: seed, Reversed: true})}
}

// Screens implements spots.Kind.
func (Fault) Screens(_ fault.Suite, test spots.Surveyed) []probe.Act { return bothWays(test, 0) }

// shuffles is how many are tried on a test that is known to fail.
const shuffles = 8

// Further implements spots.Kind.
func (Fault) Further(_ fault.Suite, test spots.Surveyed) (acts []probe.Act) {
	for seed := range int64(shuffles) {
		acts = append(acts, bothWays(test, seed+1)...)
	}
	return acts
}

// Only implements spots.Kind.
func (Fault) Only(act probe.Act, only []probe.Spot) probe.Act {
	settings := settingsOf(act)
	settings.Only = only
	return spots.Act(woven.Name, settings)
}

// Designs sets the order beside its reverse. If the test fails in that too, it is set beside Go's own random orders.
func (Fault) Designs(_ fault.Suite, n spots.Needed) []spots.Design {
	reverse := spots.Acts{}
	for test, act := range n.Acts {
		settings := settingsOf(act)
		settings.Reversed = !settings.Reversed
		reverse[test] = spots.Act(woven.Name, settings)
	}
	return []spots.Design{{Intervention: n.Acts, Sham: reverse}, {Intervention: n.Acts}}
}

// Excuses implements spots.Kind.
func (Fault) Excuses(fault.Suite, experiment.Answer) string { return "" }

// When implements fault.Fault.
func (Fault) When(fault.Suite, fault.Case) string { return "maps were walked in another order" }

func walksOf(c fault.Case) (walks []probe.Spot) {
	for _, order := range c.Intervention.Orders {
		walks = append(walks, settingsOf(order.Act).Only...)
	}
	slices.SortFunc(walks, func(a, b probe.Spot) int { return strings.Compare(a.At, b.At) })
	return walks
}

func describe(walks []probe.Spot) string {
	var lines []string
	for _, walk := range walks {
		lines = append(lines, walk.At)
	}
	return "the map at " + fault.Listed(lines)
}

// Explain needs no more runs: the experiment has changed nothing but the order.
func (Fault) Explain(s fault.Suite, c fault.Case) (explain.Result, []experiment.Question) {
	walks, check := walksOf(c), c.Failure().InTest()
	r := explain.Result{Diagnosis: result.Diagnosis{
		Cause: result.CauseMapOrder, Blame: result.BlameTest, At: check, Proof: result.ProofIntervention,
		Why:      fmt.Sprintf("the check at %s depends on the order in which %s is walked, which Go leaves to chance", check, describe(walks)),
		Evidence: fmt.Sprintf("it failed %d of %d in one order of that map, and %d of %d in others", c.Tally.With.Failures, c.Tally.With.Runs, c.Tally.Without.Failures, c.Tally.Without.Runs),
	}}
	r.Advice = fmt.Sprintf("have the check at %s accept any order", check)
	if at := walks[0].At; s.Code.SourceLine(at) != "" {
		r.At, r.Advice = at, fmt.Sprintf("at %s, sort what comes from the map, or choose by a rule. If any order will do, %s", at, r.Advice)
		if !s.Code.IsForTests(at) {
			r.Blame = result.BlameOperator
		}
	}
	return r, nil
}

// Describe implements fault.Fault.
func (Fault) Describe(s fault.Suite, c fault.Case, d *fault.Draft) error {
	d.Summary = "fails when " + describe(walksOf(c)) + " is walked in another order"
	d.Recipe.Files = spots.Checksums(s.Code, walksOf(c))
	return nil
}

// Replay implements fault.Fault.
func (f Fault) Replay(p fault.Player) (fault.Script, error) {
	return spots.Replay(p, "with a map in the finding's order", func(act probe.Act) ([]probe.Spot, func([]probe.Spot) probe.Act) {
		return settingsOf(act).Only, func(moved []probe.Spot) probe.Act { return f.Only(act, moved) }
	})
}
