package spots

import (
	"maps"
	"slices"

	"github.com/flakekit/flakekit/internal/code/source"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/run/gotest"
	"github.com/flakekit/flakekit/internal/trace"
)

// Culprits returns what a confirmed case's intervention has done in the run that proves it best, the latest first.
func Culprits(c fault.Case) []trace.Suspect {
	return slices.DeleteFunc(slices.Clone(c.Proof[0].Suspects), func(suspect trace.Suspect) bool {
		return suspect.Fault != c.Intervention.Fault || c.Intervention.Orders[suspect.Test].Act.Fault == ""
	})
}

// Checksums returns those by which a replay can follow the user's lines among some spots.
func Checksums(code *source.Code, spots []probe.Spot) source.Checksums {
	var lines []string
	for _, spot := range spots {
		lines = append(lines, spot.At, spot.Family)
	}
	// A library's file, or a function's name, has none.
	sums := source.ChecksumsOf(code, lines...)
	maps.DeleteFunc(sums, func(_, sum string) bool { return sum == "" })
	return sums
}

// Replay returns the script of a finding. only gives an act's spots, and returns the act for others in their place.
func Replay(p fault.Player, under string, only func(probe.Act) ([]probe.Spot, func([]probe.Spot) probe.Act)) (fault.Script, error) {
	orders := maps.Clone(p.Recipe.Orders)
	var acting []string
	for test, order := range orders {
		spots, with := only(order.Act)
		if len(spots) == 0 {
			continue
		}
		moved := follow(p, spots)
		if len(moved) == 0 {
			return fault.Unknown.Reads("the code at %s has been taken out, so the fault has no place; hunt again", spots[0].At).Settles(), nil
		}
		order.Act = with(moved)
		orders[test], acting = order, append(acting, test)
	}
	if acting == nil {
		return fault.Script{}, fault.ErrNoRecipe
	}
	return p.Repeat(orders, under, func(run *trace.Run, _ trace.Outcomes) bool {
		return slices.ContainsFunc(run.Records, func(r *probe.Record) bool { return r.What == probe.Acted && slices.Contains(acting, r.During) })
	}), nil
}

// follow returns what some spots have become. The new lines beside one that has been rewritten take its place.
func follow(p fault.Player, spots []probe.Spot) (moved []probe.Spot) {
	lines := func(old string) []string {
		if file, _ := gotest.SplitLocation(old); p.Recipe.Files[file] == "" {
			return []string{old}
		}
		same, near := p.Recipe.Files.Follow(p.Code, old)
		if same != "" {
			return []string{same}
		}
		return near
	}
	for _, spot := range spots {
		for _, at := range lines(spot.At) {
			for _, family := range lines(spot.Family) {
				moved = append(moved, probe.Spot{At: at, After: spot.After, Family: family})
			}
		}
	}
	return moved
}
