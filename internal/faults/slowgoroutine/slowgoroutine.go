// Package slowgoroutine is the fault of a goroutine, or the test, that stalls at one point in Go code.
package slowgoroutine

import (
	"embed"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/flakekit/flakekit/internal/call"
	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/faults/slowgoroutine/woven"
	"github.com/flakekit/flakekit/internal/faults/spots"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/result"
	"github.com/flakekit/flakekit/internal/trace"
)

//go:embed woven/*.go
var part embed.FS

// Name is the fault's.
const Name = woven.Name

// Fault is a fault.Fault, a fault.Explainer, a spots.Kind and a spots.Fallback.
type Fault struct{}

// About implements fault.Fault.
func (Fault) About() fault.About {
	return fault.About{
		Name: Name, Does: "a goroutine, or the test, stalls at one point",
		Letter: 'g', Heading: "STALL", With: "with the stall", Without: "with none", Inside: part,
	}
}

// Review implements fault.Fault.
func (f Fault) Review(s fault.Suite, r *fault.Review) {
	search := spots.Search{Suite: s, Kind: f}
	search.Review(r)
	if slices.ContainsFunc(s.History.Tests(), func(test string) bool { return isLeftToChase(s, search.Survey(test)) }) {
		r.Notes = append(r.Notes, Name+" was not tried on the tests that run beside a manager, whose many goroutines would take too long: chase tries it, and so does --faults "+Name)
	}
}

// isLeftToChase reports whether a test has controllers that another of the hunt's faults delays.
func isLeftToChase(s fault.Suite, test spots.Surveyed) bool {
	delays := slices.ContainsFunc(s.Faults, func(f fault.Fault) bool { return slices.Contains(f.About().Needs, probe.StepWaits) })
	return delays && !s.History.Chased && s.Contested() && (test.Frame || test.Holdable.At(probe.AtEvent) || test.Holdable.At(probe.AtStart) || s.Sends(test.Name))
}

func settingsOf(act probe.Act) woven.Settings {
	return probe.SettingsOf[woven.Settings](probe.Order{Act: act}, Name)
}

// races reports whether a test has anything to race with.
func races(test spots.Surveyed) bool {
	return test.Parallel || slices.ContainsFunc(test.Reached, func(spot probe.Spot) bool { return spot.Family != call.ByTest })
}

// Screens has one for each family.
func (Fault) Screens(s fault.Suite, test spots.Surveyed) (acts []probe.Act) {
	if !races(test) || isLeftToChase(s, test) {
		return nil
	}
	for _, family := range test.Families() {
		// What follows the tests in a TestMain may look for the goroutines that are left.
		acts = append(acts, spots.Act(Name, woven.Settings{Stall: s.MaxDelay, Family: family, Hasty: s.ChasesFrame}))
	}
	return acts
}

// mostSingles bounds the spots that are tried one by one, and mostInnocent those of them at which a test can be expected
// to fail by itself.
const mostSingles, mostInnocent = 300, 15

// Further has one for each spot, those in the user's code first. They take a whole stall where a screen only
// yields, and also fail a test that races with nothing but the time.
func (Fault) Further(s fault.Suite, test spots.Surveyed) (acts []probe.Act) {
	var own, libraries []probe.Spot
	for _, spot := range test.Reached {
		if s.Code.SourceLine(spot.At) != "" {
			own = append(own, spot)
		} else {
			libraries = append(libraries, spot)
		}
	}
	for tried, spot := range slices.Concat(inTurns(own), inTurns(libraries)) {
		if tried == mostSingles || float64(tried)*test.ByItself >= mostInnocent {
			break
		}
		acts = append(acts, spots.Act(Name, woven.Settings{Stall: s.MaxDelay, Only: []probe.Spot{spot}, Hasty: s.ChasesFrame}))
	}
	return acts
}

// inTurns sorts spots so that their families take turns. Otherwise a test's own set-up would come before all else.
func inTurns(all []probe.Spot) []probe.Spot {
	turns, taken := map[probe.Spot]int{}, map[string]int{}
	for _, spot := range all {
		turns[spot] = taken[spot.Family]
		taken[spot.Family]++
	}
	return slices.SortedStableFunc(slices.Values(all), func(a, b probe.Spot) int { return turns[a] - turns[b] })
}

// Only implements spots.Kind.
func (Fault) Only(act probe.Act, only []probe.Spot) probe.Act {
	settings := settingsOf(act)
	return spots.Act(Name, woven.Settings{Stall: settings.Stall, Only: only, Hasty: settings.Hasty})
}

// The passages of a spot that are tried are the last mostPassages. Another goroutine of the family may do the work in
// place of the one that stalls, so then all are held. Which one a passage is can vary from run to run, so then the stall
// is shared out among the first few.
const mostPassages, shares = 3, 10

// Designs has none for a failure that takes two spots, since a busy machine seldom hits both. Where runs are cheap, it
// begins with the goroutine's later steps: the last at which a stall still does it is the one that the test needs.
func (Fault) Designs(s fault.Suite, n spots.Needed) (designs []spots.Design) {
	if n.Spots > 1 {
		return nil
	}
	for test, act := range n.Acts {
		needed := settingsOf(act)
		add := func(spot probe.Spot, exact woven.Exact) {
			settings := woven.Settings{Stall: needed.Stall, Hasty: needed.Hasty, Only: []probe.Spot{spot}, Exact: &exact}
			designs = append(designs, spots.Design{Intervention: spots.Acts{test: spots.Act(Name, settings)}})
		}
		for _, step := range slices.Backward(n.Sequel) {
			if step.Test == test && step.Spot != needed.Only[0] && !s.Contested() {
				add(step.Spot, woven.Exact{N: step.N})
			}
		}
		passages := slices.DeleteFunc(slices.Clone(n.Suspects), func(suspect trace.Suspect) bool { return suspect.Test != test })
		for _, passage := range passages[:min(len(passages), mostPassages)] {
			add(passage.Spot, woven.Exact{N: passage.N})
		}
		if len(passages) > 0 {
			add(passages[0].Spot, woven.Exact{N: passages[len(passages)-1].N, Together: true})
		}
		add(needed.Only[0], woven.Exact{Each: needed.Stall / shares, Together: true})
	}
	return designs
}

// mostFallbacks bounds the spots that are tried for one failure.
const mostFallbacks = 30

// Fallbacks implements spots.Fallback. A screen slows all of a family, and all of some parallel tests. If those race with
// each other it only shuffles them, and its failure can't be narrowed. These stall the first that comes to a spot, and let the others pass.
func (Fault) Fallbacks(s fault.Suite, suspects []trace.Suspect, acts spots.Acts) (designs []spots.Design) {
	for _, suspect := range suspects {
		if s.Contested() || len(designs) == mostFallbacks {
			continue
		}
		settings := settingsOf(acts[suspect.Test])
		settings.Only, settings.Exact = []probe.Spot{suspect.Spot}, &woven.Exact{}
		designs = append(designs, spots.Design{Intervention: spots.Acts{suspect.Test: spots.Act(Name, settings)}})
	}
	return designs
}

// Excuses implements spots.Kind.
func (Fault) Excuses(s fault.Suite, a experiment.Answer) string {
	if s.Code.MeasuresTime(a.Failure.Location) {
		return "that check measures time on purpose"
	}
	return ""
}

// When implements fault.Fault.
func (Fault) When(fault.Suite, fault.Case) string { return "a goroutine was slow" }

// stallOf returns the test that has a confirmed case's stall, and its settings.
func stallOf(q experiment.Question) (test string, settings woven.Settings) {
	for test, order := range q.Orders {
		if order.Act.Fault == Name {
			return test, settingsOf(order.Act)
		}
	}
	return "", settings
}

// who puts a family into words.
func who(family string) string {
	switch {
	case family == call.ByTest:
		return "the test"
	case strings.Contains(family, ".go:"):
		return "the goroutine of " + family
	}
	return "the goroutine that runs " + family
}

func where(spot probe.Spot) string {
	if spot.After {
		return "after " + spot.At
	}
	return "before " + spot.At
}

func length(settings woven.Settings) time.Duration {
	if settings.Exact.Each > 0 {
		return settings.Exact.Each
	}
	return settings.Stall
}

// Describe implements fault.Fault.
func (Fault) Describe(s fault.Suite, c fault.Case, d *fault.Draft) error {
	_, settings := stallOf(c.Intervention)
	spot := settings.Only[0]
	d.Summary = fmt.Sprintf("fails when %s stalls for %d ms %s", who(spot.Family), length(settings).Milliseconds(), where(spot))
	if settings.Exact.Each > 0 {
		d.Summary += fmt.Sprintf(", up to %d times", shares)
	}
	d.Stall = &result.Stall{Goroutine: spot.Family, At: spot.At, Millis: length(settings).Milliseconds()}
	d.Recipe.Files = spots.Checksums(s.Code, settings.Only)
	return nil
}

// Replay makes the finding's stall. An edit can change which passage that is, so after one the second run is slow at
// every passage of the spot.
func (f Fault) Replay(p fault.Player) (fault.Script, error) {
	script, err := spots.Replay(p, "with the finding's stall", func(act probe.Act) ([]probe.Spot, func([]probe.Spot) probe.Act) {
		settings := settingsOf(act)
		return settings.Only, func(moved []probe.Spot) probe.Act {
			settings.Only = moved
			return spots.Act(Name, settings)
		}
	})
	if len(script.Orders) == 0 || !p.Recipe.Files.Edited(p.Code) && !p.Recipe.Asserts.Edited(p.Code) {
		return script, err
	}
	exact := script.Orders[0]
	lagging := experiment.Question{Orders: exact}.With(func(o *probe.Order) {
		if o.Act.Fault == Name {
			o.Act = f.Only(o.Act, settingsOf(o.Act).Only)
		}
	})
	script.Orders = append(script.Orders, lagging.Orders, exact)
	return script, err
}
