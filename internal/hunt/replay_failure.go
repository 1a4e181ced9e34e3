package hunt

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/flakekit/flakekit/internal/fault"
	"github.com/flakekit/flakekit/internal/trace"
)

// repeat is a replay that runs until its test fails at the finding's line.
type repeat struct {
	orders map[string]fault.Order
	// tries is how many passes, with the fault in each, it takes to survive.
	tries int
	// under describes the fault, in words that follow "it failed".
	under string
	// applied reports whether the fault happened in a run.
	applied func(*trace.Run, []trace.Outcome) bool
}

func (p *player) replayDelay(ctx context.Context) (Result, string, error) {
	orders := p.recipe.moved(p.code)
	order := orders[p.recipe.Test]
	return p.repeat(ctx, repeat{
		orders: orders, tries: replayTries, under: fmt.Sprintf("under %s of up to %v", order.Hold, order.Stall),
		applied: func(run *trace.Run, _ []trace.Outcome) bool { return heldAll(run, order) },
	})
}

// heldAll reports whether each thing that an order names was held in a run.
func heldAll(run *trace.Run, order fault.Order) bool {
	holds := slices.DeleteFunc(slices.Clone(run.Records), func(r *fault.Record) bool { return r.What != fault.Held })
	return len(holds) > 0 && !slices.ContainsFunc(order.Only, func(scope fault.Scope) bool {
		return !slices.ContainsFunc(holds, func(r *fault.Record) bool { return scope.Covers(r.Scope()) })
	})
}

func (p *player) replayOrder(ctx context.Context) (Result, string, error) {
	r := p.recipe
	return p.repeat(ctx, repeat{
		tries: replayTries, under: fmt.Sprintf("after %q", r.Polluter),
		applied: func(_ *trace.Run, outcomes []trace.Outcome) bool {
			polluter := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return strings.HasPrefix(o.Test+"/", r.Polluter+"/") })
			return polluter >= 0 && outcomeOf(outcomes[polluter:], r.Test) != nil
		},
	})
}

func (p *player) replayError(ctx context.Context) (Result, string, error) {
	r := p.recipe
	orders := maps.Clone(r.Orders)
	test, _ := errorOf(orders)
	order := orders[test]
	if r.Files.edited(p.code) {
		run, err := p.plainRun(ctx, test)
		if err != nil {
			return Unknown, "", err
		}
		writes := r.find(p.code, run)
		if writes == nil {
			return Unknown, fmt.Sprintf("the write at %s can't be found again for certain; hunt again", r.Site), nil
		}
		order.Error.Path = writes[0].Path()
		orders[test] = order
	}
	return p.repeat(ctx, repeat{
		orders: orders, tries: replayTries, under: "when " + whenErred(p.code, order.Error),
		applied: func(_ *trace.Run, outcomes []trace.Outcome) bool {
			o := outcomeOf(outcomes, test)
			return o != nil && o.Erred
		},
	})
}

const (
	// byLuck is the chance that a failure which is still there stays away for a whole replay.
	byLuck = 0.05
	// mostUnaided bounds the runs that replay a failure which needs no fault.
	mostUnaided = 30
)

// replayUnaided can only run the test again, as often as the failure's rate calls for.
func (p *player) replayUnaided(ctx context.Context) (Result, string, error) {
	rate := float64(max(p.Finding.Failures, 1)) / float64(max(p.Finding.Trials, p.Finding.Failures, 1)+1)
	needed := max(replayTries, int(math.Ceil(math.Log(byLuck)/math.Log(1-rate))))
	result, why, err := p.repeat(ctx, repeat{
		tries: min(needed, mostUnaided), under: "with no fault", applied: func(*trace.Run, []trace.Outcome) bool { return true },
	})
	if result == Survived && needed > mostUnaided {
		return Unknown, fmt.Sprintf("%s, but so rare a failure takes %d runs to rule out: use flakekit run", why, needed), err
	}
	return result, why, err
}

func (p *player) repeat(ctx context.Context, how repeat) (Result, string, error) {
	r := p.recipe
	location, _ := r.Asserts.follow(p.code, r.Location)
	rewritten := location == "" && r.Location != ""
	doubt := ""
	for try := range how.tries {
		if try > 0 {
			fmt.Fprintln(p.Log, "\nit didn't fail in that run; trying again")
		}
		run, err := p.play(ctx, how.orders, p.Output)
		if err != nil {
			return Unknown, "", err
		}
		outcomes := run.Outcomes()
		o := outcomeOf(outcomes, r.Test)
		applied := how.applied(run, outcomes)
		first := slices.IndexFunc(outcomes, func(o trace.Outcome) bool { return o.Failure != nil })
		switch {
		case o == nil && first < 0:
			return Unknown, fmt.Sprintf("%q didn't run; if it has been renamed, hunt again", r.Test), nil
		case o == nil:
			doubt = fmt.Sprintf("%q didn't run: another test failed first, or it has been renamed", r.Test)
		case o.Failure != nil && (o.Failure.Location == location || rewritten && applied && outcomes[first].Test == r.Test):
			return Reproduced, fmt.Sprintf("%q failed at %s %s", r.Test, cmp.Or(o.Failure.Location, "no known line"), how.under), nil
		case o.Failure != nil:
			doubt = fmt.Sprintf("%q failed, but not in the way of the finding", r.Test)
		case !applied:
			doubt = fmt.Sprintf("%q passed, but the fault didn't reach all that it should; hunt again", r.Test)
		}
	}
	if doubt != "" {
		return Unknown, doubt, nil
	}
	return Survived, fmt.Sprintf("%q passed %d times of %[2]d %s", r.Test, how.tries, how.under), nil
}
