package conflict

import (
	"fmt"
	"slices"
	"time"

	"github.com/flakekit/flakekit/internal/experiment"
	"github.com/flakekit/flakekit/internal/faults/conflict/inside"
	"github.com/flakekit/flakekit/internal/faults/fault"
	"github.com/flakekit/flakekit/internal/probe"
	"github.com/flakekit/flakekit/internal/trace"
)

// Replay goes on until a real rival has won. If none can be made to, a forced conflict can still show that the write copes.
func (Fault) Replay(p fault.Player) (fault.Script, error) {
	r := replay{Player: p, test: p.Recipe.Test, path: p.Recipe.Path}
	if r.path == "" || p.Recipe.Repeat < 0 {
		return fault.Script{}, fault.ErrNoRecipe
	}
	for _, target := range inside.Targets(p.Recipe.Orders[r.test]) {
		r.outrun = target.Outrun
	}
	orders := []map[string]probe.Order{p.Recipe.Orders}
	if len(p.Recipe.Orders) == 0 || p.Recipe.Files.Edited(p.Code) {
		run, err := p.Plain(r.test)
		if err != nil {
			return fault.Script{}, err
		}
		writes := p.Recipe.Find(p.Code, run, changesIn(r.test))
		switch {
		case writes == nil:
			return fault.Unknown.Reads("the write that %q made at %s can't be found again for certain; hunt again", r.test, p.Recipe.Site).Settles(), nil
		case p.Recipe.Repeat >= len(writes):
			return fault.Unknown.Reads("%s is no longer reached as often as it was; hunt again", p.Code.Site(writes[0].Frames)).Settles(), nil
		}
		w := writes[p.Recipe.Repeat]
		fmt.Fprintf(p.Log, "the write is now at %s\n", p.Code.Site(w.Frames))
		if w.Lock == "" {
			return r.readUnlocked(run, w).Settles(), nil
		}
		var history experiment.History
		history.Add(&experiment.Trial{First: true, Outcomes: run.Outcomes()})
		r.test, r.path = w.During, w.Path()
		orders = aim(&history, r.test, inside.Target{Path: r.path, N: w.N, Outrun: r.outrun})
	}
	if len(orders) == 0 {
		return fault.Unknown.Reads(unreached).Settles(), nil
	}
	return fault.Script{Orders: orders, Read: r.read, Passed: r.passed}, nil
}

const unreached = "no conflict could be made: the write wasn't reached"

// replay is a finding's write, where it is now.
type replay struct {
	fault.Player
	test, path string
	outrun     time.Duration
}

func (r replay) read(run *trace.Run) fault.Reading {
	outcomes, attempts := run.Outcomes(), refusedAttempts(run, r.test, r.path)
	o, site := outcomes.Of(r.test), r.Code.SiteOf(r.path)
	heldOut := func(w trace.Write) bool { return w.Path == r.path && w.Fault == probe.Outrun }
	switch {
	case o != nil && o.Failure == nil && slices.ContainsFunc(o.Writes, heldOut):
		return fault.Reading{Result: fault.Passed}
	case len(attempts) == 0:
		return fault.Doubtful.Reads(unreached)
	case o == nil:
		return fault.Doubtful.Reads("%s got its conflict, and %q was then skipped or cut off", site, r.test)
	}
	landed := attempts[len(attempts)-1].Succeeded()
	if o.Failure == nil && !landed {
		o = outcomes.Of(r.Finding.Test) // An error that is swallowed may show in another test.
	}
	switch {
	case o == nil:
		return fault.Doubtful.Reads("%q didn't run; if it has been renamed, hunt again", r.Finding.Test)
	case o.Failure == nil && landed:
		return fault.Survived.Reads("%s got a real conflict, and its retry landed", site)
	case o.Failure == nil:
		return fault.Survived.Reads("%s got a real conflict, and the tests pass all the same", site)
	case landed && o.Failure.Location != r.Finding.Location && !r.Recipe.Files.Edited(r.Code):
		return fault.Doubtful.Reads("%q failed, but not in the way of the finding", o.Test)
	case attempts[0].Fault != probe.Force || r.Finding.Forced || r.Recipe.Natural:
		return fault.Reproduced.Reads("%s %s, and %q failed at %s", site, summary(attempts, ""), o.Test, o.Failure.Location)
	}
	return fault.Doubtful.Reads("%s still fails under a forced conflict, but its rival could not be made to win this time", site)
}

func (r replay) passed(runs int) string {
	return fmt.Sprintf("%s landed in %d runs of %[2]d, though it waited for its rival at each attempt", r.Code.SiteOf(r.path), runs)
}

// readUnlocked is for a write that no longer names a resourceVersion, in a run with no fault.
func (r replay) readUnlocked(run *trace.Run, w *probe.Record) fault.Reading {
	text := r.Code.Site(w.Frames) + " now writes with no resourceVersion, so it can't conflict"
	if o := run.Outcomes().Of(r.Finding.Test); o == nil || o.Failure != nil {
		return fault.Unknown.Reads("%s, but %q didn't pass", text, r.Finding.Test)
	}
	return fault.Survived.Reads("%s, and its test passes", text)
}
